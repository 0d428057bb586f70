apiVersion: v1
kind: Namespace
metadata:
  name: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
