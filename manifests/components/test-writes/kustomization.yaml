# Lets admitwatch have the API server call each webhook itself, by a server-side dry run.
# RBAC has no right to dry runs alone, so these are real write rights: read docs/reference/security.md first.
# Apply only-dry-runs.yaml by itself before you add this component, to see that the policy installs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - only-dry-runs.yaml
  - rbac.yaml
patches:
  - target:
      kind: Deployment
      name: admitwatch
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --test-write=auto
