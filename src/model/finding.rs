//! One thing that is wrong, with its evidence and its fix. Its JSON form is a released interface.

use jiff::Timestamp;
use serde::Serialize;

use super::{
    bypass::Bypass,
    catalogue::{Code, Severity},
    command::KubeContext,
    fix::Fix,
    names::Location,
    problem::UnknownReason,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    pub fix: Fix,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
    #[serde(rename = "wayOut", skip_serializing_if = "Option::is_none")]
    pub bypass: Option<Box<Bypass>>,
    #[serde(flatten)]
    pub location: Option<Location>,
    /// The API server refuses the write even under `failurePolicy: Ignore`.
    #[serde(skip)]
    pub blocks_despite_ignore: bool,
    /// Set if the HTTP error came from the `admitwatch proxy` sidecar. It is the code of the
    /// failure that the sidecar reports for its own call to the webhook.
    #[serde(skip)]
    pub behind_sidecar: Option<Code>,
    /// For a `probe-inconclusive` finding, the reason why admitwatch cannot tell.
    #[serde(skip)]
    pub unknown_because: Option<UnknownReason>,
    #[serde(skip)]
    pub onset: Option<Box<Onset>>,
}

impl Finding {
    /// A finding of the code's usual severity.
    pub fn new(code: Code, message: impl Into<String>, fix: impl Into<Fix>) -> Self {
        Self {
            code,
            severity: code.severity(),
            message: message.into(),
            fix: fix.into(),
            evidence: Vec::new(),
            bypass: None,
            location: None,
            blocks_despite_ignore: false,
            behind_sidecar: None,
            unknown_because: None,
            onset: None,
        }
    }

    /// A finding whose fix is the catalogue's advice.
    pub fn with_advice(code: Code, message: impl Into<String>) -> Self {
        Self::new(code, message, code.advice())
    }

    /// A finding that says that admitwatch cannot tell. Its fix says how to get an answer.
    pub fn unknown(reason: &UnknownReason, message: impl Into<String>) -> Self {
        let unknown_because = Some(reason.clone());
        Self { unknown_because, ..Self::new(Code::ProbeInconclusive, message, reason.fix()) }
    }

    /// The message, after its file and line if it has them.
    pub fn located_message(&self) -> String {
        let place = self.location.as_ref().map(|location| format!("{location}: "));
        place.unwrap_or_default() + &self.message
    }

    pub fn is_unknown(&self) -> bool {
        self.code == Code::ProbeInconclusive
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn with_evidence(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub fn at(self, location: Option<Location>) -> Self {
        Self { location, ..self }
    }

    /// Points every command of the finding at this cluster.
    pub fn set_context(&mut self, context: &KubeContext) {
        self.fix.set_context(context);
        if let Some(Bypass { backup, patch, undo, .. }) = self.bypass.as_deref_mut() {
            [backup, patch, undo].into_iter().for_each(|command| command.set_context(context));
        }
    }
}

/// When a fault began, as far as the cluster tells. It may have begun earlier.
#[derive(Clone, Debug, PartialEq)]
pub struct Onset {
    pub at: Timestamp,
    /// What happened at that time, as a clause: "the certificate expired".
    pub what_changed: String,
}
