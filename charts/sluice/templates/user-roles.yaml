{{- /*
Roles for people. An EngineCluster sends a Secret of its namespace to any host that it names, so only admin writes one.
The same goes for an EngineTenant, which lends the cluster to other namespaces.
An EngineView shows the whole engine, so only inspect has it, and that role is added to none of Kubernetes' own.
*/ -}}
{{- $workloads := list "workloadgroups" "workloadpolicies" "sqlblockrules" "accountroutings" "workloadschedules" }}
{{- $all := concat (list "engineclusters" "enginetenants") $workloads }}
{{- range $role, $writes := dict "view" list "inspect" list "edit" $workloads "admin" $all }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "sluice.globalName" $ }}.{{ $role }}
  labels:
    {{- include "sluice.labels" $ | nindent 4 }}
    {{- if and $.Values.rbac.aggregate (ne $role "inspect") }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    {{- end }}
rules:
  - apiGroups: [sluice.dev]
    resources: [{{ join ", " $all }}, claimparts, tenantclaims]
    verbs: [get, list, watch]
  {{- if eq $role "inspect" }}
  - apiGroups: [sluice.dev]
    resources: [engineviews]
    verbs: [create, watch, delete]
  {{- end }}
  {{- with $writes }}
  - apiGroups: [sluice.dev]
    resources: [{{ join ", " . }}]
    verbs: [create, update, patch, delete, deletecollection]
  {{- end }}
{{- end }}
---
# For a team, bound in its own namespace. It has no right to a status, so the team cannot forge one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "sluice.globalName" . }}.tenant
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
rules:
  - apiGroups: [sluice.dev]
    resources: [{{ join ", " $workloads }}]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # So that `kubectl get sluice` works. The owner's are in another namespace, and stay hidden.
  - apiGroups: [sluice.dev]
    resources: [engineclusters, enginetenants]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
