# Small queries first on Doris 4.x. Doris cannot route by size, so this goes by who sends them. Each group may use every
# core while the other is idle. Needs the roles interactive and batch, and a CPU cgroup (docs/backends.md).
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: small}
spec:
  clusterRef: {name: warehouse}
  minCpuPercent: 80
---
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: big}
spec:
  clusterRef: {name: warehouse}
  minCpuPercent: 10
  maxConcurrency: 4
  maxQueueSize: 100
---
apiVersion: sluice.dev/v1alpha1
kind: AccountRouting
metadata: {name: interactive}
spec:
  clusterRef: {name: warehouse}
  role: interactive
  defaultGroupRef: {name: small}
---
apiVersion: sluice.dev/v1alpha1
kind: AccountRouting
metadata: {name: batch}
spec:
  clusterRef: {name: warehouse}
  role: batch
  defaultGroupRef: {name: big}
