//! One thing that is wrong, with its evidence and its fix.

use std::fmt;

use serde::Serialize;

use super::Code;

/// Ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Info => "info",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    /// Lines of prose, and commands: those are indented by two spaces, and can be pasted as they are.
    pub fix: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub way_out: Option<Box<WayOut>>,
    #[serde(flatten)]
    pub location: Option<Location>,
    /// The API server refuses the write even under `failurePolicy: Ignore`.
    #[serde(skip)]
    pub fatal: bool,
}

impl Finding {
    /// A finding of the code's usual severity.
    pub fn new(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            code,
            severity: code.severity(),
            message: message.into(),
            fix: fix.into(),
            evidence: Vec::new(),
            way_out: None,
            location: None,
            fatal: false,
        }
    }

    /// A finding for which the catalogue's advice is all that can be said.
    pub fn generic(code: Code, message: impl Into<String>) -> Self {
        Self::new(code, message, code.advice())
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
}

/// How to let writes through while a fail-closed webhook is down.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WayOut {
    pub backup: String,
    pub patch: String,
    pub undo: String,
    pub protection_lost: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Location {
    pub file: String,
    pub line: u64,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
