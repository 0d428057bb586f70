apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: admitwatch
  namespace: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: admitwatch
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
        # Label any other namespace whose pods scrape admitwatch or ask its gate.
        - namespaceSelector:
            matchLabels:
              admitwatch-client: "true"
      ports:
        - port: https
  # Egress is not restricted: a webhook can be at any address and port, and one that admitwatch
  # cannot reach looks broken.
  egress:
    - {}
