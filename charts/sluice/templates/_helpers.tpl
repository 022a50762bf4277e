{{- define "sluice.name" -}}
{{- ternary .Release.Name (printf "%s-sluice" .Release.Name) (contains "sluice" .Release.Name) -}}
{{- end -}}

{{/* For objects outside the release's namespace, where releases of one name must not collide. */}}
{{- define "sluice.globalName" -}}
{{ include "sluice.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "sluice.selector" -}}
app.kubernetes.io/name: sluice
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "sluice.labels" -}}
{{ include "sluice.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The metadata of an object in the release's namespace. */}}
{{- define "sluice.metadata" -}}
name: {{ include "sluice.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "sluice.labels" . | nindent 2 }}
{{- end -}}

{{- define "sluice.subjects" -}}
- kind: ServiceAccount
  name: {{ include "sluice.name" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{/* Two names, since Helm would not take over a Secret that cert-manager left behind. */}}
{{- define "sluice.webhookSecret" -}}
{{ include "sluice.name" . }}-webhook{{ if .Values.backends.certManager }}-tls{{ end }}
{{- end -}}

{{/* The same with further labels. Takes a list of the root context and those labels. */}}
{{- define "sluice.monitoringMetadata" -}}
{{- $labels := dict -}}
{{- range $name, $value := last . }}{{ $_ := set $labels $name (toString $value) }}{{ end -}}
{{ merge (include "sluice.metadata" (first .) | fromYaml) (dict "labels" $labels) | toYaml }}
{{- end -}}

{{- /* A role named NAME with RULES, and its binding: in NAMESPACE, or cluster-wide without one. */ -}}
{{- define "sluice.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "sluice.labels" .top | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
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
