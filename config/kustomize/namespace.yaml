apiVersion: v1
kind: Namespace
metadata:
  name: sluice-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
