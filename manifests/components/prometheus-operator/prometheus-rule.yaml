# spec is made from manifests/monitoring/alerts.yaml: UPDATE_DOCS=1 scripts/test --test it the_operators_rule
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: admitwatch
  namespace: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
spec:
  # A broken Service raises one alert, however many webhooks it serves and however many replicas of
  # admitwatch see it. Every rule keeps the `cluster` label, for setups with several clusters.
  #
  # An alert whose labels change is a new alert, and pages again. So an alert removes the labels that
  # can change during an outage, by setting them to "". Its annotations can still read them. Each such
  # alert picks one series for a Service, because a rule fails as a whole if two end up with the same labels.
  # After a restart of Prometheus, a recorded series with an old code is still there for 5 minutes.
  #
  # The rules depend on each other, so they must stay in one group and in this order.
  groups:
    - name: admitwatch
      rules:
        # A stale replica's results are out of date, so every rule leaves them out.
        - record: webhook:admitwatch_webhook_status:max
          expr: |
            max by (cluster, kind, configuration, webhook, failure_policy, status) (
              admitwatch_webhook_status == 1
              unless on (cluster, job, instance) admitwatch_report_stale == 1
            )
        - record: webhook:admitwatch_webhook_finding:max
          expr: |
            max by (cluster, backend_namespace, backend_service, kind, configuration, webhook, code) (
              (
                admitwatch_webhook_finding
                  * ignoring (code, severity, backend_namespace, backend_service)
                    group_left (backend_namespace, backend_service) admitwatch_webhook_info
                or ignoring (backend_namespace, backend_service) admitwatch_webhook_finding
              ) == 1
              unless on (cluster, job, instance) admitwatch_report_stale == 1
            )
        # 1 while no replica has a fresh report, for a day at most. Meanwhile the causes and bypasses
        # that were seen last are kept, because nobody has seen them end. Series without a `cluster` label
        # are not missed while others are fresh: that label has then been added to the scrape.
        - record: cluster:admitwatch_contact_lost:bool
          expr: |
            group by (cluster) (min_over_time(admitwatch_report_stale[1d]) == 0)
            unless on (cluster) (admitwatch_report_stale == 0 or group(admitwatch_report_stale == 0))
        # The causes. A cause alerts even if its details in admitwatch_cause_rank are not stored. An
        # older admitwatch has no causes, so there each broken configuration stands in for one.
        - record: cause:admitwatch_cause_rank:min
          expr: |
            min by (cluster, backend_namespace, backend_service, code, failure_policy, status, effect, command) (
              (
                admitwatch_cause_rank
                or ignoring (status, effect, command) label_replace(admitwatch_cause, "status", "failing", "", "")
              )
              unless on (cluster, job, instance) admitwatch_report_stale == 1
            )
            or on (cluster) min by (cluster, backend_service, failure_policy, status) (
              label_replace(
                webhook:admitwatch_webhook_status:max{status=~"failing|degraded"},
                "backend_service", "$1", "configuration", "(.*)"
              )
            )
            or on (cluster) (
              label_replace(min without (contact) (cause:admitwatch_cause_rank:min), "contact", "lost", "", "")
              and on (cluster) cluster:admitwatch_contact_lost:bool
            )
        # This series stays the same when the code changes, so it tells for how long a Service has been broken.
        - record: backend:admitwatch_broken:bool
          expr: |
            group by (cluster, backend_namespace, backend_service, failure_policy, status) (
              cause:admitwatch_cause_rank:min
            )
        # Each Service's first cause. It is kept for 150 s after it ends, which spans the time that a
        # crash-looping pod is up.
        - record: backend:admitwatch_recent_cause_rank:min
          expr: |
            bottomk by (cluster, backend_namespace, backend_service, failure_policy, status) (
              1, cause:admitwatch_cause_rank:min
            )
            or on (cluster, backend_namespace, backend_service, failure_policy, status) (
              backend:admitwatch_recent_cause_rank:min
              and on (cluster, backend_namespace, backend_service, failure_policy, status)
                count_over_time(backend:admitwatch_broken:bool[150s])
            )
        - record: backend:admitwatch_bypass_start_timestamp_seconds:max
          expr: |
            topk by (cluster, backend_namespace, backend_service) (
              1,
              max by (cluster, backend_namespace, backend_service, command) (
                admitwatch_bypass_start_timestamp_seconds
                unless on (cluster, job, instance) admitwatch_report_stale == 1
              )
            )
            or on (cluster) (
              label_replace(max without (contact) (backend:admitwatch_bypass_start_timestamp_seconds:max), "contact", "lost", "", "")
              and on (cluster) cluster:admitwatch_contact_lost:bool
            )
        # It is down now, or has been for over 1 of the last 5 minutes, counted in steps of 10 s.
        - alert: AdmitwatchWebhookDown
          expr: |
            bottomk by (cluster, backend_namespace, backend_service) (
              1,
              backend:admitwatch_recent_cause_rank:min{status="failing", failure_policy="Fail"}
              and on (cluster, backend_namespace, backend_service, failure_policy, status) (
                backend:admitwatch_broken:bool or count_over_time(backend:admitwatch_broken:bool[5m:10s]) > 6
              )
            )
          for: 1m
          labels: { severity: critical, code: "", effect: "", command: "", contact: "" }
          annotations:
            summary: >-
              {{ with $labels.backend_namespace }}{{ . }}/{{ end }}{{ $labels.backend_service }} is down
              {{ with $labels.code }}({{ . }}) {{ end }}and {{ or $labels.effect "blocks writes" }}.
            description: >-
              {{ if $labels.contact }}admitwatch has no fresh report, so this is the last that it saw. {{ end -}}
              For the fix, and a bypass if writes cannot wait, run this against
              {{ or $labels.cluster $externalLabels.cluster "the cluster" }}: {{ or $labels.command "admitwatch check" }}
            runbook_url: docs/metrics.md#admitwatchwebhookdown
        # This and the next hold now, or have for over 5 of the last 15 minutes. Each gives way to a
        # worse alert about the same Service.
        - alert: AdmitwatchWebhookFailingOpen
          expr: |
            bottomk by (cluster, backend_namespace, backend_service) (
              1,
              backend:admitwatch_recent_cause_rank:min{status="failing", failure_policy="Ignore"}
              and on (cluster, backend_namespace, backend_service, failure_policy, status) (
                backend:admitwatch_broken:bool or count_over_time(backend:admitwatch_broken:bool[15m:10s]) > 30
              )
              unless on (cluster, backend_namespace, backend_service)
                ALERTS{alertname="AdmitwatchWebhookDown", alertstate="firing"}
            )
          for: 5m
          labels: { severity: warning, code: "", effect: "", command: "", contact: "" }
          annotations:
            summary: >-
              {{ with $labels.backend_namespace }}{{ . }}/{{ end }}{{ $labels.backend_service }} is down
              {{ with $labels.code }}({{ . }}) {{ end }}and {{ or $labels.effect "fails open" }}, so writes pass unchecked.
            description: >-
              {{ if $labels.contact }}admitwatch has no fresh report, so this is the last that it saw. {{ end -}}
              Once it works again, admitwatch missed lists what got in unchecked.
              For the fix, run this against
              {{ or $labels.cluster $externalLabels.cluster "the cluster" }}: {{ or $labels.command "admitwatch check" }}
            runbook_url: docs/metrics.md#admitwatchwebhookfailingopen
        - alert: AdmitwatchWebhookDegraded
          expr: |
            bottomk by (cluster, backend_namespace, backend_service) (
              1,
              (
                backend:admitwatch_recent_cause_rank:min{status="degraded", failure_policy="Fail"}
                or on (cluster, backend_namespace, backend_service)
                  backend:admitwatch_recent_cause_rank:min{status="degraded"}
              )
              and on (cluster, backend_namespace, backend_service, status) (
                backend:admitwatch_broken:bool or count_over_time(backend:admitwatch_broken:bool[15m:10s]) > 30
              )
              unless on (cluster, backend_namespace, backend_service)
                ALERTS{alertname=~"AdmitwatchWebhookDown|AdmitwatchWebhookFailingOpen", alertstate="firing"}
            )
          for: 5m
          labels: { severity: warning, code: "", effect: "", command: "", contact: "" }
          annotations:
            summary: >-
              Some calls to {{ with $labels.backend_namespace }}{{ . }}/{{ end }}{{ $labels.backend_service }} fail
              {{- with $labels.code }} ({{ . }}){{ end }}{{ with $labels.effect }}, so it {{ . }}{{ end }}.
            description: >-
              {{ if $labels.contact }}admitwatch has no fresh report, so this is the last that it saw. {{ end -}}
              For the fix, run this against
              {{ or $labels.cluster $externalLabels.cluster "the cluster" }}: {{ or $labels.command "admitwatch check" }}
            runbook_url: docs/metrics.md#admitwatchwebhookdegraded
        # The value is the bypass's age in seconds, or -1 if the cluster does not tell when it began.
        - alert: AdmitwatchBypassActive
          expr: |
            topk by (cluster, backend_namespace, backend_service) (
              1,
              clamp_min(floor(time() - (backend:admitwatch_bypass_start_timestamp_seconds:max > 0)), 0)
              or backend:admitwatch_bypass_start_timestamp_seconds:max - 1
            )
          labels: { severity: warning, code: bypass-active, command: "", contact: "" }
          annotations:
            summary: >-
              {{ with $labels.backend_namespace }}{{ . }}/{{ end }}{{ $labels.backend_service }} has been bypassed for
              {{ if lt $value 0.0 }}an unknown time{{ else }}{{ humanizeDuration $value }}{{ end }} (bypass-active),
              so writes can pass without its webhooks.
            description: >-
              {{ if $labels.contact }}admitwatch has no fresh report, so this is the last that it saw. {{ end -}}
              Undo the bypass once the webhooks work; admitwatch missed then lists what got in unchecked.
              For the exact undo, run this against
              {{ or $labels.cluster $externalLabels.cluster "the cluster" }}: {{ or $labels.command "admitwatch check" }}
            runbook_url: docs/metrics.md#admitwatchbypassactive
        # A policy alerts once, however many bindings it has.
        - alert: AdmitwatchPolicyBroken
          expr: |
            group by (cluster, kind, policy, failure_policy) (
              admitwatch_policy_status{status=~"failing|degraded"} == 1
              unless on (cluster, job, instance) admitwatch_report_stale == 1
            )
          for: 2m
          labels:
            severity: '{{ if eq $labels.failure_policy "Fail" }}critical{{ else }}warning{{ end }}'
            code: policy-broken
          annotations:
            summary: >-
              Admission policy {{ $labels.policy }} cannot be evaluated, so
              {{ if eq $labels.failure_policy "Fail" }}it refuses writes{{ else }}writes pass unchecked{{ end }}.
            description: >-
              For the cause and the fix, run this against {{ or $labels.cluster $externalLabels.cluster "the cluster" }}:
              admitwatch check
            runbook_url: docs/metrics.md#admitwatchpolicybroken
        - alert: AdmitwatchAggregatedApiDown
          expr: |
            group by (cluster, api_service) (
              admitwatch_api_service_status{status=~"failing|degraded"} == 1
              unless on (cluster, job, instance) admitwatch_report_stale == 1
            )
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: >-
              The aggregated API {{ $labels.api_service }} is down, which holds up deleted namespaces and breaks discovery.
            description: >-
              For the cause and the fix, run this against {{ or $labels.cluster $externalLabels.cluster "the cluster" }}:
              admitwatch check
            runbook_url: docs/metrics.md#admitwatchaggregatedapidown
        # One alert for each webhook or policy that refuses pods. A broken one has an alert of its own.
        - alert: AdmitwatchWorkloadsBlocked
          expr: |
            count by (cluster, webhook, policy) (
              group by (cluster, workload_kind, workload_namespace, workload, webhook, policy) (
                admitwatch_blocked_workload unless on (cluster, job, instance) admitwatch_report_stale == 1
              )
            )
            unless on (cluster, webhook) webhook:admitwatch_webhook_status:max{status=~"failing|degraded"}
            unless on (cluster, policy) admitwatch_policy_status{status=~"failing|degraded"} == 1
          for: 20m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ with $labels.webhook }}Webhook {{ . }}{{ else }}{{ with $labels.policy }}Policy {{ . }}
              {{- else }}The API server{{ end }}{{ end }} refuses the pods of {{ $value }} workload{{ if gt $value 1.0 }}s{{ end }}.
            description: >-
              To list them with their causes, run this against {{ or $labels.cluster $externalLabels.cluster "the cluster" }}:
              admitwatch check
            runbook_url: docs/metrics.md#admitwatchworkloadsblocked
        - alert: AdmitwatchLatencyNearTimeout
          expr: webhook:admitwatch_webhook_finding:max{code="latency-near-timeout"}
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.webhook }} takes 80% of its timeout, or more, to answer."
            description: Its calls fail if it gets any slower. Look for CPU throttling, and for what its handler waits on.
            runbook_url: docs/metrics.md#admitwatchlatencyneartimeout
        - alert: AdmitwatchCertificateExpiring
          expr: |
            topk by (cluster, backend_namespace, backend_service) (
              1, webhook:admitwatch_webhook_finding:max{code="cert-expiring"}
            )
          for: 15m
          labels: { severity: warning, kind: "", configuration: "", webhook: "" }
          annotations:
            summary: >-
              The certificate of {{ with $labels.backend_namespace }}{{ . }}/{{ end }}
              {{- or $labels.backend_service $labels.webhook }}, or its CA, expires soon.
            description: It should have been renewed by now. Check its issuer, and that the pods reload it.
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
            description: Its outage would raise no alert. Its finding on admitwatch's page says what is missing.
            runbook_url: docs/metrics.md#admitwatchwebhookunknown
        - alert: AdmitwatchStale
          expr: min by (cluster) (admitwatch_report_stale) == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: No replica of admitwatch has a fresh report, so its gate is closed.
            description: A new outage would raise no alert. Check the API server, and then admitwatch's log.
            runbook_url: docs/metrics.md#admitwatchstale
        # The first line names a cluster that was lost in the last day, even while others are still scraped.
        - alert: AdmitwatchAbsent
          expr: |
            (cluster:admitwatch_contact_lost:bool unless on (cluster) admitwatch_gate_open)
            or on () absent(admitwatch_gate_open)
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: No replica of admitwatch can be scraped, so no webhook is being watched.
            description: A new outage would raise no alert. Check admitwatch's pods, and the target's error in Prometheus.
            runbook_url: docs/metrics.md#admitwatchabsent
        # These alerts are for the sidecar. Without a sidecar they have no series and never fire.
        - record: path:admitwatch_proxy_open_breaker_idle_seconds:min
          expr: |
            min by (cluster, namespace, job, path) (
              time() - admitwatch_proxy_last_request_timestamp_seconds and admitwatch_proxy_breaker_open == 1
            )
        # An open breaker answers probes with an HTTP error, so it does not start to page where that
        # raises AdmitwatchWebhookDown. Once it fires, only the breaker's closing resolves it.
        - alert: AdmitwatchProxyBreakerOpen
          expr: |
            max by (cluster, namespace, job, path) (admitwatch_proxy_breaker_open) == 1
            unless path:admitwatch_proxy_open_breaker_idle_seconds:min >= 600
            unless on (cluster, namespace) (
              label_replace(
                backend:admitwatch_recent_cause_rank:min{code="http-error", status="failing", failure_policy="Fail"},
                "namespace", "$1", "backend_namespace", "(.*)"
              )
              unless on (cluster, namespace) ALERTS{alertname="AdmitwatchProxyBreakerOpen", alertstate="firing"}
            )
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: "The webhook at {{ $labels.path }} did not answer its latest calls, so its sidecar's breaker is open."
            description: Its calls fail at once, or pass unchecked where it fails open. The log of the container admitwatch has the cause.
            runbook_url: docs/metrics.md#admitwatchproxybreakeropen
        - alert: AdmitwatchProxyBreakerUntried
          expr: path:admitwatch_proxy_open_breaker_idle_seconds:min >= 600
          labels:
            severity: warning
          annotations:
            summary: "The webhook at {{ $labels.path }} gave no answer when last called, over 10 minutes ago. It may have recovered."
            description: The next call goes through as a trial. To make one, run admitwatch check.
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
            description: The label outcome of admitwatch_proxy_requests_total says how they fail.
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
            description: Find them in the audit log by the annotation that ends in /admitwatch-unchecked, and review them.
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
            description: They fail if the webhook gets any slower. Look for CPU throttling, and for what its handler waits on.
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
            description: If the Secret holds a newer one, the sidecar's log says why it was not loaded.
            runbook_url: docs/metrics.md#admitwatchproxycertificateexpiring
