# The engine that runbook.yaml refers to, and the account that Sluice signs in with:
#   CREATE USER sluice IDENTIFIED BY '...';
#   GRANT ADMIN_PRIV ON *.*.* TO 'sluice'@'%';
#   kubectl create secret generic warehouse-credentials --from-literal=username=sluice --from-literal=password=...
apiVersion: sluice.dev/v1alpha1
kind: EngineCluster
metadata: {name: warehouse}
spec:
  endpoint: {host: warehouse-fe-service, port: 9030}
  credentialsSecretRef: {name: warehouse-credentials}
