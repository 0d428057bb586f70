//! What `explain` found, for a person at a terminal.

use super::terminal::{self, BOLD, DIM};
use crate::{
    explain::{Basis, Cause, Explanation},
    model::text,
};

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
    let lead = match cause.basis {
        Basis::Cluster => "Seen in the cluster now: ",
        Basis::Text => "",
        Basis::Possible => "Possibly: ",
    };
    let webhook = cause.webhook.as_ref().map(|name| format!("  webhook {name}"));
    let service = cause.service.as_ref().map(|id| format!("  Service {id}"));
    let names: String = [webhook, service].into_iter().flatten().collect();
    let (title, names) = (cause.code().title(), text::printable(&names));
    format!(
        "{lead}{BOLD}{title}{BOLD:#}{DIM}{names}{DIM:#}\n{}\n",
        terminal::finding(&cause.finding)
    )
}
