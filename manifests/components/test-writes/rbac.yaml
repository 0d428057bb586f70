apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admitwatch-test-writes
  labels:
    app.kubernetes.io/name: admitwatch
rules:
  # list finds a stored object. create is for webhooks on CREATE, and patch for those on UPDATE.
  # Add the other kinds that your webhooks intercept. A conversion webhook needs get and list.
  - apiGroups: [""]
    resources: [configmaps, pods, services]
    verbs: [list, create, patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, create, patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: admitwatch-test-writes
  labels:
    app.kubernetes.io/name: admitwatch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: admitwatch-test-writes
subjects:
  - kind: ServiceAccount
    name: admitwatch
    namespace: admitwatch
