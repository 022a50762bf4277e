# Replace both repoURLs and the image. The operator has an Application of its own, so that it outlives the resources
# whose finalizers it must remove.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: sluice, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/sluice.git
    targetRevision: v0.1.0
    path: charts/sluice
    helm:
      valuesObject:
        image: {repository: registry.example.com/sluice}
  destination: {server: "https://kubernetes.default.svc", namespace: sluice-system}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: warehouse-workloads, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/warehouse.git
    targetRevision: main
    path: workloads
  destination: {server: "https://kubernetes.default.svc", namespace: olap}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # On a new cluster, the other Application may not have made the CRDs yet.
    syncOptions: [SkipDryRunOnMissingResource=true]
    retry:
      limit: 10
      backoff: {duration: 5s, factor: 2, maxDuration: 1m}
