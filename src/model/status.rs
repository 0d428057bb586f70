//! Whether the API server's calls to a webhook, or to one of its replicas, work.

use serde::Serialize;

/// Ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Failing,
    Degraded,
    Unknown,
    Healthy,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Failing, Self::Degraded, Self::Unknown, Self::Healthy];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Degraded => "degraded",
            Self::Unknown => "unknown",
            Self::Healthy => "healthy",
        }
    }

    pub fn is_broken(self) -> bool {
        matches!(self, Self::Failing | Self::Degraded)
    }
}
