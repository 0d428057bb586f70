//! How a check of one cluster ended. Its JSON form is the report, with one more field after Ctrl-C.

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    assess,
    gate::Filter,
    model::{Gate, KubeContext, Report, Snapshot},
};

#[derive(Debug, Serialize)]
pub struct CheckOutcome {
    #[serde(flatten)]
    pub report: Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interrupted: Option<Interruption>,
    /// Those of the report's notes that may point to a typo in a filter.
    #[serde(skip)]
    pub assumptions: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Interruption {
    /// What was left undone, in whole sentences.
    pub message: String,
    /// The webhooks whose probes or test writes had not ended.
    pub not_checked: Vec<String>,
}

impl CheckOutcome {
    pub fn finished(report: Report) -> Self {
        Self { report, interrupted: None, assumptions: Vec::new() }
    }

    pub fn interrupted(mut report: Report, message: String, not_checked: Vec<String>) -> Self {
        report.notes.insert(0, message.clone());
        Self { interrupted: Some(Interruption { message, not_checked }), ..Self::finished(report) }
    }

    pub fn interrupted_before_reading(context: KubeContext) -> Self {
        let message = "The check was interrupted before the cluster had been read, so no webhook \
                       was checked.";
        let (nothing, now) = (Snapshot { context, ..Snapshot::default() }, Timestamp::now());
        let report =
            assess::report(&nothing, Vec::new(), None, &Filter::default(), now, |report| {
                report.could_not_check = Some(message.into());
            });
        Self::interrupted(report, message.into(), Vec::new())
    }

    /// `None` if nothing is known to block writes, and yet the check is incomplete.
    pub fn known_gate(&self) -> Option<Gate> {
        self.report.could_not_check.is_none().then_some(self.report.gate)
    }
}
