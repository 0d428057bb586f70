//! The values that are silently overwritten or dropped during a write.

use std::sync::Arc;

use serde_json::Value;

use super::{
    defaults::{self, is_zero},
    replayer::Replay,
    self_check::SelfCheck,
    sent_write::UserInput,
    step::WebhookFinding,
};
use crate::{
    fields::{Change, FieldPath, differences, is_built_in, pattern},
    model::{Code, Finding, Kind, Webhook, text},
};

const MAX_VALUES_NAMED: usize = 5;

/// Which lost values to report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// Only the values that the user set and a webhook removed. Many webhooks exist to overwrite values, so
    /// `preflight` does not warn of that.
    DroppedFromInput,
    Any,
}

/// Whether a webhook may have dropped a value of `manifest`, so that a replay is worth its cost.
pub fn lacks_a_written_value(manifest: &Value, result: &Value) -> bool {
    let mut written = manifest.clone();
    if is_built_in(manifest) {
        defaults::normalize(&mut written);
    }
    differences(&written, result).iter().any(|change| {
        // A dropped value may come back as its default. A CRD's defaults are not known until the replay, so any
        // changed value of a custom resource counts.
        let is_default = || {
            let mut without = written.clone();
            change.path.set(&mut without, None);
            defaults::fill_built_in(&mut without);
            !is_built_in(manifest) || change.path.get(&without) == change.new.as_ref()
        };
        change.old.is_some()
            && !change.is_only_structure()
            && !change.path.is_within_pattern("status")
            && (change.new.is_none() || is_default())
    })
}

impl Replay<'_> {
    /// One finding for each webhook that overwrites or drops values.
    pub fn overwritten(&self, wanted: Loss) -> Vec<WebhookFinding> {
        // What the user and the webhooks have asked for so far, without any defaults.
        let mut asked_for = self.write.input.object().into_owned();
        self.chain.built_ins.normalize(&mut asked_for);
        let mut earlier: Vec<(&Arc<Webhook>, &Change)> = Vec::new();
        let mut findings = Vec::new();
        for step in &self.steps {
            let losses = step.changes().iter().filter_map(|change| {
                let old = change
                    .path
                    .get(&asked_for)
                    .and(change.old.as_ref())
                    .filter(|_| self.is_loss(change))?;
                let setter =
                    earlier.iter().rev().find(|(_, other)| change.path.is_within(&other.path));
                let whose = match setter {
                    Some((setter, _)) if setter.id == step.webhook.id => return None,
                    Some((setter, _)) => format!("which webhook {} set", setter.id.name),
                    None if self.may_be_default(&change.path, old) => return None,
                    None => "which is in the input".into(),
                };
                let is_dropped_from_input = setter.is_none() && change.new.is_none();
                (wanted == Loss::Any || is_dropped_from_input)
                    .then(|| self.describe_loss(change, old, &whose))
            });
            let losses: Vec<_> = losses.collect();
            if !losses.is_empty() {
                let more = losses.len().saturating_sub(MAX_VALUES_NAMED);
                let named: Vec<_> = losses.into_iter().take(MAX_VALUES_NAMED).collect();
                let more = (more > 0)
                    .then(|| format!(" It does so for {} more.", text::count(more, "value")));
                let message = format!(
                    "Webhook {} {}.{}",
                    step.webhook.id.name,
                    named.join(". It "),
                    more.unwrap_or_default()
                );
                findings.push(WebhookFinding::new(
                    &step.webhook,
                    Finding::with_advice(Code::MutationOverwritten, message),
                ));
            }
            for change in step.changes() {
                change.apply_to(&mut asked_for);
                earlier.push((&step.webhook, change));
            }
        }
        findings
    }

    /// A value that a later webhook puts back, or that has only moved in its list, is not lost.
    fn is_loss(&self, change: &Change) -> bool {
        let Some(old) = &change.old else { return false };
        let end = self.write.outcome.dry_run_object().unwrap_or(&self.end);
        let item = change.path.innermost_item();
        let list = item.parent();
        let has_item = list
            .get(end)
            .zip(item.get(&self.start))
            .is_some_and(|(list, item)| pattern::all(list, "*").contains(&item));
        // A wrapper moves a container's command into its arguments.
        let is_moved = change.path.is_item()
            && old
                .as_str()
                .zip(list.innermost_item().get(end))
                .is_some_and(|(word, around)| pattern::strings(around).contains(&word));
        !(change.is_only_structure()
            || (item.is_item() && has_item)
            || is_moved
            || change.only_reorders()
            || change.is_new_timestamp()
            || change.path.is_within_pattern("status")
            || change.path.is_within_pattern("metadata/managedFields")
            || change.path.get_at_any_position(end).contains(&old))
    }

    fn may_be_default(&self, path: &FieldPath, value: &Value) -> bool {
        let UserInput::Stored(_) = self.write.input else { return false };
        let mut object = self.start.clone();
        path.set(&mut object, None);
        self.chain.built_ins.fill_defaults(&mut object);
        path.get(&object) == Some(value)
    }

    fn describe_loss(&self, change: &Change, old: &Value, whose: &str) -> String {
        let (path, quote) =
            (self.censor.path(&change.path), |value| self.censor.quote(&change.path, value));
        match &change.new {
            None => format!("drops {path}, {whose}"),
            Some(new) => format!("changes {path}, {whose}, from {} to {}", quote(old), quote(new)),
        }
    }

    /// The values that a webhook sets and that the API server's result lacks.
    pub fn dropped_by_api_server(&self, check: &SelfCheck) -> Vec<WebhookFinding> {
        let mutating = self.steps.iter().filter(|step| step.webhook.id.kind == Kind::Mutating);
        let findings = mutating.filter_map(|step| {
            let lacking = check.unexplained.iter().filter(|lost| {
                let is_set = |change: &Change| change.new.is_some() && lost.path.is_within(&change.path);
                lost.new.is_none() && lost.old.as_ref().is_some_and(|old| !is_zero(old)) && step.changes().iter().any(is_set)
            });
            let paths = text::list(lacking.map(|lost| self.censor.path(&lost.path)), MAX_VALUES_NAMED);
            let message = format!(
                "Webhook {} sets {paths}, and the API server's result lacks that. The API server \
                 silently drops a field that it does not know.",
                step.webhook.id.name
            );
            let fix = "Check the spelling in the webhook's settings, and whether this Kubernetes version has the field.";
            (!paths.is_empty()).then(|| WebhookFinding::new(&step.webhook, Finding::new(Code::MutationOverwritten, message, fix)))
        });
        findings.collect()
    }
}
