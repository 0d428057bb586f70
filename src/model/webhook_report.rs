//! The verdict on one webhook and its replicas. Its JSON form is a released interface.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{
    catalogue::{Code, Link, Severity},
    failure_policy::FailurePolicy,
    finding::Finding,
    history::History,
    status::Status,
    text,
    webhook::{Webhook, WebhookId},
};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookReport {
    #[serde(flatten)]
    pub id: WebhookId,
    pub failure_policy: FailurePolicy,
    pub timeout_seconds: i64,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed_by: Option<ConfirmedBy>,
    /// The evidence for the status, in a sentence or two.
    pub rests_on: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub real_calls: Option<RealCallsReport>,
    /// The Service and port, or the URL.
    pub destination: String,
    /// The requests that it intercepts: "CREATE, UPDATE of pods".
    pub intercepts: String,
    pub api_server_path: ApiServerPath,
    /// The most severe finding comes first.
    pub findings: Vec<Finding>,
    pub backends: Vec<BackendReport>,
    /// The pods that its Service selects, and that get no calls because they are not ready.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unready_pods: Vec<UnreadyPod>,
    /// When the CA that signed the backends' certificates expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_expires_at: Option<Timestamp>,
    /// The state of each step of the call, in order. A webhook with a URL has no steps for the
    /// Service, the port or the endpoints.
    #[serde(skip)]
    pub links: Vec<(Link, LinkState)>,
    #[serde(skip)]
    pub webhook: Arc<Webhook>,
    /// Why no test write was sent for this webhook, for the report's notes.
    #[serde(skip)]
    pub why_no_test_write: Option<String>,
    /// The API server was too busy for a test write, or did not answer it.
    #[serde(skip)]
    pub test_write_was_interrupted: bool,
    /// Empty outside `serve`.
    #[serde(skip)]
    pub history: History,
}

impl WebhookReport {
    pub fn has(&self, severity: Severity) -> bool {
        self.findings.iter().any(|finding| finding.severity == severity)
    }

    /// The findings that say why it is broken: its errors, or else the first finding. They are at
    /// the start of `findings`.
    pub fn faults(&self) -> impl Iterator<Item = &Finding> + Clone {
        let errors = self.findings.iter().take_while(|finding| finding.is_error()).count();
        self.findings.iter().take(if self.status.is_broken() { errors.max(1) } else { 0 })
    }

    /// The findings that follow its `faults`.
    pub fn other_findings(&self) -> impl Iterator<Item = &Finding> + Clone {
        self.findings.iter().skip(self.faults().count())
    }

    pub fn awaits_probe(&self) -> bool {
        self.backends.iter().any(|backend| backend.result == ProbeResult::Pending)
    }

    /// Whether writes are refused while this webhook fails, instead of passing unchecked.
    pub fn fails_closed(&self) -> bool {
        self.webhook.fails_closed()
            || self.findings.iter().any(|finding| finding.blocks_despite_ignore)
    }

    pub fn serving_expires_at(&self) -> Option<Timestamp> {
        self.backends.iter().filter_map(|backend| backend.certificate_expires_at).min()
    }
}

/// How admitwatch saw the API server itself call the webhook, if that evidence decided the status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConfirmedBy {
    TestWrite,
    Counters,
    /// The condition `Available` of an APIService.
    Availability,
}

/// The calls that the API server has counted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RealCallsReport {
    pub calls: u64,
    /// These include the calls that failed open.
    pub failures: u64,
    pub failed_open: u64,
    pub over_seconds: u64,
    #[serde(serialize_with = "seconds", skip_serializing_if = "Option::is_none")]
    pub mean_seconds: Option<Duration>,
    /// 99% of the calls took at most this long. It is a bucket boundary of the API server's
    /// histogram.
    #[serde(serialize_with = "seconds", skip_serializing_if = "Option::is_none")]
    pub p99_at_most_seconds: Option<Duration>,
}

impl RealCallsReport {
    /// "120 in the last 3 h, of which 2 failed. They took 40 ms on average…"
    pub fn described(&self, timeout: Duration) -> String {
        let over = text::duration(Duration::from_secs(self.over_seconds));
        let failed = if self.failures == 0 { "none".into() } else { self.failures.to_string() };
        let counted = format!("{} in the last {over}, of which {failed} failed.", self.calls);
        let Some(mean) = self.mean_seconds.map(text::duration) else { return counted };
        let most = self.p99_at_most_seconds.map(text::duration);
        let most = most.map(|most| format!(", and 99% took at most {most}")).unwrap_or_default();
        let timeout = text::duration(timeout);
        format!("{counted} They took {mean} on average{most}; the timeout is {timeout}.")
    }
}

/// Whether the API server's own network path to the backends was tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ApiServerPath {
    Works,
    Broken,
    Untested,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    /// The step was seen to work. A failure at a later step is not taken as proof of that.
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
    pub result: ProbeResult,
    pub review_sent: bool,
    pub seconds: Timings,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expires_at: Option<Timestamp>,
    /// Why the API server's network path to this backend was not tested, for the report's notes.
    #[serde(skip)]
    pub why_path_is_untested: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnreadyPod {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// For example a crash loop, an OOM kill or a lack of nodes.
    pub reason: String,
    pub restarts: u32,
}

/// How the probe of one replica ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeResult {
    Pending,
    HandshakeOnly,
    Allowed,
    Denied,
    Converted,
    Failed(Code),
}

impl ProbeResult {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "not probed yet",
            Self::HandshakeOnly => "handshake only",
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::Converted => "converted",
            Self::Failed(code) => code.as_str(),
        }
    }
}

impl Serialize for ProbeResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// How long each phase of a probe took; `None` for a phase that did not run or cannot be seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Timings {
    #[serde(serialize_with = "seconds")]
    pub connect: Option<Duration>,
    #[serde(serialize_with = "seconds")]
    pub tls: Option<Duration>,
    #[serde(serialize_with = "seconds")]
    pub answer: Option<Duration>,
}

impl Timings {
    pub fn total(&self) -> Duration {
        [self.connect, self.tls, self.answer].into_iter().flatten().sum()
    }
}

fn seconds<S: Serializer>(span: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    span.map(|span| span.as_micros() as f64 / 1e6).serialize(serializer)
}
