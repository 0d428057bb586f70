//! Why the monitor has made no report yet.

use std::{fmt, time::Duration};

use crate::{
    client::ClientError,
    model::{Code, text},
};

const WEBHOOKS_NAMED: usize = 3;

#[derive(Clone, Debug)]
pub enum NoReport {
    /// `unprobed` names the webhooks whose first probe has not ended.
    FirstCheckIsRunning {
        unprobed: Vec<String>,
    },
    CannotReadCluster {
        server: String,
        lasted: Duration,
        error: ClientError,
    },
}

impl NoReport {
    /// The text for callers without a token. It reveals nothing about the cluster.
    pub const WITHOUT_DETAILS: &str = "The first check has not finished yet.";

    /// The catalogue's entry for this reason, if it has one.
    pub fn code(&self) -> Option<Code> {
        let Self::CannotReadCluster { error, .. } = self else { return None };
        match error {
            ClientError::Unreachable(_) | ClientError::NoAnswer(_) => {
                Some(Code::ApiServerUnreachable)
            }
            ClientError::Status(status) if status.code == 403 => Some(Code::Forbidden),
            _ => None,
        }
    }
}

impl Default for NoReport {
    fn default() -> Self {
        Self::FirstCheckIsRunning { unprobed: Vec::new() }
    }
}

impl fmt::Display for NoReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FirstCheckIsRunning { unprobed } if unprobed.is_empty() => {
                f.write_str(Self::WITHOUT_DETAILS)
            }
            Self::FirstCheckIsRunning { unprobed } => write!(
                f,
                "{} It is waiting for {}.",
                Self::WITHOUT_DETAILS,
                text::list(unprobed, WEBHOOKS_NAMED)
            ),
            Self::CannotReadCluster { server, lasted, error } => write!(
                f,
                "There is no report yet: the cluster at {server} could not be read for {} ({error}).",
                text::duration(Duration::from_secs(lasted.as_secs().max(1)))
            ),
        }
    }
}
