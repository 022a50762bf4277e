# The runbook in StarRocks' terms: a dashboard and ad hoc analysis on one cluster. See docs/starrocks.md.
# It is for 3.x and 4.0. For 4.1, use starrocks-4.1.yaml.
# Needs the users bi_dashboard_user and adhoc_analyst, the role dashboard_reader, and backends of 8 cores or more.
apiVersion: sluice.dev/v1alpha1
kind: EngineCluster
metadata: {name: warehouse}
spec:
  endpoint: {host: warehouse-fe-service, port: 9030}
  credentialsSecretRef: {name: warehouse-credentials}
  # All groups share one queue. Sluice leaves its length unlimited, so ad hoc queries cannot fill it.
  enableQueryQueueSelect: true
  enableGroupLevelQueryQueue: true
  # Above the longest queryTimeout, since a query that runs for longer than this frees its slot.
  queryQueuePendingTimeout: 15m
---
apiVersion: sluice.dev/v1alpha1
kind: AccountRouting
metadata: {name: adhoc-analyst}
spec:
  clusterRef: {name: warehouse}
  user: adhoc_analyst
  defaultGroupRef: {name: adhoc}
  blockRuleRefs: [{name: scan-guard}]
  queryTimeout: 10m
---
apiVersion: sluice.dev/v1alpha1
kind: AccountRouting
metadata: {name: bi-dashboard}
spec:
  clusterRef: {name: warehouse}
  user: bi_dashboard_user
  defaultGroupRef: {name: dashboard}
---
apiVersion: sluice.dev/v1alpha1
kind: AccountRouting
metadata: {name: dashboard-readers}
spec:
  clusterRef: {name: warehouse}
  role: dashboard_reader
  defaultGroupRef: {name: dashboard}
---
apiVersion: sluice.dev/v1alpha1
kind: WorkloadPolicy
metadata: {name: adhoc-guard}
spec:
  clusterRef: {name: warehouse}
  groupRef: {name: adhoc}
  conditions:
    - {metric: CpuTime, operator: ">", value: 60s}
  action: CancelQuery
---
apiVersion: sluice.dev/v1alpha1
kind: SqlBlockRule
metadata: {name: scan-guard}
spec:
  clusterRef: {name: warehouse}
  partitionNum: 2
---
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: dashboard}
spec:
  clusterRef: {name: warehouse}
  maxConcurrency: 8
  maxMemoryPercent: 40
  cpuWeight: 8
---
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: adhoc}
spec:
  clusterRef: {name: warehouse}
  maxConcurrency: 1
  maxMemoryPercent: 30
  cpuWeight: 2
