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
  # Admission policies. The API server evaluates them itself, and one that it cannot evaluate refuses writes.
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    verbs: [list, watch]
  # Most policies have a ConfigMap as their parameters. Add the other kinds that yours use.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  # Aggregated APIs, which the API server calls through a Service as it does webhooks.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  # Conversion webhooks are declared in CRDs.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # Namespace labels decide which webhooks match a write. A missing namespace explains a missing
  # Service.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # A Service maps the port that a webhook names to its pods' port.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  # The replicas that the API server can pick, which are the ones to probe.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Pods show why a Service has no ready endpoint: labels, port names or crash loops.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Which workloads lack pods, and whether the one behind a Service is scaled to zero.
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [list, watch]
  # Only an Event says why a workload's pod was refused, or why a pod's volume cannot be mounted.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # These let a finding name the policy that blocks a backend's port.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  # The API server's own counters of webhook calls show whether real calls are failing.
  - nonResourceURLs: [/metrics]
    verbs: [get]
  # A TokenReview authenticates a caller of the TLS port. Creating one stores nothing.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  # A SubjectAccessReview checks whether that caller may get the route.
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
