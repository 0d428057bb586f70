//! What a probe found.

use std::sync::Arc;

use crate::{
    admission::{call_error::Refusal, reply::Answer},
    model::{Code, Phases, Status},
    tls::{CertInfo, Verified},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub verdict: Verdict,
    pub observed: Observed,
    pub path: Path,
}

/// What a probe notes on its way, however it ends.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub phases: Phases,
    pub verified: Option<Arc<Verified>>,
    /// The certificate that was served and refused.
    pub rejected: Option<Box<CertInfo>>,
    pub review_sent: bool,
    /// A webhook kept our request from passing through the API server.
    pub refusal: Option<Refusal>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// `None` where only a handshake was made.
    Works(Option<Answer>),
    Fails(Fault),
    /// The review failed and the control request did not, so the probe's object may be to blame.
    Disliked(Fault),
    Unknown(Fault),
}

impl Verdict {
    pub fn status(&self) -> Status {
        match self {
            Self::Works(_) => Status::Healthy,
            Self::Fails(_) => Status::Failing,
            Self::Disliked(_) | Self::Unknown(_) => Status::Unknown,
        }
    }

    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Works(_) => None,
            Self::Fails(fault) | Self::Disliked(fault) | Self::Unknown(fault) => Some(fault),
        }
    }
}

impl From<Fault> for Verdict {
    fn from(fault: Fault) -> Self {
        match fault.code {
            Code::ProbeInconclusive | Code::ClientCertRequired => Self::Unknown(fault),
            _ => Self::Fails(fault),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub code: Code,
    /// A sentence about the backend that does not name it, so that replicas which fail alike read alike.
    pub detail: String,
    /// The right that the probe lacked: verbs and resource.
    pub missing_right: Option<&'static str>,
    /// `failurePolicy: Ignore` does not soften it.
    pub fatal: bool,
}

impl Fault {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into(), missing_right: None, fatal: false }
    }

    pub fn inconclusive(detail: impl Into<String>) -> Self {
        Self::new(Code::ProbeInconclusive, detail)
    }

    /// No connection came about.
    pub fn is_unreachable(&self) -> bool {
        matches!(self.code, Code::ConnectTimeout | Code::ConnectionRefused | Code::DnsFailed)
    }
}

/// The API server's own way to the backend.
#[derive(Clone, Debug, PartialEq)]
pub enum Path {
    Works,
    Broken,
    /// With the reason, where a test was due.
    Untested(Option<String>),
}
