//! Types shared by the steps that lead from a webhook's configuration to its backends.

use super::call::Address;
use crate::model::{Finding, ListError, ObjectRef, UnknownReason, text};

/// The result of one step. If a step returns a finding, the later steps are not run.
pub type Followed<T> = Result<T, Box<Finding>>;

/// An address to which the API server can send the webhook's calls.
pub struct Backend {
    pub address: Address,
    pub pod: Option<ObjectRef>,
    pub node: Option<String>,
}

impl Backend {
    /// A backend that is not a pod: the host of a URL or of an ExternalName.
    pub fn external(address: Address) -> Self {
        Self { address, pod: None, node: None }
    }
}

pub fn unreadable(what: &str, error: &ListError) -> Box<Finding> {
    let message = format!("Could not read {what}: {}", text::excerpt(&error.message, 400));
    let reason = match error.is_forbidden {
        true => UnknownReason::ServiceUnreadable,
        false => UnknownReason::ApiServerUnavailable,
    };
    Box::new(Finding::unknown(&reason, message))
}
