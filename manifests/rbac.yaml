apiVersion: v1
kind: ServiceAccount
metadata:
  name: admitwatch
  namespace: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
rules:
  # The admission webhooks themselves.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  # Conversion webhooks are declared in CRDs.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # Their labels decide which webhooks a write meets, and a missing one explains a missing Service.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # From the port that a webhook names to its pods' port.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  # The replicas that the API server can pick, which are the ones to probe.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Why a Service has no ready endpoint: labels, port names, crash loops.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # To name the policy that shuts a backend's port.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  # The API server's own counters of webhook calls, which show how real traffic fares.
  - nonResourceURLs: [/metrics]
    verbs: [get]
  # Who is calling the TLS port. A review is a question, and stores nothing.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  # Whether that caller may get the route.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: admitwatch
subjects:
  - kind: ServiceAccount
    name: admitwatch
    namespace: admitwatch
