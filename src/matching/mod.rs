//! Whether the API server would call a webhook for a request: rules, both selectors, then CEL.

mod conditions;
mod expression;
#[cfg(test)]
pub mod fixture;
mod knowledge;
mod request;
mod rules;
mod selectors;
#[cfg(test)]
mod tests;

pub use request::{Request, User};

use crate::model::{Snapshot, Webhook};

/// Ordered, so that `min` is "and" and `max` is "or".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It depends on something that the request leaves open, or that only the API server can evaluate.
    Maybe,
    Yes,
}

impl Match {
    fn and_then(self, next: impl FnOnce() -> Self) -> Self {
        if self == Self::No { self } else { self.min(next()) }
    }
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

pub fn matches(webhook: &Webhook, request: &Request, snapshot: &Snapshot) -> Match {
    let exact = rules::exact(webhook, request);
    let by_rules = if exact { Match::Yes } else { rules::equivalent(webhook, request, snapshot) };
    by_rules
        .and_then(|| selectors::namespace(&webhook.namespace_selector, request, snapshot))
        .and_then(|| selectors::object(&webhook.object_selector, request))
        .and_then(|| conditions::hold(&webhook.match_conditions, request, !exact))
}
