{{- $global := include "sluice.globalName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "sluice.metadata" . | nindent 2 }}
---
# Sluice's own kinds. Bound cluster-wide even with watchNamespaces: a RoleBinding is deleted with its namespace, and
# the namespace would then wait for ever on finalizers that Sluice may no longer remove.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $global }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
rules:
  - apiGroups: [sluice.dev]
    resources: [engineclusters, workloadgroups, workloadpolicies, sqlblockrules, accountroutings]
    verbs: [get, list, watch, patch]
  - apiGroups: [sluice.dev]
    resources:
      - engineclusters/status
      - workloadgroups/status
      - workloadpolicies/status
      - sqlblockrules/status
      - accountroutings/status
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $global }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global }}}
subjects: {{- include "sluice.subjects" . | nindent 2 }}
---
# Sluice watches, each by name, only the Secrets that an EngineCluster refers to.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $global }}.secrets
  labels: {{- include "sluice.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  {{- if .Values.engineConfigMaps }}
  # One for each Kylin cluster, named after it. Kubernetes deletes it with its owner.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update]
  {{- end }}
{{- range $namespace := .Values.watchNamespaces | uniq | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if $namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ $global }}.secrets
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "sluice.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global }}.secrets}
subjects: {{- include "sluice.subjects" $ | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "sluice.metadata" . | nindent 2 }}
rules:
  # Kubernetes cannot limit create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "sluice.name" . }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "sluice.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "sluice.name" . }}}
subjects: {{- include "sluice.subjects" . | nindent 2 }}
