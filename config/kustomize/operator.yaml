---
# Source: sluice/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice
  namespace: "sluice-system"
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  # A replica that cannot start must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "sluice"
      app.kubernetes.io/instance: "sluice"

---
# Source: sluice/templates/service-account.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "sluice"
  namespace: "sluice-system"
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0

---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
  name: sluice.sluice-system
rules:
  - apiGroups: [sluice.dev]
    resources:
      - engineclusters
      - enginetenants
      - workloadgroups
      - workloadpolicies
      - sqlblockrules
      - accountroutings
      - workloadschedules
    verbs: [get, list, watch, patch]
  - apiGroups: [sluice.dev]
    resources:
      - engineclusters/status
      - enginetenants/status
      - workloadgroups/status
      - workloadpolicies/status
      - sqlblockrules/status
      - accountroutings/status
      - workloadschedules/status
    verbs: [patch]
  # Sluice deletes what `sluice throttle` and `sluice block` have made, once that has expired.
  - apiGroups: [sluice.dev]
    resources: [accountroutings, sqlblockrules]
    verbs: [delete]
  # A claim that is too large for its annotation continues in these.
  - apiGroups: [sluice.dev]
    resources: [claimparts]
    verbs: [get, create, deletecollection]
  # The claims of tenants' resources, which are kept in the namespace of the EngineCluster.
  - apiGroups: [sluice.dev]
    resources: [tenantclaims]
    verbs: [list, watch, create, patch, delete]
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
  name: sluice.sluice-system.watched
rules:
  # Sluice watches, each by name, only the Secrets that an EngineCluster refers to.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # Commands ask with these for what Sluice sees in an engine.
  - {apiGroups: [sluice.dev], resources: [engineviews], verbs: [list, watch, delete]}
  - {apiGroups: [sluice.dev], resources: [engineviews/status], verbs: [patch]}
---
# Source: sluice/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice.sluice-system.admin
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [sluice.dev]
    resources: [engineclusters, enginetenants, workloadgroups, workloadpolicies, sqlblockrules, accountroutings, workloadschedules, claimparts, tenantclaims]
    verbs: [get, list, watch]
  - apiGroups: [sluice.dev]
    resources: [engineclusters, enginetenants, workloadgroups, workloadpolicies, sqlblockrules, accountroutings, workloadschedules]
    verbs: [create, update, patch, delete, deletecollection]
---
# Source: sluice/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice.sluice-system.edit
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [sluice.dev]
    resources: [engineclusters, enginetenants, workloadgroups, workloadpolicies, sqlblockrules, accountroutings, workloadschedules, claimparts, tenantclaims]
    verbs: [get, list, watch]
  - apiGroups: [sluice.dev]
    resources: [workloadgroups, workloadpolicies, sqlblockrules, accountroutings, workloadschedules]
    verbs: [create, update, patch, delete, deletecollection]
---
# Source: sluice/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice.sluice-system.inspect
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [sluice.dev]
    resources: [engineclusters, enginetenants, workloadgroups, workloadpolicies, sqlblockrules, accountroutings, workloadschedules, claimparts, tenantclaims]
    verbs: [get, list, watch]
  - apiGroups: [sluice.dev]
    resources: [engineviews]
    verbs: [create, watch, delete]
---
# Source: sluice/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice.sluice-system.view
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [sluice.dev]
    resources: [engineclusters, enginetenants, workloadgroups, workloadpolicies, sqlblockrules, accountroutings, workloadschedules, claimparts, tenantclaims]
    verbs: [get, list, watch]
---
# Source: sluice/templates/user-roles.yaml
# For a team, bound in its own namespace. It has no right to a status, so the team cannot forge one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice.sluice-system.tenant
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [sluice.dev]
    resources: [workloadgroups, workloadpolicies, sqlblockrules, accountroutings, workloadschedules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # So that `kubectl get sluice` works. The owner's are in another namespace, and stay hidden.
  - apiGroups: [sluice.dev]
    resources: [engineclusters, enginetenants]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]

---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
  name: sluice.sluice-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice.sluice-system}
subjects:
  - kind: ServiceAccount
    name: "sluice"
    namespace: "sluice-system"
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
  name: sluice.sluice-system.watched
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice.sluice-system.watched}
subjects:
  - kind: ServiceAccount
    name: "sluice"
    namespace: "sluice-system"
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
  name: sluice
  namespace: sluice-system
rules:
  # Kubernetes cannot limit create to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [sluice]
    verbs: [get, update]
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
  name: sluice
  namespace: sluice-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sluice}
subjects:
  - kind: ServiceAccount
    name: "sluice"
    namespace: "sluice-system"

---
# Source: sluice/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
  namespace: "sluice-system"
  labels:
    app.kubernetes.io/instance: sluice
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: sluice
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: "sluice"
      app.kubernetes.io/instance: "sluice"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: sluice
        app.kubernetes.io/managed-by: Helm
        app.kubernetes.io/name: sluice
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: "sluice"
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: "sluice"
              app.kubernetes.io/instance: "sluice"
      containers:
        - name: sluice
          image: "sluice:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --lease-name=sluice
            - --log-format=text
          env:
            - {name: RUST_LOG, value: "info"}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
