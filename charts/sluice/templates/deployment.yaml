apiVersion: apps/v1
kind: Deployment
metadata: {{- include "sluice.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "sluice.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "sluice.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "sluice.name" . }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "sluice.selector" . | nindent 14 }}
      containers:
        - name: sluice
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --lease-name={{ include "sluice.name" . }}
            - --log-format={{ .Values.log.format }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ uniq . | join "," }}
            {{- end }}
            {{- with .Values.backends.namespaces }}
            - --backend-namespaces={{ uniq . | join "," }}
            - --webhook-addr=0.0.0.0:{{ $.Values.backends.webhookPort }}
            - --webhook-secret={{ include "sluice.webhookSecret" $ }}
            {{- if not $.Values.backends.certManager }}
            - --webhook-configuration={{ include "sluice.globalName" $ }}
            {{- end }}
            {{- end }}
          env:
            - {name: RUST_LOG, value: {{ .Values.log.level | quote }}}
          ports:
            - {name: metrics, containerPort: 8080}
            {{- if .Values.backends.namespaces }}
            - {name: webhook, containerPort: {{ .Values.backends.webhookPort }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
