apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: admitwatch
  namespace: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
spec:
  maxUnavailable: 1
  # A replica that does not run must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: admitwatch
