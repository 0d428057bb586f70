//! Names the webhook whose patch gets an object refused, in a finding.

use std::sync::Arc;

use super::{
    culprits::{Culprits, Objector, Patch},
    replayer::Replay,
    sent_write::{SentWrite, WriteMethod},
    server_outcome::ServerOutcome,
    step::{ChainStep, StepOutcome, WebhookFinding},
};
use crate::{
    fields::{differences, workload},
    model::{Code, Finding, Kind, Severity, Webhook, text, without_repeats},
    rejection::{Denier, Objection, RejectionKind},
};

/// Takes the place of the advice to change the object.
pub const CAUSE_IS_A_PATCH: &str =
    "The cause is a webhook's patch, and not the manifest. See the finding on that patch.";
const MAX_CHANGES_NAMED: usize = 4;

#[derive(Default)]
pub struct Blame {
    pub findings: Vec<WebhookFinding>,
    /// A note for the user if a patch may be the cause, and that could not be tested.
    pub note: Option<String>,
}

impl Blame {
    /// Puts the findings that name a patch before those of the refusal, and replaces the refusal's advice to change
    /// the object.
    pub fn amend(&self, refusal: Vec<WebhookFinding>) -> Vec<WebhookFinding> {
        let is_about_object =
            |code| [Code::Denied, Code::InvalidObject, Code::ImmutableField].contains(&code);
        let is_replaced = |code| self.findings.iter().any(|blamed| blamed.finding.code == code);
        let is_certain = refusal.is_empty() || refusal.iter().any(|own| own.finding.is_error());
        let mut blamed = self.findings.clone();
        blamed
            .iter_mut()
            .filter(|_| !is_certain)
            .for_each(|own| own.finding.severity = Severity::Warning);
        let others =
            refusal.into_iter().filter(|own| !is_replaced(own.finding.code)).map(|mut own| {
                if is_replaced(Code::MutationRefused) && is_about_object(own.finding.code) {
                    own.finding.fix = CAUSE_IS_A_PATCH.into();
                    // Its comparison of the manifest with the stored object would point the wrong way.
                    if own.finding.code == Code::ImmutableField {
                        own.finding.message =
                            "The update changes a field that cannot be changed.".into();
                    }
                }
                own
            });
        blamed.into_iter().chain(others).collect()
    }
}

impl Replay<'_> {
    /// `workload` is the write of the workload from which this pod is made.
    pub async fn blame(&self, workload: Option<SentWrite<'_>>) -> Blame {
        if let Some(blame) = self.blame_for_bad_patch() {
            return blame;
        }
        let Some(objector) = self.objector() else { return Blame::default() };
        let mut patches: Vec<_> = (self.steps.iter().filter(|step| !step.changes().is_empty()))
            .map(|step| Patch {
                webhook: step.webhook.clone(),
                changes: step.changes().into(),
                is_inherited: false,
            })
            .collect();
        let mut culprits = self.search(&objector, &self.start, &patches).await;
        if let (Culprits::Nobody, Some(workload)) = (&culprits, workload) {
            let inherited = self.inherited_patches(workload).await;
            let mut start = self.start.clone();
            for change in inherited.iter().flat_map(|patch| &patch.changes).rev() {
                change.path.set(&mut start, change.old.clone());
            }
            if !inherited.is_empty() {
                patches.splice(..0, inherited);
                culprits = self.search(&objector, &start, &patches).await;
            }
        }
        let findings = match culprits {
            Culprits::Together(mut all) => all
                .pop()
                .map(|last| self.finding(&last, &all, &patches, &objector))
                .into_iter()
                .collect(),
            Culprits::Each(all) => {
                all.iter().map(|one| self.finding(one, &[], &patches, &objector)).collect()
            }
            Culprits::Nobody => Vec::new(),
            Culprits::Unknown => return untested(patches.iter().map(|patch| &patch.webhook)),
        };
        Blame { findings, note: None }
    }

    /// The API server's error for a patch that does not fit names no webhook.
    fn blame_for_bad_patch(&self) -> Option<Blame> {
        let RejectionKind::BadPatch { .. } = self.write.outcome.rejection()?.kind else {
            return None;
        };
        let named = |step: &ChainStep, why: &str| {
            let message = format!(
                "The patch of webhook {} does not fit this object, which fails the write even under \
                 failurePolicy Ignore. {why}",
                step.webhook.id.name
            );
            let fix = "Change the object so that the patch fits: often it adds to a map or a list that the \
                       object lacks. Or exempt the object from the webhook, and report the fault to its makers.";
            let finding = self.censor.finding(Finding::new(Code::ResponseInvalid, message, fix));
            Blame { findings: vec![WebhookFinding::new(&step.webhook, finding)], note: None }
        };
        let failed = self.steps.iter().find_map(|step| match &step.outcome {
            StepOutcome::Failed(findings) => {
                Some((step, findings.iter().find(|f| f.blocks_despite_ignore)?))
            }
            _ => None,
        });
        let candidates: Vec<_> = (self.steps.iter())
            .filter(|step| step.webhook.id.kind == Kind::Mutating)
            .filter(|step| {
                matches!(step.outcome, StepOutcome::Patched { .. } | StepOutcome::Untried(_))
            })
            .collect();
        Some(match (failed, candidates.as_slice()) {
            (Some((step, finding)), _) => named(step, &finding.message),
            (None, [only]) if matches!(only.outcome, StepOutcome::Patched { .. }) => {
                named(only, &self.censor.text(self.write.outcome.rejection()?.unredacted_text()))
            }
            (None, _) => untested(candidates.iter().map(|step| &step.webhook)),
        })
    }

    /// `None` if the write is not refused for what the object holds.
    fn objector(&self) -> Option<Objector<'_>> {
        let is_denial = |step: &&ChainStep| matches!(step.outcome, StepOutcome::Denied(_));
        let rejection = match self.write.outcome {
            ServerOutcome::Refused(rejection) => rejection,
            ServerOutcome::Unknown => {
                return Some(Objector::Webhook(&self.steps.iter().find(is_denial)?.webhook));
            }
            ServerOutcome::Admitted(_) | ServerOutcome::Stored(_) => return None,
        };
        Some(match &rejection.kind {
            RejectionKind::Denied { by: Denier::Webhook(name), .. } => {
                let denying = self.steps.iter().filter(is_denial).map(|step| &step.webhook);
                let matching = self.snapshot().webhooks.iter().filter(|webhook| {
                    webhook
                        .as_admission()
                        .is_some_and(|w| self.chain.outcome_without_call(w, &self.end).is_none())
                });
                let named = denying.chain(matching).find(|webhook| webhook.id.name == *name);
                named.map_or(Objector::Untestable, Objector::Webhook)
            }
            RejectionKind::Denied { .. } | RejectionKind::Invalid { .. } => {
                rejection.objections().map_or(Objector::Untestable, Objector::ApiServer)
            }
            _ => return None,
        })
    }

    /// What webhooks do to the pod template of `workload`. An update may leave the template as it is,
    /// because it was patched when the workload was created. Then the create is replayed.
    async fn inherited_patches(&self, workload: SentWrite<'_>) -> Vec<Patch> {
        let input = workload.input.object();
        let outcome = ServerOutcome::Admitted(None);
        let as_create =
            SentWrite { object: &input, method: WriteMethod::Create, outcome, ..workload };
        let is_update = workload.method.stored().is_some();
        for write in [workload].into_iter().chain(is_update.then_some(as_create)) {
            let replay = self.replayer.replay(write).await;
            let mut object = replay.start.clone();
            let patches = replay.steps.iter().filter_map(|step| {
                let before = workload::pod_of(&object)?;
                step.changes().iter().for_each(|change| change.apply_to(&mut object));
                let changes = differences(&before, &workload::pod_of(&object)?);
                (!changes.is_empty()).then(|| Patch {
                    webhook: step.webhook.clone(),
                    changes,
                    is_inherited: true,
                })
            });
            let patches: Vec<_> = patches.collect();
            if !patches.is_empty() {
                return patches;
            }
        }
        Vec::new()
    }

    fn finding(
        &self,
        culprit: &Arc<Webhook>,
        with: &[Arc<Webhook>],
        patches: &[Patch],
        objector: &Objector,
    ) -> WebhookFinding {
        let own = patches.iter().filter(|patch| patch.webhook == *culprit);
        let what = if own.clone().all(|patch| patch.is_inherited) {
            "the workload's pod template"
        } else {
            "the object"
        };
        let changes =
            own.flat_map(|patch| &patch.changes).filter(|change| !change.is_only_structure());
        let changes = text::list(
            without_repeats(changes.map(|change| self.censor.describe(change))),
            MAX_CHANGES_NAMED,
        );
        let objector = match objector {
            Objector::Webhook(webhook) => format!("webhook {}", webhook.id.name),
            Objector::ApiServer(objections) => checker_of(objections).into(),
            Objector::Untestable => "the API server".into(),
        };
        let message = format!(
            "Webhook {} patches {what} so that {objector} refuses it. It {changes}.",
            culprit.id.name
        );
        let others = text::list(with.iter().map(|webhook| &webhook.id.name), 3);
        let evidence = (!with.is_empty())
            .then(|| format!("It would also pass without the patch of {others}."));
        WebhookFinding::new(
            culprit,
            Finding::with_advice(Code::MutationRefused, message).with_evidence(evidence),
        )
    }
}

fn checker_of(objections: &[Objection]) -> &'static str {
    match objections.first() {
        Some(Objection::PodSecurity { .. }) => "Pod Security",
        Some(Objection::OverQuota { .. } | Objection::QuotaNeeds { .. }) => "a ResourceQuota",
        Some(Objection::LimitRange { .. }) => "a LimitRange",
        Some(Objection::Field { .. }) => "the API server's validation",
        Some(
            Objection::MissingObject { .. }
            | Objection::WrongPriority
            | Objection::WrongType { .. },
        )
        | None => "the API server",
    }
}

fn untested<'a>(webhooks: impl Iterator<Item = &'a Arc<Webhook>>) -> Blame {
    let names = text::list(without_repeats(webhooks.map(|webhook| &webhook.id.name)), 5);
    let note = format!(
        "admitwatch cannot tell whether the refusal comes from a patch. These webhooks may have changed the object: {names}."
    );
    Blame { findings: Vec::new(), note: (!names.is_empty()).then_some(note) }
}
