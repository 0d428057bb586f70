//! Collects the opinions, without keeping the objects.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde_json::Value;

use super::{
    examine::{Opinion, Opinions},
    remedy::{PodOwner, WorkloadRemedy},
    result::{MissedObject, MissedReport, Unanswered},
};
use crate::{
    client::ClientError,
    fields::workload,
    model::{
        ApiResource, Code, Fix, KubeContext, SCHEMA_VERSION, Webhook, WebhookId, json::text_at,
        text,
    },
};

#[derive(Default)]
pub struct Tally {
    examined: usize,
    /// Each with the direct owner, if it is a pod that has one.
    listed: Vec<(MissedObject, Option<PodOwner>)>,
    advice: HashMap<Code, Arc<Fix>>,
    gaps: BTreeMap<WebhookId, Gap>,
}

/// What one webhook was not asked about.
#[derive(Default)]
struct Gap {
    objects: usize,
    unlisted_resources: Vec<String>,
    first_reason: Option<String>,
}

impl Tally {
    pub fn add(&mut self, object: &Value, opinions: &Opinions) {
        self.examined += usize::from(
            opinions.iter().any(|(_, opinion)| !matches!(opinion, Opinion::CannotTell(_))),
        );
        for (webhook, opinion) in opinions {
            match opinion {
                Opinion::Fine => {}
                Opinion::CannotTell(reason) => self.gap(webhook, reason).objects += 1,
                Opinion::Missed { code, message } => self.list(object, webhook, *code, message),
            }
        }
    }

    fn list(&mut self, object: &Value, webhook: &Webhook, code: Code, message: &Arc<str>) {
        let owner = workload::controller_of(object).map(|(owner, _)| owner);
        let entry = MissedObject {
            api_version: text_at(object, "/apiVersion").into(),
            kind: text_at(object, "/kind").into(),
            namespace: object["metadata"]["namespace"].as_str().map(Into::into),
            name: text_at(object, "/metadata/name").into(),
            owner: owner.as_ref().map(ToString::to_string),
            configuration: webhook.id.configuration.clone(),
            webhook: webhook.id.name.clone(),
            code,
            message: message.clone(),
            fix: self.advice.entry(code).or_insert_with(|| Arc::new(code.advice().into())).clone(),
        };
        let pod_owner = owner.filter(|_| workload::is_pod(object)).zip(entry.namespace.as_ref());
        let pod_owner = pod_owner.map(|(owner, namespace)| owner.object_name(namespace));
        self.listed.push((entry, pod_owner));
    }

    fn gap(&mut self, webhook: &Webhook, reason: &str) -> &mut Gap {
        let gap = self.gaps.entry(webhook.id.clone()).or_default();
        gap.first_reason.get_or_insert_with(|| reason.into());
        gap
    }

    pub fn has_nothing_to_ask(&mut self, webhook: &Webhook) {
        let reason = "it covers only Secrets, Events, subresources or deletions. Of those, --resource can name the first two";
        self.gap(webhook, reason).unlisted_resources.push("what it covers".into());
    }

    pub fn could_not_list(
        &mut self,
        resource: &ApiResource,
        webhooks: &[Arc<Webhook>],
        error: &ClientError,
    ) {
        for webhook in webhooks {
            self.gap(webhook, &format!("a list failed: {error}"))
                .unlisted_resources
                .push(resource.plural.clone());
        }
    }

    /// The owners of the reported pods, each with whether a webhook would deny one of its pods.
    pub fn owners_of_listed_pods(&self) -> HashMap<PodOwner, bool> {
        let mut owners = HashMap::new();
        for (entry, owner) in &self.listed {
            if let Some(owner) = owner {
                *owners.entry(owner.clone()).or_default() |= entry.code == Code::ValidationMissed;
            }
        }
        owners
    }

    pub fn report(
        self,
        remedies: &HashMap<PodOwner, WorkloadRemedy>,
        context: &KubeContext,
        notes: Vec<String>,
    ) -> MissedReport {
        let mut fixes = HashMap::new();
        let objects = self.listed.into_iter().map(|(mut entry, owner)| {
            if let Some((owner, remedy)) = owner.and_then(|owner| remedies.get_key_value(&owner)) {
                entry.owner = Some(remedy.workload.to_string());
                let fix = fixes.entry(owner).or_insert_with(|| {
                    let mut fix = remedy.fix.clone();
                    fix.set_context(context);
                    Arc::new(fix)
                });
                entry.fix = fix.clone();
            }
            entry
        });
        let unanswered = self.gaps.into_iter().map(|(id, gap)| {
            let objects = (gap.objects > 0).then(|| text::count(gap.objects, "object"));
            let what = text::list(objects.into_iter().chain(gap.unlisted_resources), 5);
            let reason = gap.first_reason.unwrap_or_default();
            let message = format!(
                "admitwatch cannot tell what webhook {} would do with {what}, because {}.",
                id.name,
                reason.trim_end_matches('.')
            );
            Unanswered { configuration: id.configuration, webhook: id.name, message }
        });
        let (objects, unanswered) = (objects.collect(), unanswered.collect());
        MissedReport {
            schema_version: SCHEMA_VERSION,
            examined: self.examined,
            objects,
            unanswered,
            notes,
        }
    }
}
