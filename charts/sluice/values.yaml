image:
  # Where you pushed the image built from the Dockerfile.
  repository: sluice
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica holds the Lease and writes; the others stand by.
replicas: 1

# The namespaces whose resources Sluice manages and whose Secrets it may read. Empty means all of them.
watchNamespaces: []

crds:
  # The CRDs are upgraded with the release and outlive it. Turn this off if something else installs them.
  install: true

log:
  # text or json.
  format: text
  # A RUST_LOG filter.
  level: info

resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}

podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
