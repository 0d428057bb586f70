//! A configuration that is rewritten or recreated again and again.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::difference::{self, Difference};
use crate::model::{Code, Command, Finding, Fix, Kind, Webhook, WebhookId, text};

const WINDOW: SignedDuration = SignedDuration::from_mins(5);
/// This many changes within the window are churn, so no more need to be kept.
const THRESHOLD: usize = 10;

#[derive(Default)]
pub struct Churn {
    configurations: HashMap<(Kind, String), Record>,
}

struct Record {
    /// The webhooks as they were last seen. A deleted configuration is remembered for `WINDOW`, in
    /// case it is created again.
    webhooks: Vec<Arc<Webhook>>,
    deleted: Option<Timestamp>,
    changes: VecDeque<Change>,
}

struct Change {
    at: Timestamp,
    what: Vec<Difference>,
    /// The two latest writers. managedFields has only whole seconds, so when two managers overwrite
    /// each other it does not tell which was last.
    managers: Vec<String>,
}

impl Churn {
    /// `webhooks` must be all of the cluster's webhooks, sorted as in a snapshot.
    pub fn observe(&mut self, webhooks: &[Arc<Webhook>], now: Timestamp) {
        let mut missing = std::mem::take(&mut self.configurations);
        for current in webhooks.chunk_by(|a, b| same_configuration(&a.id, &b.id)) {
            let Some(key) = current.first().map(|webhook| key(&webhook.id)) else { continue };
            let changes = match missing.remove(&key) {
                Some(record) => record.changes_with(current, now),
                None => VecDeque::new(),
            };
            self.configurations
                .insert(key, Record { webhooks: current.into(), deleted: None, changes });
        }
        missing.retain(|_, record| is_recent(*record.deleted.get_or_insert(now), now));
        self.configurations.extend(missing);
    }

    /// Records one write to one configuration. Snapshots alone would miss a write that is
    /// overwritten before the next snapshot.
    pub fn record_write(&mut self, webhooks: &[Arc<Webhook>], now: Timestamp) {
        let Some(key) = webhooks.first().map(|webhook| key(&webhook.id)) else { return };
        if let Some(record) = self.configurations.remove(&key) {
            let changes = record.changes_with(webhooks, now);
            self.configurations
                .insert(key, Record { webhooks: webhooks.into(), deleted: None, changes });
        }
    }

    pub fn finding(&self, id: &WebhookId, now: Timestamp) -> Option<Finding> {
        let changes = &self.configurations.get(&key(id))?.changes;
        if changes.iter().filter(|change| is_recent(change.at, now)).count() < THRESHOLD {
            return None;
        }
        let what: BTreeSet<_> = changes.iter().flat_map(|change| &change.what).collect();
        let managers: BTreeSet<_> = changes.iter().flat_map(|change| &change.managers).collect();
        let mut message = format!(
            "Configuration {} has changed at least {THRESHOLD} times in five minutes: {}",
            id.configuration,
            text::list(&what, 5),
        );
        if !managers.is_empty() {
            let names = managers.iter().map(|manager| text::excerpt(manager, 128));
            message = format!("{message}. It is written by {}", text::list(names, 5));
        }
        let advice = if what.iter().all(|w| matches!(w, Difference::Order(_))) {
            "Only the order changes, so have the controller that writes it sort the list."
        } else {
            Code::ConfigurationChurn.advice()
        };
        let watch = Command::kubectl_on(&["get"], &id.declaring_object());
        let fix = Fix::say(format!("{advice} To see each write:")).then_run(watch.args(&[
            "--watch",
            "--show-managed-fields",
            "-o",
            "yaml",
        ]));
        Some(Finding::new(Code::ConfigurationChurn, message + ".", fix))
    }
}

impl Record {
    fn changes_with(mut self, current: &[Arc<Webhook>], now: Timestamp) -> VecDeque<Change> {
        let Some((old, new)) = self.webhooks.first().zip(current.first()) else {
            return self.changes;
        };
        if self.deleted.is_none() && Arc::ptr_eq(old, new) {
            return self.changes;
        }
        let (old, new) = (&old.configuration, &new.configuration);
        let mut what = difference::between(&self.webhooks, current);
        if self.deleted.is_some() || old.created != new.created {
            what.push(Difference::Recreated);
        }
        if !what.is_empty() {
            let managers = new.managers.iter().take(2).cloned().collect();
            self.changes.push_back(Change { at: now, what, managers });
            self.changes.drain(..self.changes.len().saturating_sub(THRESHOLD));
        }
        self.changes
    }
}

fn key(id: &WebhookId) -> (Kind, String) {
    (id.kind, id.configuration.clone())
}

fn same_configuration(a: &WebhookId, b: &WebhookId) -> bool {
    a.kind == b.kind && a.configuration == b.configuration
}

fn is_recent(then: Timestamp, now: Timestamp) -> bool {
    now.duration_since(then) <= WINDOW
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixture::{selector, webhook};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Shows two states in turn, null for "deleted", one every `gap` seconds.
    fn flip(states: [Value; 2], changes: i64, gap: i64) -> Churn {
        let mut churn = Churn::default();
        for (step, state) in (0..=changes).zip(states.iter().cycle()) {
            churn.observe(
                &Vec::from_iter(state.is_object().then(|| webhook("a", state))),
                at(step * gap),
            );
        }
        churn
    }

    fn message(churn: &Churn, second: i64) -> String {
        churn
            .finding(&webhook("a", &json!({})).id, at(second))
            .map(|f| f.message)
            .unwrap_or_default()
    }

    #[test]
    fn ten_changes_within_five_minutes_are_churn_until_they_age() {
        let timeouts = || [json!({}), json!({"timeoutSeconds": 3})];
        assert!(message(&flip(timeouts(), 10, 1), 10).ends_with(": timeoutSeconds."));
        assert_eq!(message(&flip(timeouts(), 10, 1), 302), "");
        assert_eq!(message(&flip(timeouts(), 9, 1), 9), "");
        assert_eq!(message(&flip(timeouts(), 20, 60), 1200), "");
        assert_eq!(message(&flip([json!({}), json!({})], 20, 1), 20), "");
    }

    #[test]
    fn says_how_it_changes() {
        let values = |values| json!({"objectSelector": selector("a", "In", values)});
        for (states, words) in [
            ([values(&["x", "y"]), values(&["y", "x"])], ": only the order of objectSelector."),
            ([values(&["x", "y"]), values(&["x"])], ": objectSelector."),
            ([json!({}), Value::Null], ": it is deleted and created again."),
        ] {
            let message = message(&flip(states, 20, 1), 20);
            assert!(message.ends_with(words), "{message}");
        }
    }
}
