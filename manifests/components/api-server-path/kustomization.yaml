# Lets admitwatch test the API server's own network path to each backend.
# These rights reach every port of every pod, past NetworkPolicies: read docs/reference/security.md first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
