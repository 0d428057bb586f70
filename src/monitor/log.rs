//! Logs the transitions that an operator needs to know about.

use super::events::Transition;
use crate::model::{Status, WebhookReport, text};

pub fn transition(transition: &Transition) {
    match transition {
        // A webhook that is healthy from the start is not worth a line.
        Transition::StatusChanged { report, before }
            if before.is_some() || report.status != Status::Healthy =>
        {
            status_change(report, *before)
        }
        Transition::ContactLost(error) => {
            tracing::warn!(cause = error.to_string(), "cannot follow the cluster")
        }
        Transition::ContactRegained => tracing::info!("following the cluster again"),
        Transition::FirstCheckFinished { webhooks } => {
            tracing::info!(webhooks, "the first check has finished")
        }
        _ => {}
    }
}

fn status_change(report: &WebhookReport, before: Option<Status>) {
    let cause = report.findings.first().filter(|_| report.status != Status::Healthy);
    macro_rules! log {
        ($level:ident) => {
            tracing::$level!(
                kind = report.id.kind.as_str(),
                configuration = report.id.configuration,
                webhook = report.id.name,
                from = before.map(Status::as_str),
                to = report.status.as_str(),
                code = cause.map(|finding| finding.code.as_str()),
                detail = cause.map(|finding| text::excerpt(&finding.message, 600)),
                "status changed"
            )
        };
    }
    if report.status.is_broken() { log!(warn) } else { log!(info) }
}
