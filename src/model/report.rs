//! The result of a check. Its JSON form is a released interface.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    blocker_reports::{self, BlockedWorkload, PolicyReport},
    names::{ApiResource, ShortName},
    objects::Namespaces,
    root_cause::{ActiveBypass, RootCause},
    snapshot::Origin,
    webhook_report::WebhookReport,
};

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub schema_version: u32,
    pub generated_at: Timestamp,
    /// The kubeconfig's context. There is none in a pod, or for files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    pub gate: Gate,
    pub reason: String,
    /// `None` for files, where nothing is called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
    /// Why this report is out of date, if admitwatch can no longer read changes from the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<String>,
    /// Why the check has no result. It is set when an API server error kept a fail-closed webhook
    /// from being checked, and no other webhook is known to block writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub could_not_check: Option<String>,
    /// What was not tested, and why.
    pub notes: Vec<String>,
    /// The one to fix first is on top.
    pub causes: Vec<RootCause>,
    pub bypasses: Vec<ActiveBypass>,
    pub webhooks: Vec<Arc<WebhookReport>>,
    #[serde(serialize_with = "blocker_reports::as_api_services")]
    pub api_services: Vec<Arc<WebhookReport>>,
    pub policies: Vec<PolicyReport>,
    pub blocked: Vec<BlockedWorkload>,
    #[serde(skip)]
    pub origin: Origin,
    /// Some webhooks could not be listed, so a strict gate stays closed.
    #[serde(skip)]
    pub incomplete: bool,
    /// The number of live tokio tasks in `serve`. It is exported as a metric so that a leak shows:
    /// it should grow only with the number of backends.
    #[serde(skip)]
    pub tasks: usize,
    #[serde(skip)]
    pub namespaces: Option<Arc<Namespaces>>,
    #[serde(skip)]
    pub resources: Arc<Vec<ApiResource>>,
    #[serde(skip)]
    pub short_names: Arc<BTreeSet<ShortName>>,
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
