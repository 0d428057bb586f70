# spec is a copy of manifests/monitoring/alerts.yaml, which kustomize cannot include. A test keeps them equal.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: admitwatch
  namespace: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
spec:
  # Every rule aggregates over admitwatch's replicas, so that two replicas raise one alert. It keeps
  # the `cluster` label for setups with several clusters. A stale replica's results are out of date,
  # so they raise no webhook alert.
  groups:
    - name: admitwatch
      rules:
        - record: webhook:admitwatch_webhook_status:max
          expr: |
            max by (cluster, kind, configuration, webhook, failure_policy, status) (
              admitwatch_webhook_status == 1
              unless on (cluster, job, instance) admitwatch_report_stale == 1
            )
        - record: webhook:admitwatch_webhook_finding:max
          expr: |
            max by (cluster, kind, configuration, webhook, code) (
              admitwatch_webhook_finding == 1
              unless on (cluster, job, instance) admitwatch_report_stale == 1
            )
        - alert: AdmitwatchWebhookDown
          expr: webhook:admitwatch_webhook_status:max{status="failing", failure_policy="Fail"}
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.webhook }} is down, and the requests that it intercepts are refused."
            runbook_url: docs/metrics.md#admitwatchwebhookdown
        - alert: AdmitwatchWebhookFailingOpen
          expr: webhook:admitwatch_webhook_status:max{status="failing", failure_policy="Ignore"}
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.webhook }} is down, and writes pass unchecked."
            runbook_url: docs/metrics.md#admitwatchwebhookfailingopen
        - alert: AdmitwatchWebhookDegraded
          expr: |
            webhook:admitwatch_webhook_status:max{status="degraded"}
            unless ignoring (status) webhook:admitwatch_webhook_status:max{status="failing"}
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "Some calls to {{ $labels.webhook }} fail."
            runbook_url: docs/metrics.md#admitwatchwebhookdegraded
        - alert: AdmitwatchLatencyNearTimeout
          expr: webhook:admitwatch_webhook_finding:max{code="latency-near-timeout"}
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.webhook }} takes 80% of its timeout, or more, to answer."
            runbook_url: docs/metrics.md#admitwatchlatencyneartimeout
        - alert: AdmitwatchCertificateExpiring
          expr: webhook:admitwatch_webhook_finding:max{code="cert-expiring"}
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "The certificate of {{ $labels.webhook }}, or its CA, expires soon."
            runbook_url: docs/metrics.md#admitwatchcertificateexpiring
        - alert: AdmitwatchWebhookUnknown
          expr: |
            webhook:admitwatch_webhook_status:max{status="unknown"}
            unless ignoring (status) webhook:admitwatch_webhook_status:max{status!="unknown"}
          for: 30m
          labels:
            severity: info
          annotations:
            summary: "admitwatch cannot tell whether {{ $labels.webhook }} works."
            runbook_url: docs/metrics.md#admitwatchwebhookunknown
        - alert: AdmitwatchStale
          expr: min by (cluster) (admitwatch_report_stale) == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: No replica of admitwatch has a fresh report, so its gate is closed.
            runbook_url: docs/metrics.md#admitwatchstale
        - alert: AdmitwatchAbsent
          expr: absent(admitwatch_gate_open)
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: No replica of admitwatch can be scraped, so no webhook is being watched.
            runbook_url: docs/metrics.md#admitwatchabsent
        # These alerts are for the sidecar. Without a sidecar they have no series and never fire.
        - record: path:admitwatch_proxy_open_breaker_idle_seconds:min
          expr: |
            min by (cluster, namespace, job, path) (
              time() - admitwatch_proxy_last_request_timestamp_seconds and admitwatch_proxy_breaker_open == 1
            )
        - alert: AdmitwatchProxyBreakerOpen
          expr: |
            max by (cluster, namespace, job, path) (admitwatch_proxy_breaker_open) == 1
            unless path:admitwatch_proxy_open_breaker_idle_seconds:min >= 600
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: "The webhook at {{ $labels.path }} did not answer its latest calls, so its sidecar's breaker is open."
            runbook_url: docs/metrics.md#admitwatchproxybreakeropen
        - alert: AdmitwatchProxyBreakerUntried
          expr: path:admitwatch_proxy_open_breaker_idle_seconds:min >= 600
          labels:
            severity: warning
          annotations:
            summary: "The webhook at {{ $labels.path }} gave no answer when last called, over 10 minutes ago. It may have recovered."
            runbook_url: docs/metrics.md#admitwatchproxybreakeruntried
        - alert: AdmitwatchProxyCallsFailing
          expr: |
            sum by (cluster, namespace, job, path) (
              rate(admitwatch_proxy_requests_total{outcome=~"error|timeout|breaker_open|over_limit", path!="other"}[5m])
            )
            > 0.05 * sum by (cluster, namespace, job, path) (rate(admitwatch_proxy_requests_total[5m]))
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "Over 5% of the calls to {{ $labels.path }} fail."
            runbook_url: docs/metrics.md#admitwatchproxycallsfailing
        - alert: AdmitwatchProxyAdmittingUnchecked
          expr: |
            time() - max by (cluster, namespace, job, path) (
              max_over_time(admitwatch_proxy_last_unchecked_timestamp_seconds[10m])
            ) < 600
          labels:
            severity: warning
          annotations:
            summary: "Writes were admitted without the webhook at {{ $labels.path }}."
            runbook_url: docs/metrics.md#admitwatchproxyadmittingunchecked
        - alert: AdmitwatchProxyLatencyNearTimeout
          expr: |
            sum by (cluster, namespace, job, path) (rate(admitwatch_proxy_timeout_used_ratio_bucket{le="0.8"}[5m]))
            < 0.95 * sum by (cluster, namespace, job, path) (rate(admitwatch_proxy_timeout_used_ratio_count[5m]))
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "Over 5% of the calls to {{ $labels.path }} take over 80% of their timeout."
            runbook_url: docs/metrics.md#admitwatchproxylatencyneartimeout
        - alert: AdmitwatchProxyCertificateExpiring
          expr: |
            min by (cluster, namespace, job, certificate) (
              admitwatch_proxy_certificate_expiry_timestamp_seconds
            ) - time() < 6 * 3600
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "A sidecar's {{ $labels.certificate }} certificate has under 6 hours left."
            runbook_url: docs/metrics.md#admitwatchproxycertificateexpiring
