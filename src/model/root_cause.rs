//! What is wrong with a cluster, reported once for each backend and not for each of its webhooks. The
//! JSON form is a released interface.

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{
    catalogue::Code, failure_policy::FailurePolicy, finding::Finding, status::Status,
    webhook::BackendName, webhook_report::WebhookReport,
};

/// One fault of one Service or URL host, with all the webhooks that it breaks.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RootCause {
    #[serde(rename = "service")]
    pub backend: BackendName,
    /// The findings of its webhooks, merged so that there is one fix, one bypass and one undo.
    #[serde(flatten)]
    pub finding: Finding,
    /// The worst among its webhooks: failing or degraded.
    pub status: Status,
    /// `Fail` if writes are refused. Some faults refuse them even though the webhook has `Ignore`.
    pub failure_policy: FailurePolicy,
    #[serde(serialize_with = "names")]
    pub webhooks: Vec<Arc<WebhookReport>>,
    /// The resources whose writes are refused.
    pub blocks: ResourceList,
    /// The resources whose writes pass without the webhooks that fail open.
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    pub unchecked: ResourceList,
    /// It has been broken at least since this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// What happened at that time, as a clause: "the certificate expired".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<String>,
    /// The other broken backends whose webhooks would refuse this one's fix.
    pub after: Vec<BackendName>,
}

impl RootCause {
    /// "blocks pods, secrets", or "fails open for pods". At most `shown` resources are named, apart
    /// from the vital ones.
    pub fn effect(&self, shown: usize) -> String {
        self.effect_on(|resources| resources.described(shown))
    }

    /// Like `effect`, with one resource, and "some" in place of the words on namespaces and selectors.
    pub fn shortest_effect(&self) -> String {
        self.effect_on(|resources| {
            let some =
                if resources.only_where.is_empty() || resources.are_gone { "" } else { "some " };
            let everywhere = ResourceList { only_where: String::new(), ..resources.clone() };
            format!("{some}{}", everywhere.described(1))
        })
    }

    fn effect_on(&self, describe: impl Fn(&ResourceList) -> String) -> String {
        let at_times = if self.status == Status::Degraded { "at times " } else { "" };
        let (blocks, fails) = match self.finding.code == Code::DrainTakesDown {
            true => ("would block", "would fail"),
            false => ("blocks", "fails"),
        };
        match self.failure_policy {
            FailurePolicy::Fail => format!("{at_times}{blocks} {}", describe(&self.blocks)),
            FailurePolicy::Ignore => {
                format!("{at_times}{fails} open for {}", describe(&self.unchecked))
            }
        }
    }
}

/// The printed bypasses that have been applied to the webhooks of one backend, and not undone.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ActiveBypass {
    #[serde(rename = "service")]
    pub backend: BackendName,
    /// `bypass-active`. Its fix has the one command that undoes them all, unless their annotations
    /// cannot be read.
    #[serde(flatten)]
    pub finding: Finding,
    #[serde(serialize_with = "names")]
    pub webhooks: Vec<Arc<WebhookReport>>,
    /// When the earliest of them was applied, if the configurations' managedFields record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

fn names<S: Serializer>(webhooks: &[Arc<WebhookReport>], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(webhooks.iter().map(|webhook| &webhook.id.name))
}

/// Resources as kubectl names them, such as `deployments.apps`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceList {
    /// Pods, leases, nodes and wildcards. A cluster cannot run without these, so they are never left
    /// out of a list.
    pub vital: Vec<String>,
    pub others: Vec<String>,
    /// The cluster serves none of them, as after an uninstall that left the configuration behind.
    pub are_gone: bool,
    /// A description of the selectors, if all of the webhooks have the same ones, such as " in
    /// namespace shop".
    pub only_where: String,
}

impl ResourceList {
    pub fn is_empty(&self) -> bool {
        self.vital.is_empty() && self.others.is_empty()
    }

    /// The vital resources, then others up to `shown` in all, and how many more there are.
    pub fn described(&self, shown: usize) -> String {
        let all = self.vital.iter().chain(&self.others);
        let listed = super::text::list(all, shown.max(self.vital.len()).max(1));
        match (self.is_empty(), self.are_gone) {
            (true, _) => "nothing".into(),
            (false, true) => format!("{listed} (no longer served)"),
            (false, false) => listed + &self.only_where,
        }
    }
}

impl fmt::Display for ResourceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.described(usize::MAX))
    }
}

impl Serialize for ResourceList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
