//! What an APIService has beyond its Service and its caBundle.

use jiff::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub struct AggregatedApi {
    /// Such as `metrics.k8s.io/v1beta1`.
    pub api_version: String,
    pub skips_tls_verification: bool,
    /// `None` in a manifest, and until the API server has checked it for the first time.
    pub availability: Option<Availability>,
}

impl AggregatedApi {
    /// How long the API server's own check of an aggregated API waits for an answer.
    pub const CHECK_TIMEOUT_SECONDS: i64 = 5;
    /// What follows when one is down.
    pub const EFFECT: &str =
        "holds up deleted namespaces, and breaks discovery for Helm and kubectl";
}

/// The condition `Available`. The API server calls the aggregated API every 30 s to set it, and
/// passes no request on while it is false.
#[derive(Clone, Debug, PartialEq)]
pub struct Availability {
    pub is_available: bool,
    pub message: String,
    pub since: Option<Timestamp>,
}
