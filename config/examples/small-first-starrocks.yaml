# Small queries first on StarRocks: the plan's CPU cost picks the group, whoever sends the query. Take the boundary from
# PlanCpuCost in the audit log. Needs backends of 8 cores or more.
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: small}
spec:
  clusterRef: {name: warehouse}
  cpuWeight: 8
---
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: big}
spec:
  clusterRef: {name: warehouse}
  cpuWeight: 1
---
apiVersion: sluice.dev/v1alpha1
kind: AccountRouting
metadata: {name: small-queries}
spec:
  clusterRef: {name: warehouse}
  defaultGroupRef: {name: small}
  classifiers:
    - {planCpuCostRange: "[0, 1e8)"}
---
apiVersion: sluice.dev/v1alpha1
kind: AccountRouting
metadata: {name: big-queries}
spec:
  clusterRef: {name: warehouse}
  defaultGroupRef: {name: big}
  classifiers:
    - {planCpuCostRange: "[1e8, 1e30)"}
