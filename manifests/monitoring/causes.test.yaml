# promtool test rules manifests/monitoring/*.test.yaml
#
# The query over ALERTS gives each alert that has fired so far, and for how many seconds. An alert
# that resolved in between, or whose labels changed, would give a lower number or a second series.
rule_files: [alerts.yaml]
evaluation_interval: 10s
tests:
  - name: two replicas page once, through a change of code, until the Service is fixed
    interval: 1m
    input_series:
      - series: >-
          admitwatch_cause_rank{instance="a", backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: _ 1x2 stale
      - series: >-
          admitwatch_cause_rank{instance="b", backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: _ 1x3 stale
      - series: >-
          admitwatch_cause_rank{instance="a", backend_namespace="policy", backend_service="hook", code="cert-expired",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: _x4 1x3 stale
      - series: >-
          admitwatch_cause_rank{instance="b", backend_namespace="policy", backend_service="hook", code="cert-expired",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: _x5 1x2 stale
      - { series: 'admitwatch_report_stale{instance="a"}', values: 0x15 }
      - { series: 'admitwatch_report_stale{instance="b"}', values: 0x15 }
    alert_rule_test:
      - { eval_time: 1m50s, alertname: AdmitwatchWebhookDown }
      - eval_time: 2m
        alertname: AdmitwatchWebhookDown
        exp_alerts:
          - exp_labels: { severity: critical, backend_namespace: policy, backend_service: hook, failure_policy: Fail, status: failing }
            exp_annotations:
              summary: policy/hook is down (no-endpoints) and blocks pods.
              description: "For the fix, and a bypass if writes cannot wait, run this against the cluster: admitwatch check policy"
              runbook_url: docs/metrics.md#admitwatchwebhookdown
      - eval_time: 6m
        alertname: AdmitwatchWebhookDown
        exp_alerts:
          - exp_labels: { severity: critical, backend_namespace: policy, backend_service: hook, failure_policy: Fail, status: failing }
            exp_annotations:
              summary: policy/hook is down (cert-expired) and blocks pods.
              description: "For the fix, and a bypass if writes cannot wait, run this against the cluster: admitwatch check policy"
              runbook_url: docs/metrics.md#admitwatchwebhookdown
      - { eval_time: 11m, alertname: AdmitwatchWebhookDown }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing", alertname=~"AdmitwatchWebhook.*"}[1h]) * 10
        eval_time: 15m
        exp_samples:
          - labels: >-
              {alertname="AdmitwatchWebhookDown", alertstate="firing", severity="critical",
              backend_namespace="policy", backend_service="hook", failure_policy="Fail", status="failing"}
            value: 510

  - name: a Service with several causes pages once, for the first in rank
    interval: 1m
    input_series:
      - series: >-
          admitwatch_cause_rank{backend_namespace="policy", backend_service="hook", code="cert-untrusted",
          failure_policy="Fail", status="failing", effect="blocks secrets", command="admitwatch check policy"}
        values: 2x10
      - series: >-
          admitwatch_cause_rank{backend_namespace="policy", backend_service="hook", code="path-not-found",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: 1x10
      - series: >-
          admitwatch_cause_rank{backend_namespace="policy", backend_service="hook", code="http-error",
          failure_policy="Ignore", status="failing", effect="fails open for pods", command="admitwatch check policy"}
        values: 3x10
      - series: >-
          admitwatch_cause_rank{backend_namespace="policy", backend_service="hook", code="response-timeout",
          failure_policy="Fail", status="degraded", effect="at times blocks pods", command="admitwatch check policy"}
        values: 4x10
    alert_rule_test:
      - eval_time: 10m
        alertname: AdmitwatchWebhookDown
        exp_alerts:
          - exp_labels: { severity: critical, backend_namespace: policy, backend_service: hook, failure_policy: Fail, status: failing }
            exp_annotations:
              summary: policy/hook is down (path-not-found) and blocks pods.
              description: "For the fix, and a bypass if writes cannot wait, run this against the cluster: admitwatch check policy"
              runbook_url: docs/metrics.md#admitwatchwebhookdown
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing", alertname=~"AdmitwatchWebhook.*"}[1h]) * 10
        eval_time: 10m
        exp_samples:
          - labels: >-
              {alertname="AdmitwatchWebhookDown", alertstate="firing", severity="critical",
              backend_namespace="policy", backend_service="hook", failure_policy="Fail", status="failing"}
            value: 550

  - name: one outage of 50 s does not page, and one of 4 minutes does not warn
    interval: 10s
    input_series:
      - series: >-
          admitwatch_cause_rank{backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: _ 1x4 stale
      - series: >-
          admitwatch_cause_rank{backend_namespace="mesh", backend_service="hook", code="no-endpoints",
          failure_policy="Ignore", status="failing", effect="fails open for pods", command="admitwatch check mesh"}
        values: _ 1x23 stale
      - series: >-
          admitwatch_cause_rank{backend_namespace="certs", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="degraded", effect="at times blocks pods", command="admitwatch check certs"}
        values: _ 1x23 stale
      - { series: 'admitwatch_report_stale', values: 0x90 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing", alertname=~"AdmitwatchWebhook.*"}[1h]) * 10
        eval_time: 15m
        exp_samples: []

  - name: a crash loop of 50 s down and 20 s up alerts, and does not resolve in between
    interval: 10s
    input_series:
      - series: >-
          admitwatch_cause_rank{backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: &crash-loop >-
          1x4 stale _ 1x4 stale _ 1x4 stale _ 1x4 stale _ 1x4 stale _ 1x4 stale _ 1x4 stale _
          1x4 stale _ 1x4 stale _ 1x4 stale _ 1x4 stale _ 1x4 stale _ 1x4 stale _ 1x4 stale _
      - series: >-
          admitwatch_cause_rank{backend_namespace="mesh", backend_service="hook", code="no-endpoints",
          failure_policy="Ignore", status="failing", effect="fails open for pods", command="admitwatch check mesh"}
        values: *crash-loop
      - { series: 'admitwatch_report_stale', values: 0x120 }
    alert_rule_test:
      - eval_time: 2m10s
        alertname: AdmitwatchWebhookDown
        exp_alerts:
          - exp_labels: { severity: critical, backend_namespace: policy, backend_service: hook, failure_policy: Fail, status: failing }
            exp_annotations:
              summary: policy/hook is down (no-endpoints) and blocks pods.
              description: "For the fix, and a bypass if writes cannot wait, run this against the cluster: admitwatch check policy"
              runbook_url: docs/metrics.md#admitwatchwebhookdown
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing", alertname=~"AdmitwatchWebhook.*"}[1h]) * 10
        eval_time: 16m
        exp_samples:
          - labels: >-
              {alertname="AdmitwatchWebhookDown", alertstate="firing", severity="critical",
              backend_namespace="policy", backend_service="hook", failure_policy="Fail", status="failing"}
            value: 840
          - labels: >-
              {alertname="AdmitwatchWebhookFailingOpen", alertstate="firing", severity="warning",
              backend_namespace="mesh", backend_service="hook", failure_policy="Ignore", status="failing"}
            value: 250

  - name: the same crash loop pages if it is scraped every 30 s
    interval: 30s
    input_series:
      - series: >-
          admitwatch_cause_rank{backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: stale 1 1 1 1 stale 1 stale 1 1 1 1 stale 1 stale 1 1 1 1 stale 1
      - { series: 'admitwatch_report_stale', values: 0x20 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing", alertname=~"AdmitwatchWebhook.*"}[1h]) * 10
        eval_time: 10m
        exp_samples:
          - labels: >-
              {alertname="AdmitwatchWebhookDown", alertstate="firing", severity="critical",
              backend_namespace="policy", backend_service="hook", failure_policy="Fail", status="failing"}
            value: 520

  - name: the same crash loop pages if it is scraped every minute
    interval: 1m
    input_series:
      - series: >-
          admitwatch_cause_rank{backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: 1 stale stale 1 1 1 1 1 stale stale 1 1 1 1 1
      - { series: 'admitwatch_report_stale', values: 0x14 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing", alertname=~"AdmitwatchWebhook.*"}[1h]) * 10
        eval_time: 14m
        exp_samples:
          - labels: >-
              {alertname="AdmitwatchWebhookDown", alertstate="firing", severity="critical",
              backend_namespace="policy", backend_service="hook", failure_policy="Fail", status="failing"}
            value: 610

  - name: a Service that fails open warns, and does not page
    interval: 1m
    input_series:
      - series: >-
          admitwatch_cause_rank{backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Ignore", status="failing", effect="fails open for pods", command="admitwatch check policy"}
        values: 1x10
    alert_rule_test:
      - { eval_time: 6m, alertname: AdmitwatchWebhookDown }
      - eval_time: 6m
        alertname: AdmitwatchWebhookFailingOpen
        exp_alerts:
          - exp_labels: { severity: warning, backend_namespace: policy, backend_service: hook, failure_policy: Ignore, status: failing }
            exp_annotations:
              summary: policy/hook is down (no-endpoints) and fails open for pods, so writes pass unchecked.
              description: "Once it works again, admitwatch missed lists what got in unchecked. For the fix, run this against the cluster: admitwatch check policy"
              runbook_url: docs/metrics.md#admitwatchwebhookfailingopen

  - name: a fail-open mutator whose patch fails every write pages, and is not said to let writes pass
    interval: 1m
    input_series:
      - series: >-
          admitwatch_cause_rank{backend_namespace="policy", backend_service="hook", code="response-invalid",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: 1x10
      - { series: 'admitwatch_webhook_status{configuration="policy", failure_policy="Ignore", status="failing"}', values: 1x10 }
    alert_rule_test:
      - eval_time: 10m
        alertname: AdmitwatchWebhookDown
        exp_alerts:
          - exp_labels: { severity: critical, backend_namespace: policy, backend_service: hook, failure_policy: Fail, status: failing }
            exp_annotations:
              summary: policy/hook is down (response-invalid) and blocks pods.
              description: "For the fix, and a bypass if writes cannot wait, run this against the cluster: admitwatch check policy"
              runbook_url: docs/metrics.md#admitwatchwebhookdown
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing", alertname=~"AdmitwatchWebhook.*"}[1h]) * 10
        eval_time: 10m
        exp_samples:
          - labels: >-
              {alertname="AdmitwatchWebhookDown", alertstate="firing", severity="critical",
              backend_namespace="policy", backend_service="hook", failure_policy="Fail", status="failing"}
            value: 550

  - name: degraded warns, until the other replica pages for the same Service
    interval: 1m
    input_series:
      - series: >-
          admitwatch_cause_rank{instance="a", backend_namespace="policy", backend_service="hook", code="cert-expired",
          failure_policy="Fail", status="degraded", effect="at times blocks pods", command="admitwatch check policy"}
        values: 1x10
      - series: >-
          admitwatch_cause_rank{instance="b", backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: _x7 1x3
    alert_rule_test:
      - eval_time: 6m
        alertname: AdmitwatchWebhookDegraded
        exp_alerts:
          - exp_labels: { severity: warning, backend_namespace: policy, backend_service: hook, failure_policy: Fail, status: degraded }
            exp_annotations:
              summary: Some calls to policy/hook fail (cert-expired), so it at times blocks pods.
              description: "For the fix, run this against the cluster: admitwatch check policy"
              runbook_url: docs/metrics.md#admitwatchwebhookdegraded
      - { eval_time: 8m, alertname: AdmitwatchWebhookDegraded }

  - name: a page outlasts the loss of admitwatch, and ends once it sees the Service work
    interval: 1m
    input_series:
      - series: >-
          admitwatch_cause_rank{instance="a", backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: 1x3 stale
      - { series: 'admitwatch_report_stale{instance="a"}', values: 0x3 stale }
      - { series: 'admitwatch_report_stale{instance="new"}', values: _x30 1 1 0x8 }
    alert_rule_test:
      - eval_time: 31m
        alertname: AdmitwatchWebhookDown
        exp_alerts:
          - exp_labels: { severity: critical, backend_namespace: policy, backend_service: hook, failure_policy: Fail, status: failing }
            exp_annotations:
              summary: policy/hook is down (no-endpoints) and blocks pods.
              description: "admitwatch has no fresh report, so this is the last that it saw. For the fix, and a bypass if writes cannot wait, run this against the cluster: admitwatch check policy"
              runbook_url: docs/metrics.md#admitwatchwebhookdown
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing", alertname=~"AdmitwatchWebhook.*"}[1h]) * 10
        eval_time: 40m
        exp_samples:
          - labels: >-
              {alertname="AdmitwatchWebhookDown", alertstate="firing", severity="critical",
              backend_namespace="policy", backend_service="hook", failure_policy="Fail", status="failing"}
            value: 2010

  - name: a page outlasts the loss of the API server, in that cluster alone
    interval: 1m
    input_series:
      - series: >-
          admitwatch_cause_rank{cluster="east", backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: 1x20
      - { series: 'admitwatch_report_stale{cluster="east"}', values: 0x3 1x16 }
      - series: >-
          admitwatch_cause_rank{cluster="west", backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: 1x3 stale
      - { series: 'admitwatch_report_stale{cluster="west"}', values: 0x20 }
    alert_rule_test:
      - eval_time: 20m
        alertname: AdmitwatchWebhookDown
        exp_alerts:
          - exp_labels: { severity: critical, cluster: east, backend_namespace: policy, backend_service: hook, failure_policy: Fail, status: failing }
            exp_annotations:
              summary: policy/hook is down (no-endpoints) and blocks pods.
              description: "admitwatch has no fresh report, so this is the last that it saw. For the fix, and a bypass if writes cannot wait, run this against east: admitwatch check policy"
              runbook_url: docs/metrics.md#admitwatchwebhookdown

  - name: a fresh replica overrules a stale one, and losing both brings back no cause that has ended
    interval: 1m
    input_series:
      - series: >-
          admitwatch_cause_rank{instance="a", backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: 1x20
      - { series: 'admitwatch_report_stale{instance="a"}', values: 0x2 1x17 }
      - series: >-
          admitwatch_cause_rank{instance="b", backend_namespace="policy", backend_service="hook", code="no-endpoints",
          failure_policy="Fail", status="failing", effect="blocks pods", command="admitwatch check policy"}
        values: 1x3 stale
      - { series: 'admitwatch_report_stale{instance="b"}', values: 0x4 stale }
    alert_rule_test:
      - { eval_time: 7m, alertname: AdmitwatchWebhookDown }
      - { eval_time: 20m, alertname: AdmitwatchWebhookDown }

  - name: a cause pages without its details, and a URL has no namespace
    interval: 1m
    input_series:
      - { series: 'admitwatch_cause{backend_service="hooks.example.com", code="dns-failed", failure_policy="Fail"}', values: 1x5 }
    alert_rule_test:
      - eval_time: 2m
        alertname: AdmitwatchWebhookDown
        exp_alerts:
          - exp_labels: { severity: critical, backend_service: hooks.example.com, failure_policy: Fail, status: failing }
            exp_annotations:
              summary: hooks.example.com is down (dns-failed) and blocks writes.
              description: "For the fix, and a bypass if writes cannot wait, run this against the cluster: admitwatch check"
              runbook_url: docs/metrics.md#admitwatchwebhookdown

  - name: an older admitwatch, which has no causes, pages once for each configuration
    interval: 1m
    input_series:
      - { series: 'admitwatch_webhook_status{configuration="policy", webhook="a", failure_policy="Fail", status="failing"}', values: 1x5 }
      - { series: 'admitwatch_webhook_status{configuration="policy", webhook="b", failure_policy="Fail", status="failing"}', values: 1x5 }
    alert_rule_test:
      - eval_time: 2m
        alertname: AdmitwatchWebhookDown
        exp_alerts:
          - exp_labels: { severity: critical, backend_service: policy, failure_policy: Fail, status: failing }
            exp_annotations:
              summary: policy is down and blocks writes.
              description: "For the fix, and a bypass if writes cannot wait, run this against the cluster: admitwatch check"
              runbook_url: docs/metrics.md#admitwatchwebhookdown

  - name: a bypass warns once with its age, through the loss of admitwatch, until it is undone
    interval: 1m
    input_series:
      - series: admitwatch_bypass_start_timestamp_seconds{instance="a", backend_namespace="policy", backend_service="hook", command="admitwatch check policy"}
        values: _ 30x5 stale
      - series: admitwatch_bypass_start_timestamp_seconds{instance="b", backend_namespace="policy", backend_service="hook", command="admitwatch check policy"}
        values: _ 30x5 stale
      - series: admitwatch_bypass_start_timestamp_seconds{instance="a", backend_namespace="mesh", backend_service="hook", command="admitwatch check mesh"}
        values: _ 0x2 stale
      - { series: 'admitwatch_report_stale{instance="a"}', values: 0x6 stale _x12 0x2 }
      - { series: 'admitwatch_report_stale{instance="b"}', values: 0x6 stale }
    alert_rule_test:
      - { eval_time: 50s, alertname: AdmitwatchBypassActive }
      - eval_time: 2m
        alertname: AdmitwatchBypassActive
        exp_alerts:
          - exp_labels: { severity: warning, backend_namespace: policy, backend_service: hook, code: bypass-active }
            exp_annotations:
              summary: policy/hook has been bypassed for 1m 30s (bypass-active), so writes can pass without its webhooks.
              description: "Undo the bypass once the webhooks work; admitwatch missed then lists what got in unchecked. For the exact undo, run this against the cluster: admitwatch check policy"
              runbook_url: docs/metrics.md#admitwatchbypassactive
          - exp_labels: { severity: warning, backend_namespace: mesh, backend_service: hook, code: bypass-active }
            exp_annotations:
              summary: mesh/hook has been bypassed for an unknown time (bypass-active), so writes can pass without its webhooks.
              description: "Undo the bypass once the webhooks work; admitwatch missed then lists what got in unchecked. For the exact undo, run this against the cluster: admitwatch check mesh"
              runbook_url: docs/metrics.md#admitwatchbypassactive
      - eval_time: 19m
        alertname: AdmitwatchBypassActive
        exp_alerts:
          - exp_labels: { severity: warning, backend_namespace: policy, backend_service: hook, code: bypass-active }
            exp_annotations:
              summary: policy/hook has been bypassed for 18m 30s (bypass-active), so writes can pass without its webhooks.
              description: "admitwatch has no fresh report, so this is the last that it saw. Undo the bypass once the webhooks work; admitwatch missed then lists what got in unchecked. For the exact undo, run this against the cluster: admitwatch check policy"
              runbook_url: docs/metrics.md#admitwatchbypassactive
      - { eval_time: 20m, alertname: AdmitwatchBypassActive }

  - name: a recorded series that is left from before a restart of Prometheus does not stop the page
    interval: 1m
    input_series:
      - series: >-
          backend:admitwatch_recent_cause_rank:min{backend_namespace="policy", backend_service="hook",
          code="no-endpoints", failure_policy="Fail", status="failing"}
        values: "2"
      - series: admitwatch_cause{backend_namespace="policy", backend_service="hook", code="http-error", failure_policy="Fail"}
        values: 1x5
    promql_expr_test:
      - expr: count(ALERTS{alertname="AdmitwatchWebhookDown", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{ labels: "{}", value: 1 }]

  - name: adding the cluster label to a scrape loses no cluster
    interval: 1m
    input_series:
      - { series: admitwatch_report_stale, values: 0x5 stale }
      - series: admitwatch_cause{backend_namespace="policy", backend_service="hook", code="http-error", failure_policy="Fail"}
        values: 1x5 stale
      - { series: 'admitwatch_report_stale{cluster="prod"}', values: _x6 0x20 }
      - { series: 'admitwatch_gate_open{cluster="prod"}', values: _x6 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 20m }

  - name: the outage of a neighbour neither resolves nor holds back the page for an open breaker
    interval: 1m
    input_series:
      - { series: 'admitwatch_proxy_breaker_open{namespace="a", path="/admit"}', values: 1x10 }
      - series: admitwatch_cause{backend_namespace="a", backend_service="other", code="http-error", failure_policy="Fail"}
        values: _x5 1x5
      - { series: 'admitwatch_proxy_breaker_open{namespace="b", path="/admit"}', values: 1x10 }
      - series: admitwatch_cause{backend_namespace="b", backend_service="other", code="no-endpoints", failure_policy="Fail"}
        values: 1x10
    promql_expr_test:
      - expr: count(ALERTS{alertname="AdmitwatchProxyBreakerOpen", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{ labels: "{}", value: 2 }]
