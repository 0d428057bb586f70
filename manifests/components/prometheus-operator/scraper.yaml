# The scrape has an account of its own, for two reasons. Prometheus's token can read much of the
# cluster, and should not go to a server that it has not verified. And that token is replaced every
# hour, while a dead wildcard webhook lets no new token be reviewed.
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
