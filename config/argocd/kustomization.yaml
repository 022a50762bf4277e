# A patch that adds Sluice's health checks to Argo CD's settings. Do not apply it, which can remove the other settings.
#   kubectl kustomize config/argocd | kubectl patch -n argocd configmap argocd-cm --patch-file /dev/stdin
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: argocd-cm
    options: {disableNameSuffixHash: true}
    # These keys take no wildcard.
    files:
      - resource.customizations.health.sluice.dev_EngineCluster=health.lua
      - resource.customizations.health.sluice.dev_EngineTenant=health.lua
      - resource.customizations.health.sluice.dev_WorkloadGroup=health.lua
      - resource.customizations.health.sluice.dev_WorkloadPolicy=health.lua
      - resource.customizations.health.sluice.dev_SqlBlockRule=health.lua
      - resource.customizations.health.sluice.dev_AccountRouting=health.lua
      - resource.customizations.health.sluice.dev_WorkloadSchedule=health.lua
