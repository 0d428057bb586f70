//! What `explain` found, for a person at a terminal.

use super::layout::{BOLD, DIM, Layout};
use crate::{
    explain::{Basis, Cause, Explanation},
    model::{Code, text},
};

const NOTHING_RECOGNISED: &str = "No webhook or API server error was recognised in this text.
Paste the whole message, or run admitwatch check to test every webhook.
For an object that is stuck, give KIND/NAME, such as deploy/web.\n";

pub fn text(explanation: &Explanation, layout: Layout) -> String {
    let mut out: String = explanation.causes.iter().map(|cause| block(cause, layout)).collect();
    if out.is_empty() {
        out = explanation
            .conclusion
            .as_ref()
            .map_or(NOTHING_RECOGNISED.into(), |words| layout.prose("", "", words));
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
    let api_service = cause.api_service.as_ref().map(|name| format!("  APIService {name}"));
    let names: String = [webhook, api_service, service].into_iter().flatten().collect();
    // An aggregated API always gets the title of this code, because the titles of the others speak of a
    // webhook.
    let code = cause.api_service.as_ref().map_or(cause.code(), |_| Code::AggregatedApiUnavailable);
    let (title, names) = (code.title(), text::printable(&names));
    format!("{lead}{BOLD}{title}{BOLD:#}{DIM}{names}{DIM:#}\n{}\n", layout.finding(&cause.finding))
}
