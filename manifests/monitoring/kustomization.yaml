# For components/dashboard. kustomize reads a file only in or below the folder of its kustomization.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: admitwatch-dashboard
    namespace: admitwatch
    files:
      - admitwatch.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: admitwatch
        grafana_dashboard: "1"
