{{- /* A role named NAME with RULES, and its binding: in NAMESPACE, or cluster-wide without one. */ -}}
{{- define "sluice.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "sluice.labels" .top | fromYaml) }}
{{- $metadata = merge $metadata (pick . "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- include .rules .top | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects: {{- include "sluice.subjects" .top | nindent 2 }}
{{- end }}

{{- define "sluice.rules.pods" -}}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
# A Role covers its own namespace only, whose Pod Security label Sluice reads.
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
{{- end }}

{{- define "sluice.rules.certificate" -}}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "sluice.webhookSecret" . }}]
  verbs: [get{{ if not .Values.backends.certManager }}, update{{ end }}]
{{- end }}

{{- define "sluice.rules.caBundle" -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ include "sluice.globalName" . }}]
  verbs: [get, patch]
{{- end }}

{{- if .Values.backends.namespaces }}
{{- $global := include "sluice.globalName" . }}
{{- range .Values.backends.namespaces | uniq | toStrings }}
{{- include "sluice.grant" (dict "top" $ "name" (print $global ".backends") "namespace" . "rules" "sluice.rules.pods") }}
{{- end }}
{{- $name := print $global ".webhook" }}
{{- include "sluice.grant" (dict "top" . "name" $name "namespace" .Release.Namespace "rules" "sluice.rules.certificate") }}
{{- if not .Values.backends.certManager }}
{{- include "sluice.grant" (dict "top" . "name" $name "rules" "sluice.rules.caBundle") }}
{{- end }}
{{- end }}
