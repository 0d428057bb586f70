# promtool test rules manifests/monitoring/*.test.yaml
# The alerts about causes and bypasses are tested in causes.test.yaml.
rule_files: [alerts.yaml]
tests:
  - name: lasting warnings alert once each
    interval: 1m
    input_series:
      - series: admitwatch_webhook_finding{instance="a", webhook="slow", code="latency-near-timeout", severity="warning"}
        values: 1x20
      - series: admitwatch_webhook_finding{instance="b", webhook="slow", code="latency-near-timeout", severity="warning"}
        values: 1x20
      - series: admitwatch_webhook_finding{instance="a", webhook="blip", code="latency-near-timeout", severity="warning"}
        values: _x12 1x2 stale
      - series: admitwatch_webhook_finding{instance="a", webhook="old", code="cert-expiring", severity="warning"}
        values: 1x20
      - series: admitwatch_webhook_finding{instance="a", webhook="old-too", code="cert-expiring", severity="warning"}
        values: 1x20
      - series: admitwatch_webhook_info{instance="a", webhook="old", backend_namespace="certs", backend_service="hook"}
        values: 1x20
      - series: admitwatch_webhook_info{instance="a", webhook="old-too", backend_namespace="certs", backend_service="hook"}
        values: 1x20
    alert_rule_test:
      - eval_time: 14m
        alertname: AdmitwatchLatencyNearTimeout
        exp_alerts:
          - exp_labels: { severity: warning, webhook: slow, code: latency-near-timeout }
            exp_annotations:
              summary: slow takes 80% of its timeout, or more, to answer.
              description: Its calls fail if it gets any slower. Look for CPU throttling, and for what its handler waits on.
              runbook_url: docs/metrics.md#admitwatchlatencyneartimeout
      - eval_time: 16m
        alertname: AdmitwatchCertificateExpiring
        exp_alerts:
          - exp_labels: { severity: warning, backend_namespace: certs, backend_service: hook, code: cert-expiring }
            exp_annotations:
              summary: The certificate of certs/hook, or its CA, expires soon.
              description: It should have been renewed by now. Check its issuer, and that the pods reload it.
              runbook_url: docs/metrics.md#admitwatchcertificateexpiring

  - name: unknown is reported only where no replica can tell
    interval: 1m
    input_series:
      - series: admitwatch_webhook_status{instance="a", webhook="w", status="unknown"}
        values: 1x40
      - series: admitwatch_webhook_status{instance="b", webhook="w", status="healthy"}
        values: 0x35 1x5
    alert_rule_test:
      - eval_time: 31m
        alertname: AdmitwatchWebhookUnknown
        exp_alerts:
          - exp_labels: { severity: info, webhook: w, status: unknown }
            exp_annotations:
              summary: admitwatch cannot tell whether w works.
              description: Its outage would raise no alert. Its finding on admitwatch's page says what is missing.
              runbook_url: docs/metrics.md#admitwatchwebhookunknown
      - { eval_time: 38m, alertname: AdmitwatchWebhookUnknown }

  - name: a stale replica blames no webhook, and staleness alerts once both have it
    interval: 1m
    input_series:
      - series: admitwatch_webhook_status{instance="a", webhook="w", failure_policy="Fail", status="failing"}
        values: 1x20
      - series: admitwatch_report_stale{instance="a"}
        values: 1x20
      - series: admitwatch_report_stale{instance="b"}
        values: 0x9 1x10
    alert_rule_test:
      - { eval_time: 9m, alertname: AdmitwatchWebhookDown }
      - { eval_time: 9m, alertname: AdmitwatchStale }
      - eval_time: 16m
        alertname: AdmitwatchStale
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: No replica of admitwatch has a fresh report, so its gate is closed.
              description: A new outage would raise no alert. Check the API server, and then admitwatch's log.
              runbook_url: docs/metrics.md#admitwatchstale

  - name: absent only once the last replica has gone
    interval: 1m
    input_series:
      - series: admitwatch_gate_open{instance="a"}
        values: 1 stale
      - series: admitwatch_gate_open{instance="b"}
        values: 0x9 stale
    alert_rule_test:
      - { eval_time: 9m, alertname: AdmitwatchAbsent }
      - eval_time: 16m
        alertname: AdmitwatchAbsent
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: No replica of admitwatch can be scraped, so no webhook is being watched.
              description: A new outage would raise no alert. Check admitwatch's pods, and the target's error in Prometheus.
              runbook_url: docs/metrics.md#admitwatchabsent

  - name: a lost cluster is absent while another is still scraped
    interval: 1m
    input_series:
      - { series: 'admitwatch_gate_open{cluster="east"}', values: 1x20 }
      - { series: 'admitwatch_report_stale{cluster="east"}', values: 0x20 }
      - { series: 'admitwatch_gate_open{cluster="west"}', values: 1 1 stale }
      - { series: 'admitwatch_report_stale{cluster="west"}', values: 0 0 stale }
    alert_rule_test:
      - eval_time: 20m
        alertname: AdmitwatchAbsent
        exp_alerts:
          - exp_labels: { severity: warning, cluster: west }
            exp_annotations:
              summary: No replica of admitwatch can be scraped, so no webhook is being watched.
              description: A new outage would raise no alert. Check admitwatch's pods, and the target's error in Prometheus.
              runbook_url: docs/metrics.md#admitwatchabsent

  - name: an open breaker does not page for an outage that admitwatch pages for
    interval: 1m
    input_series:
      - { series: 'admitwatch_proxy_breaker_open{namespace="policy", path="/admit"}', values: 1x5 }
      - { series: 'admitwatch_proxy_breaker_open{namespace="mesh", path="/inject"}', values: 1x5 }
      - series: admitwatch_cause{backend_namespace="policy", backend_service="hook", code="http-error", failure_policy="Fail"}
        values: _ 1x4
    promql_expr_test:
      - expr: count by (alertname, namespace) (count_over_time(ALERTS{alertstate="firing"}[5m]))
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="AdmitwatchWebhookDown"}', value: 1 }
          - { labels: '{alertname="AdmitwatchProxyBreakerOpen", namespace="mesh"}', value: 1 }

  - name: a page outlasts the loss of admitwatch by a day, and no longer
    interval: 1m
    input_series:
      - { series: admitwatch_report_stale, values: 0x5 stale }
      - series: admitwatch_cause{backend_namespace="policy", backend_service="hook", code="http-error", failure_policy="Fail"}
        values: 1x5 stale
    promql_expr_test:
      - expr: count(ALERTS{alertname="AdmitwatchWebhookDown", alertstate="firing"})
        eval_time: 24h
        exp_samples: [{ labels: "{}", value: 1 }]
      - { expr: 'ALERTS{alertname="AdmitwatchWebhookDown"}', eval_time: 24h10m }

  - name: two sidecars with an open breaker page once, until it closes
    interval: 1m
    input_series:
      - series: admitwatch_proxy_breaker_open{instance="a", path="/admit"}
        values: 0 1x3 0x3
      - series: admitwatch_proxy_breaker_open{instance="b", path="/admit"}
        values: 0 1x3 0x3
    alert_rule_test:
      - { eval_time: 1m, alertname: AdmitwatchProxyBreakerOpen }
      - eval_time: 2m
        alertname: AdmitwatchProxyBreakerOpen
        exp_alerts:
          - exp_labels: { severity: critical, path: /admit }
            exp_annotations:
              summary: The webhook at /admit did not answer its latest calls, so its sidecar's breaker is open.
              description: Its calls fail at once, or pass unchecked where it fails open. The log of the container admitwatch has the cause.
              runbook_url: docs/metrics.md#admitwatchproxybreakeropen
      - { eval_time: 6m, alertname: AdmitwatchProxyBreakerOpen }

  - name: an open breaker that nothing calls stops paging and warns, until a call fails again
    interval: 1m
    input_series:
      - series: admitwatch_proxy_breaker_open{instance="a", path="/admit"}
        values: 1x20
      - series: admitwatch_proxy_last_request_timestamp_seconds{instance="a", path="/admit"}
        values: 0x14 900x5
      - series: admitwatch_proxy_breaker_open{instance="b", path="/admit"}
        values: 0x20
      - series: admitwatch_proxy_last_request_timestamp_seconds{instance="b", path="/admit"}
        values: 0+60x20
    alert_rule_test:
      - { eval_time: 9m, alertname: AdmitwatchProxyBreakerUntried }
      - { eval_time: 11m, alertname: AdmitwatchProxyBreakerOpen }
      - eval_time: 11m
        alertname: AdmitwatchProxyBreakerUntried
        exp_alerts:
          - exp_labels: { severity: warning, path: /admit }
            exp_annotations:
              summary: The webhook at /admit gave no answer when last called, over 10 minutes ago. It may have recovered.
              description: The next call goes through as a trial. To make one, run admitwatch check.
              runbook_url: docs/metrics.md#admitwatchproxybreakeruntried
      - { eval_time: 17m, alertname: AdmitwatchProxyBreakerUntried }
      - eval_time: 17m
        alertname: AdmitwatchProxyBreakerOpen
        exp_alerts:
          - exp_labels: { severity: critical, path: /admit }
            exp_annotations:
              summary: The webhook at /admit did not answer its latest calls, so its sidecar's breaker is open.
              description: Its calls fail at once, or pass unchecked where it fails open. The log of the container admitwatch has the cause.
              runbook_url: docs/metrics.md#admitwatchproxybreakeropen

  - name: a path that fails from its first call warns, though its series starts above zero
    interval: 1m
    input_series:
      - series: admitwatch_proxy_requests_total{path="/moved", outcome="error"}
        values: _x3 40+1x20
    alert_rule_test:
      - eval_time: 15m
        alertname: AdmitwatchProxyCallsFailing
        exp_alerts:
          - exp_labels: { severity: warning, path: /moved }
            exp_annotations:
              summary: Over 5% of the calls to /moved fail.
              description: The label outcome of admitwatch_proxy_requests_total says how they fail.
              runbook_url: docs/metrics.md#admitwatchproxycallsfailing

  - name: a sidecar's failing calls warn, while denials, rare errors and unknown paths do not
    interval: 1m
    input_series:
      - series: admitwatch_proxy_requests_total{path="/flaky", outcome="allowed"}
        values: 0+90x20
      - series: admitwatch_proxy_requests_total{path="/flaky", outcome="timeout"}
        values: 0+10x20
      - series: admitwatch_proxy_requests_total{path="/strict", outcome="denied"}
        values: 0+99x20
      - series: admitwatch_proxy_requests_total{path="/strict", outcome="error"}
        values: 0+1x20
      - series: admitwatch_proxy_requests_total{path="other", outcome="error"}
        values: 0+50x20
    alert_rule_test:
      - { eval_time: 5m, alertname: AdmitwatchProxyCallsFailing }
      - eval_time: 15m
        alertname: AdmitwatchProxyCallsFailing
        exp_alerts:
          - exp_labels: { severity: warning, path: /flaky }
            exp_annotations:
              summary: Over 5% of the calls to /flaky fail.
              description: The label outcome of admitwatch_proxy_requests_total says how they fail.
              runbook_url: docs/metrics.md#admitwatchproxycallsfailing

  - name: unchecked admissions before a path's first scrape warn for a while, even once the pod has gone
    interval: 1m
    input_series:
      - series: admitwatch_proxy_requests_total{path="/admit", outcome="admitted_unchecked"}
        values: _x4 40 40 stale
      - series: admitwatch_proxy_last_unchecked_timestamp_seconds{path="/admit"}
        values: _x4 200 200 stale
      - series: admitwatch_proxy_last_unchecked_timestamp_seconds{path="/long-ago"}
        values: _x4 -9000x20
    alert_rule_test:
      - { eval_time: 3m, alertname: AdmitwatchProxyAdmittingUnchecked }
      - eval_time: 12m
        alertname: AdmitwatchProxyAdmittingUnchecked
        exp_alerts:
          - exp_labels: { severity: warning, path: /admit }
            exp_annotations:
              summary: Writes were admitted without the webhook at /admit.
              description: Find them in the audit log by the annotation that ends in /admitwatch-unchecked, and review them.
              runbook_url: docs/metrics.md#admitwatchproxyadmittingunchecked
      - { eval_time: 14m, alertname: AdmitwatchProxyAdmittingUnchecked }

  - name: real calls near their timeout warn
    interval: 1m
    input_series:
      - series: admitwatch_proxy_timeout_used_ratio_bucket{path="/slow", le="0.8"}
        values: 0+90x20
      - series: admitwatch_proxy_timeout_used_ratio_count{path="/slow"}
        values: 0+100x20
      - series: admitwatch_proxy_timeout_used_ratio_bucket{path="/quick", le="0.8"}
        values: 0+99x20
      - series: admitwatch_proxy_timeout_used_ratio_count{path="/quick"}
        values: 0+100x20
    alert_rule_test:
      - eval_time: 15m
        alertname: AdmitwatchProxyLatencyNearTimeout
        exp_alerts:
          - exp_labels: { severity: warning, path: /slow }
            exp_annotations:
              summary: Over 5% of the calls to /slow take over 80% of their timeout.
              description: They fail if the webhook gets any slower. Look for CPU throttling, and for what its handler waits on.
              runbook_url: docs/metrics.md#admitwatchproxylatencyneartimeout

  - name: a sidecar's certificate warns in its last hours
    interval: 1m
    input_series:
      - series: admitwatch_proxy_certificate_expiry_timestamp_seconds{certificate="serving"}
        values: 22200x40
      - series: admitwatch_proxy_certificate_expiry_timestamp_seconds{certificate="upstream_ca"}
        values: 900000x40
    alert_rule_test:
      - { eval_time: 20m, alertname: AdmitwatchProxyCertificateExpiring }
      - eval_time: 30m
        alertname: AdmitwatchProxyCertificateExpiring
        exp_alerts:
          - exp_labels: { severity: warning, certificate: serving }
            exp_annotations:
              summary: A sidecar's serving certificate has under 6 hours left.
              description: If the Secret holds a newer one, the sidecar's log says why it was not loaded.
              runbook_url: docs/metrics.md#admitwatchproxycertificateexpiring
