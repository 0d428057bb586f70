//! The verdict on every webhook. Its JSON form is a released interface.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{
    ApiResource, FailurePolicy, Finding, History, Namespaces, Origin, Severity, Webhook, WebhookId,
};

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub schema_version: u32,
    pub generated_at: Timestamp,
    pub gate: Gate,
    pub reason: String,
    /// `None` for files, where nothing is called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
    /// Why this report no longer follows the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<String>,
    /// What was not tested, and why.
    pub notes: Vec<String>,
    pub webhooks: Vec<Arc<WebhookReport>>,
    #[serde(skip)]
    pub origin: Origin,
    /// Some webhooks could not be listed, so a strict gate stays closed.
    #[serde(skip)]
    pub incomplete: bool,
    /// How many tasks the monitor had, which should follow the number of backends.
    #[serde(skip)]
    pub tasks: usize,
    #[serde(skip)]
    pub namespaces: Option<Arc<Namespaces>>,
    #[serde(skip)]
    pub resources: Arc<Vec<ApiResource>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Open,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Via {
    /// Dial each backend, and test the API server's path to it where permitted
    Direct,
    /// Reach backends only through the API server: pods/proxy and port-forward
    ApiServer,
}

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

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookReport {
    #[serde(flatten)]
    pub id: WebhookId,
    pub failure_policy: FailurePolicy,
    pub timeout_seconds: i64,
    pub status: Status,
    /// The Service and port, or the URL.
    pub destination: String,
    /// The requests that it intercepts: "CREATE, UPDATE of pods".
    pub intercepts: String,
    pub api_server_path: PathTest,
    /// Worst first.
    pub findings: Vec<Finding>,
    pub backends: Vec<BackendReport>,
    /// When the CA that vouches for the backends runs out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_expires_at: Option<Timestamp>,
    /// From the configuration to the answer. A URL has no Service, port or endpoints.
    #[serde(skip)]
    pub chain: Vec<(Link, LinkState)>,
    #[serde(skip)]
    pub webhook: Arc<Webhook>,
    /// Empty outside `serve`.
    #[serde(skip)]
    pub history: History,
}

impl WebhookReport {
    pub fn has(&self, severity: Severity) -> bool {
        self.findings.iter().any(|finding| finding.severity == severity)
    }

    pub fn awaits_probe(&self) -> bool {
        self.backends.iter().any(|backend| backend.result == BackendReport::PENDING)
    }

    /// Whether its faults refuse writes, and do not merely let them pass unchecked.
    pub fn fails_closed(&self) -> bool {
        self.webhook.fails_closed() || self.findings.iter().any(|finding| finding.fatal)
    }

    pub fn serving_expires_at(&self) -> Option<Timestamp> {
        self.backends.iter().filter_map(|backend| backend.certificate_expires_at).min()
    }
}

/// Whether the API server's own network path to the backends was tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PathTest {
    Works,
    Broken,
    Untested,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Configuration,
    Service,
    Port,
    Endpoints,
    Network,
    Tls,
    Answer,
}

impl Link {
    pub const ALL: [Self; 7] = [
        Self::Configuration,
        Self::Service,
        Self::Port,
        Self::Endpoints,
        Self::Network,
        Self::Tls,
        Self::Answer,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Configuration => "configuration",
            Self::Service => "Service",
            Self::Port => "port",
            Self::Endpoints => "endpoints",
            Self::Network => "network",
            Self::Tls => "TLS",
            Self::Answer => "answer",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    Works,
    Broken,
    Untested,
}

impl LinkState {
    pub fn mark(self) -> &'static str {
        match self {
            Self::Works => "✓",
            Self::Broken => "✗",
            Self::Untested => "·",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BackendReport {
    pub address: String,
    pub pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub status: Status,
    /// What happened, in a few words: "allowed", "handshake only", "cert-expired".
    pub result: &'static str,
    pub review_sent: bool,
    pub seconds: Phases,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expires_at: Option<Timestamp>,
}

impl BackendReport {
    pub const PENDING: &str = "not probed yet";
}

/// How long each phase of a probe took; `None` for a phase that did not run or cannot be seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Phases {
    #[serde(serialize_with = "seconds")]
    pub connect: Option<Duration>,
    #[serde(serialize_with = "seconds")]
    pub tls: Option<Duration>,
    #[serde(serialize_with = "seconds")]
    pub answer: Option<Duration>,
}

impl Phases {
    pub fn total(&self) -> Duration {
        [self.connect, self.tls, self.answer].into_iter().flatten().sum()
    }
}

fn seconds<S: Serializer>(span: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    span.map(|span| span.as_micros() as f64 / 1e6).serialize(serializer)
}
