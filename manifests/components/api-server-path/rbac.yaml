apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admitwatch-api-server-path
  labels:
    app.kubernetes.io/name: admitwatch
rules:
  # get: the API server dials the pod, which tests its path.
  # create: the review goes the same way, where only the API server can reach the pod.
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get, create]
  # Such a pod's certificate is read through a port-forward, because pods/proxy verifies none.
  # Kubernetes authorises the WebSocket as get and, in newer versions, as create too.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: admitwatch-api-server-path
  labels:
    app.kubernetes.io/name: admitwatch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: admitwatch-api-server-path
subjects:
  - kind: ServiceAccount
    name: admitwatch
    namespace: admitwatch
