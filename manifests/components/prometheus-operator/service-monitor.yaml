apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: admitwatch
  namespace: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: admitwatch
  endpoints:
    - port: https
      scheme: https
      interval: 30s
      authorization:
        credentials:
          name: admitwatch-scraper
          key: token
      tlsConfig:
        # The default certificate is self-signed. The cert-manager component replaces this.
        insecureSkipVerify: true
