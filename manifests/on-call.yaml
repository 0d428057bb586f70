# Roles for a person who runs admitwatch from their own machine. Kubernetes' role `view` lacks webhook
# configurations, CRDs, APIServices, admission policies and nodes. This file binds nobody, and it needs no
# Deployment of admitwatch. docs/reference/security.md says how to bind the two.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admitwatch-on-call
  labels:
    app.kubernetes.io/name: admitwatch
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - mutatingwebhookconfigurations
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - validatingwebhookconfigurations
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps, events, namespaces, nodes, pods, replicationcontrollers, services]
    verbs: [get, list, watch]
  # Many of the printed fixes start with the webhook's log.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch]
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
# From outside the cluster, a probe goes through the API server. These rights reach every port of every
# pod, so bind this role only in the namespaces that hold webhooks or aggregated APIs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admitwatch-on-call-probes
  labels:
    app.kubernetes.io/name: admitwatch
rules:
  - apiGroups: [""]
    resources: [pods/portforward, pods/proxy]
    verbs: [get, create]
