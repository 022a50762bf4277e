{{- if .Values.backends.namespaces }}
{{- $name := printf "%s-webhook" (include "sluice.name" .) }}
{{- range .Values.backends.namespaces }}
{{- if and $.Values.watchNamespaces (not (has . $.Values.watchNamespaces)) }}
{{- fail (printf "backends.namespaces has %v, which is not in watchNamespaces" .) }}
{{- end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "sluice.globalName" . }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
  {{- if .Values.backends.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: backends.sluice.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # A BE without CPU limits is better than no BE.
    failurePolicy: Ignore
    timeoutSeconds: 5
    # The caBundle is filled in later, so that this rendering never changes.
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ .Release.Namespace | quote }}
        port: {{ .Values.backends.webhookPort }}
        path: /pods
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    # Only where whoever creates a pod could already make it privileged.
    namespaceSelector:
      matchLabels:
        pod-security.kubernetes.io/enforce: privileged
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ .Values.backends.namespaces | uniq | toJson }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
spec:
  selector: {{- include "sluice.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ .Values.backends.webhookPort }}, targetPort: webhook}
{{- end }}
