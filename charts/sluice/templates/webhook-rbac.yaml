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
{{- range .Values.backends.namespaces | uniq }}
{{- include "sluice.grant" (dict "top" $ "name" (print $global ".backends") "namespace" . "rules" "sluice.rules.pods") }}
{{- end }}
{{- $name := print $global ".webhook" }}
{{- include "sluice.grant" (dict "top" . "name" $name "namespace" .Release.Namespace "rules" "sluice.rules.certificate") }}
{{- if not .Values.backends.certManager }}
{{- include "sluice.grant" (dict "top" . "name" $name "rules" "sluice.rules.caBundle") }}
{{- end }}
{{- end }}
