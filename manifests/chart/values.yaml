image:
  # No image is published, so name the one that you built.
  repository: admitwatch
  # Quote it, or YAML reads 1.0 as 1. If it is empty, it is the chart's appVersion.
  tag: ""
  # As sha256:…. It is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
# As in a pod: [{name: my-registry}]
imagePullSecrets: []

# Each replica checks everything by itself.
replicas: 2
# Flags of `admitwatch serve`. They come last, so they override the chart's own: ["--interval=1m"]
extraArgs: []

resources:
  requests:
    cpu: 20m
    memory: 64Mi
  # There is no CPU limit, because throttling would show as the webhooks' latency.
  limits:
    memory: 192Mi

podLabels: {}
podAnnotations: {}
affinity: {}
tolerations: []
nodeSelector:
  kubernetes.io/os: linux
priorityClassName: ""

# Has prometheus-operator scrape each replica. It needs the operator's CRDs.
serviceMonitor:
  enabled: false
  # kube-prometheus-stack selects by its own release's name: {release: kube-prometheus-stack}
  labels: {}

# The alerts, for prometheus-operator.
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of admitwatch's repository can be read. Each runbook_url is this, followed by /docs/….
  runbookBaseUrl: ""

# The dashboard, as a ConfigMap that Grafana's sidecar loads.
dashboard:
  enabled: false
  # These are added to the label grafana_dashboard: "1".
  labels: {}

# A CA and a serving certificate that clients can verify. It needs cert-manager.
certManager:
  enabled: false

# Admits callers only from this namespace, from `monitoring`, and from namespaces labelled admitwatch-client=true.
networkPolicy:
  enabled: false

# Tests the API server's own network path to each webhook, which finds a firewall in front of the control plane.
# The rights for that reach every port of every pod: read docs/reference/security.md first.
apiServerPath:
  enabled: false
  # If this lists namespaces, the rights are granted only there: [cert-manager, kyverno]
  namespaces: []
