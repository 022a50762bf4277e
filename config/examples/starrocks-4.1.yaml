# The runbook for StarRocks 4.1: a dashboard and ad hoc analysis on one cluster. See docs/starrocks.md.
# Needs the users bi_dashboard_user and adhoc_analyst, and the role dashboard_reader.
apiVersion: sluice.dev/v1alpha1
kind: EngineCluster
metadata: {name: warehouse}
spec:
  endpoint: {host: warehouse-fe-service, port: 9030}
  credentialsSecretRef: {name: warehouse-credentials}
  # The queue of 4.1 knows nothing of groups. Queries wait while the whole cluster is full, and the backends
  # reject those beyond their group's maxConcurrency.
  enableQueryQueueSelect: true
  # Above the sum of the groups' limits, so that ad hoc queries cannot take the dashboard's slots.
  queryQueueConcurrencyLimit: 16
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
  cpuWeightPercent: 100
---
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: adhoc}
spec:
  clusterRef: {name: warehouse}
  maxConcurrency: 2
  maxMemoryPercent: 30
  cpuWeightPercent: 25
