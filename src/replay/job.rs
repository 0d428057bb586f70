//! Injected containers that may keep a Job from ending.

use super::{replayer::Replay, step::WebhookFinding};
use crate::model::{Code, Finding, text};

impl Replay<'_> {
    /// Call this only for a Job, or for a pod that is meant to end. A native sidecar does not count, because it is
    /// an init container and Kubernetes stops it.
    pub fn injected_containers(&self) -> Vec<WebhookFinding> {
        let findings = self.steps.iter().filter_map(|step| {
            let added = step.changes().iter().filter(|change| {
                change.old.is_none()
                    && change.path.is_item()
                    && change.path.field_names().next_back() == Some("containers")
                    && change.path.get(&self.end).is_some()
            });
            let names = text::list(added.filter_map(|change| change.new.as_ref()?["name"].as_str()), 5);
            let message = format!(
                "Webhook {} adds the container {}. Unless that container stops by itself, the pod never ends.",
                step.webhook.id.name,
                self.censor.text(&names)
            );
            (!names.is_empty()).then(|| WebhookFinding::new(&step.webhook, Finding::with_advice(Code::JobMayNotFinish, message)))
        });
        findings.collect()
    }
}
