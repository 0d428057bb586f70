//! The input and the results of the test writes for one webhook.

use crate::{
    counters::CallCounts,
    model::{Code, Link},
    rejection::FailedCall,
};

/// What the probes have shown, as far as it matters for a test write.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProbeSummary {
    /// The probes found a fault that remains even if a test write succeeds, such as an expired
    /// certificate.
    pub is_final: bool,
    /// The API server's call will probably hang, so it is not worth a long wait.
    pub expects_hang: bool,
    pub fails_on_made_up_object: bool,
    pub denies_made_up_object: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestWrites {
    pub tries: Vec<Try>,
    /// Why no further write could be tried, as a clause to put after "because".
    pub obstacle: Option<String>,
    /// The API server was too busy or did not answer, so sending them again may show more.
    pub was_interrupted: bool,
    /// What the API server counted for this webhook, and for no other, while they were sent.
    pub counted: Option<CallCounts>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Try {
    /// Such as "CREATE of a copy of ConfigMap shop/settings".
    pub request: String,
    pub object: TestObject,
    pub namespace: String,
    pub name: String,
    pub result: TryResult,
    pub source: Source,
}

/// Whether the result of a try is known to come from the webhook under test. The error of a bad
/// patch names no webhook, and other errors do not tell webhooks with the same name apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Own,
    /// All webhooks with this name use one Service, and this one is called first.
    ProbablyOwn,
    Uncertain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestObject {
    Stored,
    MadeUp,
}

/// Texts from the API server or a webhook are already safe to show.
#[derive(Clone, Debug, PartialEq)]
pub enum TryResult {
    /// The webhook has allowed the write, or converted the object.
    Allowed,
    Denied {
        has_server_error_code: bool,
        reason: String,
    },
    DeniesDryRuns,
    Crashed {
        reason: String,
    },
    CallFailed(FailedCall),
    ConditionFailed {
        error: String,
    },
    BadPatch {
        error: String,
    },
    /// A sidecar has admitted the write unchecked. If other webhooks matched too, the sidecar may
    /// belong to one of them.
    AdmittedBySidecar {
        warning: String,
        is_own: bool,
    },
    /// Only the API server's metrics can tell whether the call worked. `why` is a clause to put
    /// after "because".
    Unconfirmed {
        why: String,
    },
    /// The write was refused before it reached the webhook. Another object may get further.
    NotReached {
        why: String,
    },
}

impl TestWrites {
    /// The first obstacle is kept, since it is about the kind and the object that fit best.
    pub(super) fn record_obstacle(&mut self, reason: impl Into<String>) {
        self.obstacle.get_or_insert_with(|| reason.into());
    }

    /// Uses the API server's metrics to decide the results that may come from another webhook.
    pub(super) fn with_counts(mut self, counted: Option<CallCounts>) -> Self {
        for tried in self.tries.iter_mut().filter(|tried| tried.source != Source::Own) {
            let is_own = match (&counted, &tried.result) {
                (Some(counts), TryResult::BadPatch { .. }) => counts.unusable_answers > 0.0,
                (Some(counts), _) => counts.calls() > counts.allowed,
                (None, _) if tried.source == Source::ProbablyOwn => true,
                // A failure stays on record, so that the webhook is not reported as healthy.
                (None, result) if result.is_failure() => continue,
                (None, _) => false,
            };
            tried.source = Source::Own;
            if !is_own {
                let why = "another webhook may have refused the write".into();
                tried.result = TryResult::Unconfirmed { why };
            }
        }
        Self { counted, ..self }
    }

    /// The tries that may have reached the webhook.
    pub fn tries_that_may_have_reached_webhook(&self) -> impl Iterator<Item = &Try> {
        self.tries.iter().filter(|tried| !matches!(tried.result, TryResult::NotReached { .. }))
    }

    /// Whether the API server's own trouble kept every write from reaching the webhook.
    pub fn could_not_be_sent(&self) -> bool {
        self.was_interrupted && self.tries_that_may_have_reached_webhook().next().is_none()
    }

    pub fn show_a_failure(&self) -> bool {
        self.tries.iter().any(|tried| tried.result.is_failure())
            || self.counted.as_ref().is_some_and(|counted| counted.failed > 0.0)
    }
}

impl TryResult {
    pub fn is_answer(&self) -> bool {
        matches!(self, Self::Allowed | Self::Denied { .. } | Self::DeniesDryRuns)
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::CallFailed(_)) || self.may_depend_on_object()
    }

    pub fn is_server_error(&self) -> bool {
        matches!(self, Self::Denied { has_server_error_code: true, .. })
    }

    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::CallFailed(call) if call.code.can_hang() && call.code.breaks(Link::Answer))
    }

    /// Whether it is a failure that another object might not cause.
    pub fn may_depend_on_object(&self) -> bool {
        match self {
            Self::Crashed { .. } | Self::ConditionFailed { .. } | Self::BadPatch { .. } => true,
            Self::CallFailed(call) => {
                let codes = [Code::HttpError, Code::ConnectionClosed, Code::ConversionFailed];
                codes.contains(&call.code)
                    && !call.reported_by_sidecar
                    && !call.is_unrelated_to_object()
            }
            _ => false,
        }
    }
}
