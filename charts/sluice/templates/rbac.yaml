{{- define "sluice.rules.kinds" -}}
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
{{- end }}

{{- /* What Sluice may do in each namespace that it watches. */}}
{{- define "sluice.rules.watched" -}}
# Sluice watches, each by name, only the Secrets that an EngineCluster refers to.
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
# Commands ask with these for what Sluice sees in an engine.
- {apiGroups: [sluice.dev], resources: [engineviews], verbs: [list, watch, delete]}
- {apiGroups: [sluice.dev], resources: [engineviews/status], verbs: [patch]}
{{- if .Values.engineConfigMaps }}
# One for each Kylin cluster, named after it. Kubernetes deletes it with its owner.
- {apiGroups: [""], resources: [configmaps], verbs: [get, create, update]}
{{- end }}
{{- end }}

{{- define "sluice.rules.lease" -}}
# Kubernetes cannot limit create to a name.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "sluice.leaseName" . }}]
  verbs: [get, update]
{{- end }}

{{- $global := include "sluice.globalName" . }}
{{- /*
Cluster-wide even with watchNamespaces: a RoleBinding is deleted with its namespace, and the namespace would then wait
for ever on finalizers that Sluice may no longer remove.
*/}}
{{- include "sluice.grant" (dict "top" . "name" $global "rules" "sluice.rules.kinds") }}
{{- range .Values.watchNamespaces | default (list "") | uniq }}
{{- include "sluice.grant" (dict "top" $ "name" (print $global ".watched") "namespace" . "rules" "sluice.rules.watched") }}
{{- end }}
{{- $name := include "sluice.name" . }}
{{- include "sluice.grant" (dict "top" . "name" $name "namespace" .Release.Namespace "rules" "sluice.rules.lease") }}
