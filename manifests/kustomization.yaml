apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - client-roles.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  # Point this at the image that you built: see docs/reference/installing.md.
  - name: admitwatch
    newName: admitwatch
    newTag: 0.2.0
