# Adds `admitwatch proxy` to an existing webhook Deployment. See docs/guides/sidecar.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  # Replace this with your webhook's manifests.
  - webhook.yaml
patches:
  - path: add-proxy.yaml
images:
  # Point this at the image that you built: see docs/reference/installing.md.
  - name: admitwatch
    newName: admitwatch
    newTag: 0.2.0
