//! The series for each webhook.

use std::{collections::BTreeSet, fmt, sync::Arc};

use jiff::Timestamp;
use prometheus_client::{
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet},
    metrics::MetricType,
};

use super::encoding::backend_labels;
use crate::model::{History, Status, WebhookReport};

pub fn encode(encoder: &mut DescriptorEncoder, webhooks: &[Arc<WebhookReport>]) -> fmt::Result {
    for family in FAMILIES {
        let mut series = encoder.encode_descriptor(family.name, family.help, None, family.kind)?;
        for webhook in webhooks {
            (family.encode)(&mut series, webhook)?;
        }
    }
    Ok(())
}

/// A metric with series for each webhook.
struct Family {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    encode: fn(&mut MetricEncoder, &WebhookReport) -> fmt::Result,
}

const FAMILIES: [Family; 9] = [
    Family {
        name: "webhook_info",
        help: "1, with the Service or URL host that serves the webhook.",
        kind: MetricType::Gauge,
        encode: |series, webhook| {
            let backend = backend_labels(&webhook.webhook.backend());
            series.encode_family(&(identity(webhook), backend))?.encode_gauge(&1_i64)
        },
    },
    Family {
        name: "webhook_status",
        help: "1 for the webhook's current status, 0 for the others.",
        kind: MetricType::Gauge,
        encode: status,
    },
    Family {
        name: "webhook_finding",
        help: "1 while the webhook has a finding of this code.",
        kind: MetricType::Gauge,
        encode: findings,
    },
    Family {
        name: "webhook_timeout_seconds",
        help: "How long the API server waits for the webhook.",
        kind: MetricType::Gauge,
        encode: |series, webhook| sample(series, webhook, [], webhook.timeout_seconds),
    },
    Family {
        name: "webhook_backends",
        help: "How many of the webhook's backends have this status.",
        kind: MetricType::Gauge,
        encode: backends,
    },
    Family {
        name: "probe_duration_seconds",
        help: "Time to connect, shake hands and answer, for each backend probed.",
        kind: MetricType::Histogram,
        encode: durations,
    },
    Family {
        name: "certificate_expiry_timestamp_seconds",
        help: "When the first serving certificate, or the CA, runs out.",
        kind: MetricType::Gauge,
        encode: certificates,
    },
    Family {
        name: "webhook_real_calls_per_second",
        help: "The API server's own recent calls to the webhook, by its counters.",
        kind: MetricType::Gauge,
        encode: real_call_rates,
    },
    Family {
        name: "webhook_real_call_mean_seconds",
        help: "How long those calls took on average.",
        kind: MetricType::Gauge,
        encode: real_call_latency,
    },
];

fn identity(WebhookReport { id, .. }: &WebhookReport) -> [(&str, &str); 3] {
    [("kind", id.kind.as_str()), ("configuration", &id.configuration), ("webhook", &id.name)]
}

fn sample<const N: usize>(
    series: &mut MetricEncoder,
    webhook: &WebhookReport,
    labels: [(&str, &str); N],
    value: i64,
) -> fmt::Result {
    series.encode_family(&(identity(webhook), labels))?.encode_gauge(&value)
}

fn status(series: &mut MetricEncoder, webhook: &WebhookReport) -> fmt::Result {
    let policy = ("failure_policy", webhook.failure_policy.as_str());
    Status::ALL.into_iter().try_for_each(|status| {
        let current = i64::from(status == webhook.status);
        sample(series, webhook, [("status", status.as_str()), policy], current)
    })
}

fn findings(series: &mut MetricEncoder, webhook: &WebhookReport) -> fmt::Result {
    // Several backends can have the same finding, and Prometheus does not allow duplicate series.
    let distinct: BTreeSet<_> =
        webhook.findings.iter().map(|finding| (finding.code, finding.severity)).collect();
    distinct.into_iter().try_for_each(|(code, severity)| {
        sample(series, webhook, [("code", code.as_str()), ("severity", severity.as_str())], 1)
    })
}

fn backends(series: &mut MetricEncoder, webhook: &WebhookReport) -> fmt::Result {
    Status::ALL.into_iter().try_for_each(|status| {
        let count = webhook.backends.iter().map(|backend| i64::from(backend.status == status));
        sample(series, webhook, [("status", status.as_str())], count.sum())
    })
}

fn durations(series: &mut MetricEncoder, webhook: &WebhookReport) -> fmt::Result {
    let History { buckets: counts, total_seconds, .. } = webhook.history;
    let buckets: Vec<_> = History::BUCKETS.into_iter().chain([f64::INFINITY]).zip(counts).collect();
    series.encode_family(&identity(webhook))?.encode_histogram::<NoLabelSet>(
        total_seconds,
        counts.iter().sum(),
        &buckets,
        None,
    )
}

fn certificates(series: &mut MetricEncoder, webhook: &WebhookReport) -> fmt::Result {
    let mut expiry = |certificate, end: Option<Timestamp>| {
        end.map_or(Ok(()), |end| {
            sample(series, webhook, [("certificate", certificate)], end.as_second())
        })
    };
    expiry("serving", webhook.serving_expires_at())?;
    expiry("ca", webhook.ca_expires_at)
}

/// These are rates and not counters, because the report holds only the calls of the last minute.
fn real_call_rates(series: &mut MetricEncoder, webhook: &WebhookReport) -> fmt::Result {
    let Some(real) = &webhook.real_calls else { return Ok(()) };
    let outcomes = [
        ("answered", real.calls.saturating_sub(real.failures)),
        ("failed", real.failures.saturating_sub(real.failed_open)),
        ("failed_open", real.failed_open),
    ];
    outcomes.into_iter().try_for_each(|(outcome, calls)| {
        let rate = calls as f64 / real.over_seconds.max(1) as f64;
        series.encode_family(&(identity(webhook), [("outcome", outcome)]))?.encode_gauge(&rate)
    })
}

fn real_call_latency(series: &mut MetricEncoder, webhook: &WebhookReport) -> fmt::Result {
    let Some(mean) = webhook.real_calls.as_ref().and_then(|real| real.mean_seconds) else {
        return Ok(());
    };
    series.encode_family(&identity(webhook))?.encode_gauge(&mean.as_secs_f64())
}
