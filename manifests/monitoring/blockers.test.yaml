# The alerts about admission policies, aggregated APIs and workloads that get no pods.
rule_files: [alerts.yaml]
tests:
  - name: a broken policy alerts once, and its workloads do not alert again
    interval: 1m
    input_series:
      - series: admitwatch_policy_status{instance="a", kind="validating", policy="limits", binding="shop", failure_policy="Fail", status="failing"}
        values: 1x30
      - series: admitwatch_policy_status{instance="b", kind="validating", policy="limits", binding="bank", failure_policy="Fail", status="degraded"}
        values: 1x30
      - series: admitwatch_policy_status{instance="a", kind="mutating", policy="labels", binding="all", failure_policy="Ignore", status="failing"}
        values: 1x30
      - series: admitwatch_policy_status{instance="a", kind="validating", policy="fine", binding="fine", failure_policy="Fail", status="failing"}
        values: 0x30
      - series: admitwatch_blocked_workload{instance="a", workload_kind="Job", workload_namespace="shop", workload="import", policy="limits", code="policy-broken"}
        values: 1x30
    alert_rule_test:
      - eval_time: 3m
        alertname: AdmitwatchPolicyBroken
        exp_alerts:
          - exp_labels: { severity: critical, code: policy-broken, kind: validating, policy: limits, failure_policy: Fail }
            exp_annotations:
              summary: Admission policy limits cannot be evaluated, so it refuses writes.
              description: "For the cause and the fix, run this against the cluster: admitwatch check"
              runbook_url: docs/metrics.md#admitwatchpolicybroken
          - exp_labels: { severity: warning, code: policy-broken, kind: mutating, policy: labels, failure_policy: Ignore }
            exp_annotations:
              summary: Admission policy labels cannot be evaluated, so writes pass unchecked.
              description: "For the cause and the fix, run this against the cluster: admitwatch check"
              runbook_url: docs/metrics.md#admitwatchpolicybroken
      - eval_time: 25m
        alertname: AdmitwatchWorkloadsBlocked
        exp_alerts: []

  - name: an aggregated API alerts once it has been down for a while, and not by a stale report
    interval: 1m
    input_series:
      - series: admitwatch_api_service_status{instance="a", api_service="v1beta1.metrics.k8s.io", status="failing"}
        values: 1x10
      - series: admitwatch_api_service_status{instance="a", api_service="v1.blip.example.com", status="failing"}
        values: 0x3 1x2 0x5
      - series: admitwatch_api_service_status{instance="b", api_service="v1.old.example.com", status="failing"}
        values: 1x10
      - series: admitwatch_report_stale{instance="b"}
        values: 1x10
    alert_rule_test:
      - eval_time: 6m
        alertname: AdmitwatchAggregatedApiDown
        exp_alerts:
          - exp_labels: { severity: warning, api_service: v1beta1.metrics.k8s.io }
            exp_annotations:
              summary: The aggregated API v1beta1.metrics.k8s.io is down, which holds up deleted namespaces and breaks discovery.
              description: "For the cause and the fix, run this against the cluster: admitwatch check"
              runbook_url: docs/metrics.md#admitwatchaggregatedapidown

  - name: blocked workloads alert once for each refuser that is not broken
    interval: 1m
    input_series:
      - series: admitwatch_blocked_workload{instance="a", workload_kind="Deployment", workload_namespace="shop", workload="web", webhook="team", code="denied"}
        values: 1x30
      - series: admitwatch_blocked_workload{instance="b", workload_kind="Deployment", workload_namespace="shop", workload="web", webhook="team", code="denied"}
        values: 1x30
      - series: admitwatch_blocked_workload{instance="a", workload_kind="Job", workload_namespace="shop", workload="import", webhook="team", code="denied"}
        values: 1x30
      - series: admitwatch_blocked_workload{instance="a", workload_kind="Job", workload_namespace="full", workload="import", code="denied"}
        values: 1x30
      - series: admitwatch_blocked_workload{instance="a", workload_kind="Job", workload_namespace="mesh", workload="import", webhook="down", code="no-endpoints"}
        values: 1x30
      - series: admitwatch_webhook_status{instance="a", webhook="down", failure_policy="Fail", status="failing"}
        values: 1x30
    alert_rule_test:
      - eval_time: 19m
        alertname: AdmitwatchWorkloadsBlocked
        exp_alerts: []
      - eval_time: 21m
        alertname: AdmitwatchWorkloadsBlocked
        exp_alerts:
          - exp_labels: { severity: warning, webhook: team }
            exp_annotations:
              summary: Webhook team refuses the pods of 2 workloads.
              description: "To list them with their causes, run this against the cluster: admitwatch check"
              runbook_url: docs/metrics.md#admitwatchworkloadsblocked
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The API server refuses the pods of 1 workload.
              description: "To list them with their causes, run this against the cluster: admitwatch check"
              runbook_url: docs/metrics.md#admitwatchworkloadsblocked
