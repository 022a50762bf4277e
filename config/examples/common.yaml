# Only fields that every SQL engine has. Doris 2.0 and SelectDB also demand cpuShare and memoryLimit of each group.
# Apply cluster.yaml too. The engine must have the users bi_dashboard_user and adhoc_analyst.
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: dashboard}
spec:
  clusterRef: {name: warehouse}
  maxConcurrency: 8
---
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: adhoc}
spec:
  clusterRef: {name: warehouse}
  maxConcurrency: 2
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
metadata: {name: adhoc-analyst}
spec:
  clusterRef: {name: warehouse}
  user: adhoc_analyst
  defaultGroupRef: {name: adhoc}
  blockRuleRefs: [{name: scan-guard}]
  queryTimeout: 10m
---
apiVersion: sluice.dev/v1alpha1
kind: SqlBlockRule
metadata: {name: scan-guard}
spec:
  clusterRef: {name: warehouse}
  name: scan_guard
  partitionNum: 2
