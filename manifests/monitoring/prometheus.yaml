# For a Prometheus in the cluster that no operator manages: merge this into its configuration.
# Its account needs the ClusterRole admitwatch-scraper, and to list and watch pods in admitwatch.
rule_files:
  - alerts.yaml
scrape_configs:
  - job_name: admitwatch
    scheme: https
    authorization:
      credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token
    tls_config:
      # The default certificate is self-signed. With the cert-manager component, replace this by
      # ca_file (ca.crt of the Secret admitwatch-tls) and server_name: admitwatch.admitwatch.svc.
      insecure_skip_verify: true
    # Scrape each replica directly. Through the Service, the counters of two replicas would mix.
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [admitwatch]
    relabel_configs:
      - action: keep
        source_labels:
          - __meta_kubernetes_pod_label_app_kubernetes_io_name
          - __meta_kubernetes_pod_container_port_name
        regex: admitwatch;https
