# promtool test rules manifests/monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: two replicas page once for a fail-closed webhook, and stop when it is fixed
    interval: 1m
    input_series:
      - series: admitwatch_webhook_status{instance="a", webhook="w", failure_policy="Fail", status="failing"}
        values: 0 1x4 0x5
      - series: admitwatch_webhook_status{instance="b", webhook="w", failure_policy="Fail", status="failing"}
        values: 0 1x4 0x5
    alert_rule_test:
      - { eval_time: 1m, alertname: AdmitwatchWebhookDown }
      - eval_time: 2m
        alertname: AdmitwatchWebhookDown
        exp_alerts:
          - exp_labels: { severity: critical, webhook: w, failure_policy: Fail, status: failing }
            exp_annotations:
              summary: w is down, and the requests that it intercepts are refused.
              runbook_url: docs/metrics.md#admitwatchwebhookdown
      - { eval_time: 7m, alertname: AdmitwatchWebhookDown }

  - name: a fail-open webhook warns, and does not page
    interval: 1m
    input_series:
      - series: admitwatch_webhook_status{instance="a", webhook="w", failure_policy="Ignore", status="failing"}
        values: 1x10
    alert_rule_test:
      - { eval_time: 6m, alertname: AdmitwatchWebhookDown }
      - eval_time: 6m
        alertname: AdmitwatchWebhookFailingOpen
        exp_alerts:
          - exp_labels: { severity: warning, webhook: w, failure_policy: Ignore, status: failing }
            exp_annotations:
              summary: w is down, and writes pass unchecked.
              runbook_url: docs/metrics.md#admitwatchwebhookfailingopen

  - name: degraded warns, unless the other replica already calls it failing
    interval: 1m
    input_series:
      - series: admitwatch_webhook_status{instance="a", webhook="w", failure_policy="Fail", status="degraded"}
        values: 1x10
      - series: admitwatch_webhook_status{instance="b", webhook="w", failure_policy="Fail", status="failing"}
        values: 0x6 1x3
    alert_rule_test:
      - eval_time: 6m
        alertname: AdmitwatchWebhookDegraded
        exp_alerts:
          - exp_labels: { severity: warning, webhook: w, failure_policy: Fail, status: degraded }
            exp_annotations:
              summary: Some calls to w fail.
              runbook_url: docs/metrics.md#admitwatchwebhookdegraded
      - { eval_time: 9m, alertname: AdmitwatchWebhookDegraded }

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
    alert_rule_test:
      - eval_time: 14m
        alertname: AdmitwatchLatencyNearTimeout
        exp_alerts:
          - exp_labels: { severity: warning, webhook: slow, code: latency-near-timeout }
            exp_annotations:
              summary: slow takes 80% of its timeout, or more, to answer.
              runbook_url: docs/metrics.md#admitwatchlatencyneartimeout
      - eval_time: 16m
        alertname: AdmitwatchCertificateExpiring
        exp_alerts:
          - exp_labels: { severity: warning, webhook: old, code: cert-expiring }
            exp_annotations:
              summary: The certificate of old, or its CA, expires soon.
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
              runbook_url: docs/metrics.md#admitwatchabsent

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
              runbook_url: docs/metrics.md#admitwatchproxybreakeruntried
      - { eval_time: 17m, alertname: AdmitwatchProxyBreakerUntried }
      - eval_time: 17m
        alertname: AdmitwatchProxyBreakerOpen
        exp_alerts:
          - exp_labels: { severity: critical, path: /admit }
            exp_annotations:
              summary: The webhook at /admit did not answer its latest calls, so its sidecar's breaker is open.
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
              runbook_url: docs/metrics.md#admitwatchproxycertificateexpiring
