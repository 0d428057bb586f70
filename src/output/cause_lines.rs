//! A cause in a line or two, where the whole report is not shown, or not yet.

use super::layout::{Layout, RED, YELLOW};
use crate::model::{FailurePolicy, RootCause, text};

const RESOURCES_SHOWN: usize = 3;
const MAX_MESSAGE_CHARACTERS: usize = 300;

/// "shop/policy: connection-refused, blocks pods"
pub(super) fn in_brief(cause: &RootCause) -> String {
    format!("{}: {}, {}", cause.backend, cause.finding.code.as_str(), cause.effect(RESOURCES_SHOWN))
}

/// A cause that was found while the check goes on. It is always called preliminary, because a test
/// write can show that only the probes fail, and other probes can change its code or its reach.
pub fn preliminary(cause: &RootCause, layout: Layout) -> String {
    let style = if cause.failure_policy == FailurePolicy::Fail { RED } else { YELLOW };
    let message = text::excerpt(&cause.finding.message, MAX_MESSAGE_CHARACTERS);
    layout.prose(&format!("{style}Preliminary:{style:#} "), "  ", &in_brief(cause))
        + &layout.prose("  ", "  ", &message)
}

pub fn withdrawn(cause: &RootCause, layout: Layout) -> String {
    let (backend, code) = (&cause.backend, cause.finding.code.as_str());
    let words = format!("{backend}: {code}. It has ended, or later evidence did not bear it out.");
    layout.prose("Withdrawn: ", "  ", &words)
}
