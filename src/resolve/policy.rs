//! What the user's flags say about how to probe.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::{ApiResource, Snapshot, WebhookId};

/// The settings for probes. A name in these fields can be that of a webhook or of a configuration.
#[derive(Clone, Debug, Default)]
pub struct ProbePolicy {
    pub ignored: Vec<String>,
    pub handshake_only: Vec<String>,
    pub objects: BTreeMap<String, Value>,
    /// Whether to pad reviews, to find a network path that loses large packets. `check` does.
    /// `serve` does not, because it sends thousands and sees such losses in the API server's
    /// counters.
    pub pads_reviews: bool,
    pub preferred_writes: PreferredWrites,
}

/// The writes that `-n` and `--resource` ask about. A test write tries these first, because they match
/// no webhook that those flags have left out.
#[derive(Clone, Debug, Default)]
pub struct PreferredWrites {
    pub namespace: Option<String>,
    pub resources: Vec<ApiResource>,
}

impl ProbePolicy {
    /// The object of `--probe-object`.
    pub fn supplied_object(&self, webhook: &WebhookId) -> Option<&Value> {
        self.objects.get(&webhook.name).or(self.objects.get(&webhook.configuration))
    }

    /// The names of the webhooks that must get no review, from a probe or through a dry run.
    pub fn excluded_from_reviews(&self) -> Vec<String> {
        [&self.ignored[..], &self.handshake_only].concat()
    }

    /// Points out names that match nothing. After a typo, a webhook would be probed in a way that the
    /// user meant to rule out.
    pub fn notes(&self, snapshot: &Snapshot) -> Vec<String> {
        let ignored = self.ignored.iter().map(|name| ("--ignore", name));
        let handshake_only = self.handshake_only.iter().map(|name| ("--handshake-only", name));
        let supplied = self.objects.keys().map(|name| ("--probe-object", name));
        (ignored.chain(handshake_only).chain(supplied))
            .filter(|(_, name)| !snapshot.callees().any(|webhook| webhook.id.is_named(name)))
            .filter(|(_, name)| !snapshot.policies.iter().any(|bound| bound.binding.is_named(name)))
            .map(|(flag, name)| format!("{flag}: no webhook or configuration is named {name}."))
            .collect()
    }
}
