# The scrape has its own account, for two reasons. Prometheus's token can read much of the cluster,
# so it should not be sent to an unverified server. That token is also replaced every hour, and no
# new token can be reviewed while a webhook that matches all resources is broken.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: admitwatch-scraper
  namespace: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
automountServiceAccountToken: false
---
# Kubernetes fills in the token. To replace it, delete this Secret and apply again.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: admitwatch-scraper
  namespace: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
  annotations:
    kubernetes.io/service-account.name: admitwatch-scraper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: admitwatch-scraper
  labels:
    app.kubernetes.io/name: admitwatch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: admitwatch-scraper
subjects:
  - kind: ServiceAccount
    name: admitwatch-scraper
    namespace: admitwatch
