//! The report as Prometheus metrics. Nothing is kept between scrapes, so series vanish with their webhook.

use std::{collections::BTreeSet, fmt, sync::Arc};

use jiff::Timestamp;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text},
    metrics::MetricType,
    registry::Registry,
};

use crate::model::{Gate, History, Report, Status, WebhookReport};

pub use prometheus_text::CONTENT_TYPE;

/// Renders the response to one scrape. Before the first report, it shows the gate as closed and the
/// report as stale.
pub fn render(report: Option<Arc<Report>>) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("admitwatch");
    registry.register_collector(Box::new(Scrape(report)));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

#[derive(Debug)]
struct Scrape(Option<Arc<Report>>);

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let report = self.0.as_deref();
        let open = report.is_some_and(|report| report.gate == Gate::Open);
        let stale = report.is_none_or(|report| report.stale.is_some());
        gauge(&mut encoder, "gate_open", "1 while the gate is open.")?
            .encode_gauge(&i64::from(open))?;
        gauge(&mut encoder, "report_stale", "1 while there is no fresh report.")?
            .encode_gauge(&i64::from(stale))?;
        gauge(&mut encoder, "build_info", "The running version.")?
            .encode_family(&[("version", env!("CARGO_PKG_VERSION"))])?
            .encode_gauge(&1_i64)?;

        let Some(report) = report else { return Ok(()) };
        gauge(&mut encoder, "report_timestamp_seconds", "When the report was made.")?
            .encode_gauge(&report.generated_at.as_second())?;
        gauge(&mut encoder, "tasks", "The monitor's probe schedules, watches and connections.")?
            .encode_gauge(&(report.tasks as i64))?;
        for family in FAMILIES {
            let mut series =
                encoder.encode_descriptor(family.name, family.help, None, family.kind)?;
            for webhook in &report.webhooks {
                (family.encode)(&mut series, webhook)?;
            }
        }
        Ok(())
    }
}

fn gauge<'a>(
    encoder: &'a mut DescriptorEncoder,
    name: &'a str,
    help: &str,
) -> Result<MetricEncoder<'a>, fmt::Error> {
    encoder.encode_descriptor(name, help, None, MetricType::Gauge)
}

/// A metric with series for each webhook.
struct Family {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    encode: fn(&mut MetricEncoder, &WebhookReport) -> fmt::Result,
}

const FAMILIES: [Family; 6] = [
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
