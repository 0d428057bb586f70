//! Errors that hold no word from the API server, because the write succeeded. A webhook that works can
//! still be their cause, and `trace` shows that.

use super::cause::{Basis, Cause};
use crate::model::{Code, Command, Finding, Fix};

const HELM_HOOK_EVENTS: [&str; 8] = [
    "pre-install",
    "post-install",
    "pre-upgrade",
    "post-upgrade",
    "pre-delete",
    "post-delete",
    "pre-rollback",
    "post-rollback",
];
const TIMEOUTS: [&str; 3] =
    ["timed out waiting for the condition", "context deadline exceeded", "DeadlineExceeded"];

pub fn causes(text: &str) -> Vec<Cause> {
    let possibly = |code, message: &str, lead: &str| {
        let trace = Command::admitwatch(&["trace"]).flag_from_variable("-f", "FILE");
        let finding = Finding::new(code, message, Fix::say(lead).then_run(trace));
        Cause { basis: Basis::Possible, ..Cause::from_text(finding) }
    };
    if is_inconsistent_result(text) {
        vec![possibly(
            Code::MutationOverwritten,
            "Terraform got back another object than it sent. Usually a mutating webhook has changed it.",
            "If the change is meant, list the field under computed_fields or ignore_changes. To see which \
             webhook makes it, set FILE to the object's manifest:",
        )]
    } else if is_hook_timeout(text) {
        let message = "A Helm hook did not end in time. A webhook may have injected a container that \
                       never stops, or the hook's pod may have been refused. Or the hook is just slow.";
        let lead = "helm get hooks prints the hook. To see what webhooks do to its pod, save it and set FILE to that file:";
        vec![possibly(Code::JobMayNotFinish, message, lead)]
    } else {
        Vec::new()
    }
}

/// Every provider of Terraform has this error, and it names the provider unless it was cut.
fn is_inconsistent_result(text: &str) -> bool {
    let is_for_kubernetes =
        ["kubernetes", "kubectl", "helm"].iter().any(|name| text.contains(name));
    text.contains("inconsistent result after apply")
        && (is_for_kubernetes || !text.contains("provider["))
}

fn is_hook_timeout(text: &str) -> bool {
    let openings = HELM_HOOK_EVENTS
        .iter()
        .flat_map(|event| [format!("failed {event}"), format!("{event} hooks failed")]);
    let mut rests = openings.filter_map(|opening| Some(text.split_once(&opening)?.1));
    rests.any(|rest| TIMEOUTS.iter().any(|words| rest.contains(words)))
}
