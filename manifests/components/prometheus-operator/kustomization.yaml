# Scraping and alerts, for clusters that run prometheus-operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scraper.yaml
  - service-monitor.yaml
  - prometheus-rule.yaml
