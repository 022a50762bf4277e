{{- /*
Helm never upgrades a chart's crds/ folder, so these are templates. They are kept on uninstall, since deleting a CRD
deletes every resource of its kind.
*/ -}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- else }}
{{- fail "the chart's definitions folder, a symbolic link to crds/, is missing: use a checkout that keeps links, or the output of `helm package`" }}
{{- end }}
{{- end }}
