//! What `explain` found, for a person at a terminal.

use super::terminal::{self, BOLD, DIM, line};
use crate::explain::{Basis, Cause, Explanation};

const NOTHING: &str = "No webhook or API server error was recognised in this text.
Paste the whole message, or run admitwatch check to test every webhook.\n";

pub fn text(explanation: &Explanation) -> String {
    let mut out: String = explanation.causes.iter().map(block).collect();
    if out.is_empty() {
        out += NOTHING;
    }
    out + &terminal::notes(&explanation.notes)
}

fn block(cause: &Cause) -> String {
    let basis = match cause.basis {
        Basis::Cluster => Some("seen in the cluster just now".to_owned()),
        Basis::Text => None,
        Basis::Possible => Some("possibly".to_owned()),
    };
    let webhook = cause.webhook.as_ref().map(|name| format!("webhook {name}"));
    let service = cause.service.as_ref().map(|id| format!("Service {id}"));
    let facts: Vec<_> = [basis, webhook, service].into_iter().flatten().collect();
    let heading =
        format!("{BOLD}{}{BOLD:#}  {DIM}{}{DIM:#}", cause.code().title(), line(&facts.join(" · ")));
    format!("{heading}\n{}\n", terminal::finding(&cause.finding))
}
