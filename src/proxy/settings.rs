//! What the owner of a webhook can tune.

use std::time::Duration;

use super::relayed_paths::RelayedPath;

pub const MIB: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum OnFailure {
    /// Answer 503 with the cause, so that failurePolicy decides
    Error,
    /// Admit the write unchecked, with a warning and an audit annotation
    Allow,
}

#[derive(Clone, Debug)]
pub struct ProxySettings {
    pub on_failure: OnFailure,
    /// The paths to relay. If the list is empty, all are relayed.
    pub relayed_paths: Vec<RelayedPath>,
    /// The webhook's `timeoutSeconds`, if its owner has stated it.
    pub webhook_timeout: Option<Duration>,
    /// How many unanswered calls in a row open a caller's breaker. Zero turns the breaker off.
    pub breaker_failures: u32,
    pub max_body_bytes: usize,
    pub max_buffered_bytes: usize,
    pub max_calls: usize,
    /// How long to keep accepting calls after SIGTERM, while the Service stops routing to the pod.
    pub shutdown_delay: Duration,
}

impl ProxySettings {
    pub const DEFAULT: Self = Self {
        on_failure: OnFailure::Error,
        relayed_paths: Vec::new(),
        webhook_timeout: None,
        breaker_failures: 5,
        max_body_bytes: 16 * MIB,
        max_buffered_bytes: 128 * MIB,
        // Each call uses two sockets. 400 calls plus `relay::SPARE_CONNECTIONS` stay below the
        // common limit of 1,024 open files.
        max_calls: 400,
        shutdown_delay: Duration::from_secs(5),
    };
}

impl Default for ProxySettings {
    fn default() -> Self {
        Self::DEFAULT
    }
}
