//! The proxy's metrics, read from its state at each scrape.

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text},
    metrics::MetricType,
    registry::Registry,
};
use tokio::{runtime::Handle, time::Instant};

use super::{
    outcome::CallOutcome,
    relay::Proxy,
    stats::{Histogram, PathStats},
};
use crate::tls::KeyPair;

#[derive(Clone)]
pub struct ProxyMetrics {
    pub proxy: Arc<Proxy>,
    pub serving: KeyPair,
}

struct PathSample {
    path: Arc<str>,
    has_outage: bool,
    open_breakers: usize,
    last_call: Option<Timestamp>,
    stats: PathStats,
}

impl ProxyMetrics {
    pub fn render(&self) -> Result<String, fmt::Error> {
        let (mut registry, mut page) = (Registry::with_prefix("admitwatch_proxy"), String::new());
        registry.register_collector(Box::new(self.clone()));
        prometheus_text::encode(&mut page, &registry).map(|()| page)
    }

    fn samples(&self) -> Vec<PathSample> {
        let paths = self.proxy.paths.all();
        let samples = paths.iter().map(|path| {
            let state = path.state();
            let (has_outage, stats) = (state.breakers.outage().is_some(), state.stats.clone());
            let open_breakers = state.breakers.count_open(Instant::now());
            let last_call = Timestamp::now().checked_sub(state.last_call.elapsed()).ok();
            let last_call = last_call.filter(|_| !stats.durations.is_empty());
            PathSample { path: path.label.clone(), has_outage, open_breakers, last_call, stats }
        });
        samples.collect()
    }

    fn encode_load(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let calls = self.proxy.calls_in_flight();
        let bytes = self.proxy.forwarder.buffers.used_bytes();
        let tasks = Handle::try_current().map_or(0, |runtime| runtime.metrics().num_alive_tasks());
        for (name, help, value) in [
            ("tasks", "Tasks of connections, and of calls that are followed up.", tasks),
            ("requests_in_flight", "Calls that wait for the webhook.", calls),
            ("buffered_bytes", "Bytes of bodies that count against --max-buffered-mib.", bytes),
        ] {
            let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            gauge.encode_gauge(&(value as i64))?;
        }
        Ok(())
    }

    fn encode_expiry(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let (name, help) = ("certificate_expiry_timestamp_seconds", "When a certificate expires.");
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        let upstream = &self.proxy.forwarder.upstream.tls;
        for (certificate, not_after) in [
            ("serving", self.serving.not_after()),
            ("client", upstream.identity.as_ref().and_then(KeyPair::not_after)),
            ("upstream_ca", upstream.ca.not_after()),
        ] {
            if let Some(not_after) = not_after {
                let labels = [("certificate", certificate)];
                family.encode_family(&labels)?.encode_gauge(&not_after.as_second())?;
            }
        }
        Ok(())
    }
}

impl Collector for ProxyMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let samples = self.samples();
        encode_requests(&mut encoder, &samples)?;
        encode_durations(&mut encoder, &samples)?;
        encode_timeout_used(&mut encoder, &samples)?;
        let (name, help) = (
            "breaker_open",
            "1 while the latest --breaker-failures calls to the path got no answer.",
        );
        encode_gauges(&mut encoder, name, help, &samples, |sample| Some(sample.has_outage.into()))?;
        let (name, help) =
            ("callers_failing_fast", "Callers whose circuit breaker fails their calls at once.");
        encode_gauges(&mut encoder, name, help, &samples, |sample| {
            sample.open_breakers.try_into().ok()
        })?;
        let (name, help) = ("last_request_timestamp_seconds", "When the path was last called.");
        encode_gauges(&mut encoder, name, help, &samples, |sample| {
            sample.last_call.map(Timestamp::as_second)
        })?;
        // An alert cannot rely on the counter for this, because the counter may already be above
        // zero when Prometheus first scrapes it.
        let (name, help) =
            ("last_unchecked_timestamp_seconds", "When a write last passed unchecked.");
        encode_gauges(&mut encoder, name, help, &samples, |sample| {
            sample.stats.last_unchecked.map(Timestamp::as_second)
        })?;
        self.encode_load(&mut encoder)?;
        self.encode_expiry(&mut encoder)
    }
}

impl fmt::Debug for ProxyMetrics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Metrics")
    }
}

/// Every outcome starts at zero, or `increase()` would miss a path's first failure.
fn encode_requests(encoder: &mut DescriptorEncoder, samples: &[PathSample]) -> fmt::Result {
    let help = "Calls by path and by how they ended.";
    let mut family = encoder.encode_descriptor("requests", help, None, MetricType::Counter)?;
    for sample in samples {
        for outcome in CallOutcome::ALL {
            let labels = [("path", &*sample.path), ("outcome", outcome.label())];
            let mut counter = family.encode_family(&labels)?;
            counter.encode_counter::<NoLabelSet, _, u64>(&sample.stats.calls(outcome), None)?;
        }
    }
    Ok(())
}

fn encode_durations(encoder: &mut DescriptorEncoder, samples: &[PathSample]) -> fmt::Result {
    let (name, help) = ("request_duration_seconds", "From a call's headers to its answer.");
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
    for sample in samples {
        for (outcome, histogram) in &sample.stats.durations {
            let labels = [("path", &*sample.path), ("outcome", outcome.label())];
            encode_histogram(family.encode_family(&labels)?, histogram)?;
        }
    }
    Ok(())
}

fn encode_timeout_used(encoder: &mut DescriptorEncoder, samples: &[PathSample]) -> fmt::Result {
    let (name, help) = ("timeout_used_ratio", "Share of its timeout that a forwarded call took.");
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
    samples.iter().try_for_each(|sample| {
        encode_histogram(
            family.encode_family(&[("path", &*sample.path)])?,
            &sample.stats.timeout_used,
        )
    })
}

fn encode_gauges(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    samples: &[PathSample],
    value: fn(&PathSample) -> Option<i64>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    samples
        .iter()
        .filter_map(|sample| Some((&*sample.path, value(sample)?)))
        .try_for_each(|(path, value)| family.encode_family(&[("path", path)])?.encode_gauge(&value))
}

fn encode_histogram(mut encoder: MetricEncoder, histogram: &Histogram) -> fmt::Result {
    encoder.encode_histogram::<NoLabelSet>(histogram.sum, histogram.count, &histogram.buckets, None)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        proxy::{
            settings::ProxySettings,
            upstream::{Upstream, UpstreamTls},
        },
        tls::Trust,
    };

    #[test]
    fn the_metrics_page_is_unchanged() {
        let tls = UpstreamTls::trusting(Trust::from_bundle(b"").unwrap(), None);
        let upstream = Upstream::new("https://127.0.0.1:9443".parse().unwrap(), tls);
        let proxy = Proxy::new(upstream, ProxySettings::default());
        let (took, timeout) = (Duration::from_millis(250), Some(Duration::from_secs(10)));
        proxy.paths.get("/admit", true).state().stats.record(
            CallOutcome::AdmittedUnchecked,
            took,
            timeout,
        );
        let serving = KeyPair::self_signed(&["localhost"]).unwrap();
        let page = ProxyMetrics { proxy, serving }.render().unwrap();
        insta::with_settings!({
            snapshot_path => "../examples/snapshots",
            prepend_module_to_snapshot => false,
            omit_expression => true,
            filters => vec![(r"(_timestamp_seconds\{.*\}) \d+", "$1 TIME")],
        }, {
            insta::assert_snapshot!("metrics-of-proxy", page);
        });
    }
}
