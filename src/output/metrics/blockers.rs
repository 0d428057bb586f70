//! The series for aggregated APIs, admission policies and the workloads that get no pods.

use std::{collections::BTreeSet, fmt};

use prometheus_client::encoding::DescriptorEncoder;

use super::encoding::{backend_labels, gauge, label_value};
use crate::model::{Finding, Report, Status};

/// An outage can block every workload of a cluster. `admitwatch_blocked_workloads` counts them all.
const MAX_WORKLOAD_SERIES: usize = 500;

pub fn encode(encoder: &mut DescriptorEncoder, report: &Report) -> fmt::Result {
    let mut series = gauge(
        encoder,
        "api_service_status",
        "1 for the aggregated API's current status, 0 for the others.",
    )?;
    for entry in &report.api_services {
        for status in Status::ALL {
            let labels = [("api_service", entry.id.name.as_str()), ("status", status.as_str())];
            series.encode_family(&labels)?.encode_gauge(&i64::from(status == entry.status))?;
        }
    }
    let mut series = gauge(
        encoder,
        "api_service_finding",
        "1 while the aggregated API has a finding of this code.",
    )?;
    for entry in &report.api_services {
        let identity =
            ([("api_service", entry.id.name.as_str())], backend_labels(&entry.webhook.backend()));
        for finding in distinct(&entry.findings) {
            series.encode_family(&(identity.clone(), finding))?.encode_gauge(&1_i64)?;
        }
    }

    let mut series = gauge(
        encoder,
        "policy_status",
        "1 for the current status of an admission policy's binding, 0 for the others.",
    )?;
    for entry in &report.policies {
        let identity = [
            ("kind", entry.kind.as_str()),
            ("policy", &label_value(&entry.policy)),
            ("binding", &entry.name),
            ("failure_policy", entry.failure_policy.as_str()),
        ];
        for status in Status::ALL {
            series
                .encode_family(&(identity, [("status", status.as_str())]))?
                .encode_gauge(&i64::from(status == entry.status))?;
        }
    }

    gauge(
        encoder,
        "blocked_workloads",
        "How many workloads lack pods because admission refuses them.",
    )?
    .encode_gauge(&(report.blocked.len() as i64))?;
    let mut series =
        gauge(encoder, "blocked_workload", "1 while admission refuses this workload's pods.")?;
    let workloads = report.blocked.iter().take(MAX_WORKLOAD_SERIES).map(|entry| {
        [
            ("workload_kind", label_value(&entry.kind)),
            ("workload_namespace", entry.namespace.clone()),
            ("workload", label_value(&entry.name)),
            ("webhook", label_value(entry.webhook.as_deref().unwrap_or_default())),
            ("policy", label_value(entry.policy.as_deref().unwrap_or_default())),
            ("code", entry.finding.code.as_str().into()),
        ]
    });
    // Two owners in different API groups can have the same kind and name.
    BTreeSet::from_iter(workloads)
        .iter()
        .try_for_each(|labels| series.encode_family(labels)?.encode_gauge(&1_i64))
}

fn distinct(findings: &[Finding]) -> BTreeSet<[(&'static str, &'static str); 2]> {
    findings
        .iter()
        .map(|finding| [("code", finding.code.as_str()), ("severity", finding.severity.as_str())])
        .collect()
}
