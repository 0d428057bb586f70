apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admitwatch-api-server-path
  labels:
    app.kubernetes.io/name: admitwatch
rules:
  # get makes the API server connect to the pod, which tests its network path. create sends the
  # probe's review the same way, for a pod that only the API server can reach.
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
