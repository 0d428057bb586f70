//! The report as Prometheus metrics. Nothing is kept between scrapes, so a series vanishes with its
//! webhook or its cause.
//!
//! No label is named `namespace`, `service`, `pod` or `job`, because prometheus-operator overwrites
//! those.

mod blockers;
mod causes;
mod encoding;
mod replicas;
mod webhooks;

use std::{fmt, sync::Arc};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, prometheus_text},
    registry::Registry,
};

use self::encoding::gauge;
use crate::model::{Gate, Report};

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
        causes::encode_causes(&mut encoder, &report.causes)?;
        causes::encode_bypasses(&mut encoder, &report.bypasses)?;
        blockers::encode(&mut encoder, report)?;
        replicas::encode(&mut encoder, &report.webhooks)?;
        webhooks::encode(&mut encoder, &report.webhooks)
    }
}
