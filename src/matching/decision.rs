//! Whether a webhook is called for a request, and the reason if it is skipped.

use std::fmt;

use crate::model::{MatchCondition, Selector};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision<'a> {
    Call,
    Skip(SkipReason<'a>),
    /// The condition reads a field that the given object lacks. Unless a default fills that field in,
    /// the API server does not call the webhook, and under `failurePolicy: Fail` refuses the write.
    Error(&'a MatchCondition),
    /// It depends on an unknown part of the request, or on something that only the API server can
    /// evaluate.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SkipReason<'a> {
    /// No webhook is called for webhook configurations and admission policies, so that a broken one
    /// can always be removed.
    ExemptResource,
    Rules,
    /// The selector does not accept the value, or the absence, of this label.
    NamespaceSelector {
        selector: &'a Selector,
        label: &'a str,
    },
    ObjectSelector {
        selector: &'a Selector,
        label: &'a str,
    },
    /// The webhook has an objectSelector, but the request has no object with labels. A CONNECT
    /// never has one.
    NoObject,
    Condition(&'a MatchCondition),
}

/// A decision without its reason. It is ordered, so that `min` is "and" and `max` is "or".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    Maybe,
    Yes,
}

impl Match {
    /// "intercepts" or "may intercept", for a webhook that is not skipped.
    pub fn intercepts(self) -> &'static str {
        if self == Self::Yes { "intercepts" } else { "may intercept" }
    }
}

impl Decision<'_> {
    /// An error counts as `Maybe`, because the real object may have the field.
    pub fn certainty(self) -> Match {
        match self {
            Self::Call => Match::Yes,
            Self::Skip(_) => Match::No,
            Self::Error(_) | Self::Unknown => Match::Maybe,
        }
    }

    pub fn may_call(self) -> bool {
        self.certainty() != Match::No
    }

    /// Combines this decision with that of the next test, which must also pass. After a skip,
    /// `next` is not evaluated.
    pub(super) fn and(self, next: impl FnOnce() -> Self) -> Self {
        if let Self::Skip(_) = self {
            return self;
        }
        match (self, next()) {
            (_, skip @ Self::Skip(_)) => skip,
            (Self::Call, other) | (other, Self::Call) => other,
            (Self::Error(first), Self::Error(_)) => Self::Error(first),
            _ => Self::Unknown,
        }
    }
}

impl fmt::Display for Decision<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call => f.write_str("it is called"),
            Self::Skip(reason) => write!(f, "it is skipped, because {reason}"),
            Self::Error(condition) => {
                write!(f, "its match condition {} ends in an error", condition.name)
            }
            Self::Unknown => f.write_str("it may be called"),
        }
    }
}

impl fmt::Display for SkipReason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ExemptResource => {
                f.write_str("the API server calls no webhook for this resource")
            }
            Self::Rules => f.write_str("none of its rules covers the request"),
            Self::NamespaceSelector { selector, label } => {
                write!(f, "its namespaceSelector wants {}", selector.on_label(label))
            }
            Self::ObjectSelector { selector, label } => {
                write!(f, "its objectSelector wants {}", selector.on_label(label))
            }
            Self::NoObject => {
                f.write_str("it has an objectSelector, and the request has no object")
            }
            Self::Condition(condition) => {
                write!(f, "its match condition {} is false", condition.name)
            }
        }
    }
}
