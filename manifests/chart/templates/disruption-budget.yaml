apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "admitwatch.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "admitwatch.selector" . | nindent 6 }}
