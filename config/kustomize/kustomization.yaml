# The chart with its default values. operator.yaml is generated:
#   helm template sluice charts/sluice -n sluice-system --set crds.install=false >config/kustomize/operator.yaml
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../crds
  - namespace.yaml
  - operator.yaml
labels:
  - pairs: {app.kubernetes.io/managed-by: Kustomize}
    includeTemplates: true
