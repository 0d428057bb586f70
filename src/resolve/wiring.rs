//! What the steps that follow a webhook's wiring have in common.

use super::call::Address;
use crate::model::{Finding, ListError, ObjectRef, UnknownReason, text};

/// The result of one step. The first finding ends the walk along the wiring.
pub type Followed<T> = Result<T, Box<Finding>>;

/// Where the wiring leads.
pub struct Backend {
    pub address: Address,
    pub pod: Option<ObjectRef>,
    pub node: Option<String>,
}

impl Backend {
    /// One that is no pod: the host of a URL or of an ExternalName.
    pub fn external(address: Address) -> Self {
        Self { address, pod: None, node: None }
    }
}

pub fn unreadable(what: &str, error: &ListError) -> Box<Finding> {
    let message = format!("Could not read {what}: {}", text::excerpt(&error.message, 400));
    let reason = match error.is_forbidden {
        true => UnknownReason::WiringUnreadable,
        false => UnknownReason::ApiServerUnavailable,
    };
    Box::new(Finding::unknown(&reason, message))
}
