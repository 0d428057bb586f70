//! What `explain` found, for a person at a terminal.

use super::layout::{BOLD, DIM, Layout};
use crate::{
    explain::{Basis, Cause, Explanation},
    model::text,
};

const NOTHING_RECOGNISED: &str = "No webhook or API server error was recognised in this text.
Paste the whole message, or run admitwatch check to test every webhook.\n";

pub fn text(explanation: &Explanation, layout: Layout) -> String {
    let mut out: String = explanation.causes.iter().map(|cause| block(cause, layout)).collect();
    if out.is_empty() {
        out += NOTHING_RECOGNISED;
    }
    out + &layout.notes(&explanation.notes)
}

fn block(cause: &Cause, layout: Layout) -> String {
    let lead = match cause.basis {
        Basis::Cluster => "Seen in the cluster now: ",
        Basis::Text => "",
        Basis::Possible => "Possibly: ",
    };
    let webhook = cause.webhook.as_ref().map(|name| format!("  webhook {name}"));
    let service = cause.service.as_ref().map(|id| format!("  Service {id}"));
    let names: String = [webhook, service].into_iter().flatten().collect();
    let (title, names) = (cause.code().title(), text::printable(&names));
    format!("{lead}{BOLD}{title}{BOLD:#}{DIM}{names}{DIM:#}\n{}\n", layout.finding(&cause.finding))
}
