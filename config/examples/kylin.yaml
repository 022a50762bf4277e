# Apache Kylin 5: small queries first, and no big ones while a node is overloaded. See docs/kylin.md.
# The account must be in the group ROLE_ADMIN, and the chart needs engineConfigMaps: true.
#   kubectl create secret generic kylin-credentials --from-literal=username=sluice --from-literal=password=...
apiVersion: sluice.dev/v1alpha1
kind: EngineCluster
metadata: {name: kylin}
spec:
  engine: Kylin
  endpoint: {host: kylin, port: 7070}
  credentialsSecretRef: {name: kylin-credentials}
  # These go to the ConfigMap kylin-engine-config, and hold once each node has restarted with it.
  # A query that scans fewer rows runs in the pool lightweight_tasks, ahead of those in heavy_tasks.
  queryLimitEnabled: true
  bigQuerySourceScanRowsThreshold: 100000000
  applyLimitInfoToSourceScanRowsEnabled: true
  # For the policy and the rule below.
  shareStateSwitchImplement: jdbc
  enableSqlBlacklist: true
---
# An existing project.
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: learn-kylin}
spec:
  clusterRef: {name: kylin}
  name: learn_kylin
  maxConcurrency: 20
---
# A node refuses big queries from when it has 50 pending Spark tasks for each running one.
apiVersion: sluice.dev/v1alpha1
kind: WorkloadPolicy
metadata: {name: shed-big-queries}
spec:
  clusterRef: {name: kylin}
  allQueries: true
  action: RejectBigQueries
  overload: {}
---
apiVersion: sluice.dev/v1alpha1
kind: SqlBlockRule
metadata: {name: no-cross-join}
spec:
  clusterRef: {name: kylin}
  sql: '(?i)\bcross\s+join\b'
  global: true
