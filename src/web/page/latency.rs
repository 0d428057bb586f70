//! Formats a latency for the table of replicas and for the plot's caption.

use std::time::Duration;

use crate::model::text;

/// `None` is a phase of a probe that did not run, and is shown as a dash.
pub fn format_latency(span: &Option<Duration>) -> String {
    match *span {
        None => "–".into(),
        Some(span) if span.as_millis() == 0 => "<1 ms".into(),
        Some(span) => text::duration(span),
    }
}
