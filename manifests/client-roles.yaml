# Roles for clients of the TLS port. These manifests bind nobody to them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admitwatch-scraper
  labels:
    app.kubernetes.io/name: admitwatch
rules:
  # For Prometheus. RBAC knows only the path, so this opens the API server's /metrics too.
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admitwatch-reader
  labels:
    app.kubernetes.io/name: admitwatch
rules:
  # For people and pipelines: the page, the report, and the gate with its reason.
  - nonResourceURLs: [/, /report, /gate]
    verbs: [get]
