image:
  # Where you pushed the image built from the Dockerfile.
  repository: sluice
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:0123... With a digest, the tag is only a reminder of the version.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Replaces "sluice" in the names of the release's objects, and in the label app.kubernetes.io/name.
nameOverride: ""
# Replaces the whole name of the Deployment, with which the other objects' names begin.
fullnameOverride: ""
# Labels for every object of the release, the pods and the CRDs included.
commonLabels: {}

serviceAccount:
  # If false, the account named below must exist. The chart binds its roles to it either way.
  create: true
  # The name of the Deployment if empty.
  name: ""
  annotations: {}

# One replica holds the Lease and writes; the others stand by.
replicas: 2
podDisruptionBudget:
  # With several replicas, lets a drain evict one at a time.
  enabled: true

# The namespaces whose resources Sluice manages and whose Secrets it may read. Empty means all of them.
watchNamespaces: []

# Lets Sluice create and update ConfigMaps in those namespaces, which only Kylin's settings need (docs/kylin.md).
engineConfigMaps: false

rbac:
  # Add Sluice's kinds to Kubernetes' view, edit and admin roles.
  aggregate: true

# `metricsFrom` and `to` take the peers of a NetworkPolicy. Empty means any.
networkPolicy:
  enabled: false
  metricsFrom: []
  apiServer:
    ports: [443, 6443]
    to: []
  engines:
    # A frontend's SQL and HTTP ports, and the HTTP ports of a BE and Kylin.
    ports: [9030, 8030, 8040, 7070]
    to: []

backends:
  # The namespaces in which Sluice may make BE containers privileged and check on them (docs/backends.md). Each must
  # exist and be labelled pod-security.kubernetes.io/enforce=privileged. With none, there is no webhook.
  namespaces: []
  # The API server must be able to reach Sluice's pods on this port.
  webhookPort: 9443
  # Have cert-manager issue the webhook's certificate. Sluice then needs no write to a Secret or to its webhook.
  certManager: false

# See docs/metrics.md. The first two need the Prometheus operator, and `labels` are those by which it selects them.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 15s
    labels: {}
    # Prometheus applies these to the target before a scrape, and metricRelabelings to the series after it.
    relabelings: []
    metricRelabelings: []
  prometheusRule:
    enabled: false
    # Where your copy of the docs folder is served. Each alert links to its remedy there.
    docsUrl: docs
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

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

# Further arguments of `sluice run`, such as --lease-duration=30s.
extraArgs: []
# These three take the same entries as a pod's env, volumes and volumeMounts.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# If empty, the replicas prefer different nodes. A constraint without a labelSelector selects Sluice's pods.
topologySpreadConstraints: []

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
