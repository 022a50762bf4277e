{{- /*
Roles for people. An EngineCluster sends a Secret of its namespace to any host that it names, so only admin writes one.
*/ -}}
{{- $workloads := list "workloadgroups" "workloadpolicies" "sqlblockrules" "accountroutings" "workloadschedules" }}
{{- $all := prepend $workloads "engineclusters" }}
{{- range $role, $writes := dict "view" list "edit" $workloads "admin" $all }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "sluice.globalName" $ }}.{{ $role }}
  labels:
    {{- include "sluice.labels" $ | nindent 4 }}
    {{- if $.Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    {{- end }}
rules:
  - apiGroups: [sluice.dev]
    resources: [{{ join ", " $all }}, claimparts]
    verbs: [get, list, watch]
  {{- with $writes }}
  - apiGroups: [sluice.dev]
    resources: [{{ join ", " . }}]
    verbs: [create, update, patch, delete, deletecollection]
  {{- end }}
{{- end }}
