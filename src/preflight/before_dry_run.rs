//! What is known of an object without any dry run: from the lookup, and from the rules of Helm.

use super::{
    helm::{self, Phase},
    plan::ReleasePlan,
    planned_write::{Intent, Lookup, PlannedWrite},
};
use crate::{
    model::{Code, Finding, Severity, UnknownReason, text},
    rejection,
};

pub fn lookup_findings(plan: &ReleasePlan, write: &PlannedWrite) -> Vec<Finding> {
    let (kind, api_version) = (write.object.kind(), write.object.api_version());
    let not_served = format!("The cluster does not serve {kind} in {api_version}");
    let finding = match &write.lookup {
        Lookup::New if write.object.is_release_secret() => {
            return plan
                .history
                .iter()
                .flat_map(|history| history.findings(plan.command.as_ref()))
                .collect();
        }
        Lookup::New
            if plan.is_helm()
                && write.object.is_hook()
                && write.object.name().is_empty()
                && helm::is_recreated(&write.object.value) =>
        {
            Finding::new(
                Code::InvalidObject,
                "Helm deletes a hook before it creates it, and fails on one that has no name.",
                "Give it a name, or the annotation helm.sh/hook-delete-policy: hook-succeeded.",
            )
        }
        // A broken conversion webhook is reported later, with the other webhooks of the chain.
        Lookup::New | Lookup::Stored(_) | Lookup::ConversionWebhookBroken => return Vec::new(),
        Lookup::Rejected(rejection) => return rejection.findings_of_read(&write.subject()),
        Lookup::CrdInRelease => {
            let untried = Finding::unknown(
                &UnknownReason::NeedsCrdOfRelease,
                "It cannot be tried before its CRD exists.",
            );
            return crd_comes_too_late(plan, write).into_iter().chain([untried]).collect();
        }
        Lookup::NotApplied if write.object.is_crd() && !write.object.is_hook() => Finding::new(
            Code::NotCalled,
            "Helm applies crds/ only on an install.",
            "If the CRD has changed, apply it yourself.",
        ),
        Lookup::NotApplied => Finding::new(
            Code::NotCalled,
            "Helm does not apply this hook in this install or upgrade.",
            "No action is needed.",
        ),
        Lookup::KindNotServed { served_in } if served_in.is_empty() => Finding::new(
            Code::CrdMissing,
            format!("{not_served}, and the input has no CRD for it."),
            match plan.command {
                Some(_) => {
                    "Install the CRD first, or switch off the objects that need it. Helm applies a chart's crds/ folder only on an install."
                }
                None => {
                    "Install the CRD first, or switch off the objects that need it. If it is in the chart's \
                    crds/ folder, render with --include-crds; Helm applies that folder only on an install."
                }
            },
        ),
        Lookup::KindNotServed { served_in } => Finding::new(
            Code::CrdMissing,
            format!("{not_served}, only in {}.", text::list(served_in, 4)),
            "Update apiVersion.",
        ),
        Lookup::AggregatedApiDown => Finding::with_advice(
            Code::AggregatedApiUnavailable,
            format!("The aggregated API {api_version} does not answer."),
        ),
        Lookup::BadName(error) => Finding::with_advice(Code::InvalidObject, error.to_string()),
    };
    vec![finding]
}

/// Helm looks up the kinds of all templates before it writes any. It does so for a hook only when the
/// hook runs.
fn crd_comes_too_late(plan: &ReleasePlan, write: &PlannedWrite) -> Option<Finding> {
    let resource = write.resource.as_ref()?;
    let crd = plan.placements.get(
        "CustomResourceDefinition",
        None,
        &format!("{}.{}", resource.plural, resource.group),
    )?;
    let is_in_time =
        crd.phase == Phase::Crds || (write.object.is_hook() && crd.phase < write.object.phase);
    let message = "Its CRD comes in the same input. That works only if the CRD is in a chart's \
                   crds/ folder, and only on an install; otherwise the kind is not known in time.";
    (!is_in_time).then(|| {
        Finding::new(Code::InstallOrder, message, "Apply the CRD first.")
            .with_severity(plan.error_if_command_is_known())
    })
}

pub fn of_stored_object(plan: &ReleasePlan, write: &PlannedWrite) -> Vec<Finding> {
    let Some(stored) = write.stored().filter(|_| write.intent != Intent::Delete) else {
        return Vec::new();
    };
    let vanishing_crd = (write.object.is_crd()
        && stored["metadata"].get("deletionTimestamp").is_some())
    .then(|| {
        let message =
            "This CRD is being deleted. Writing it succeeds, and it then vanishes all the same.";
        let fix =
            "Wait until it is gone. If it is stuck, objects of its kind still have finalizers.";
        Finding::new(Code::CrdMissing, message, fix).with_severity(Severity::Warning)
    });
    let old_hook = (write.object.is_hook() && write.intent == Intent::Create).then(|| {
        let message = "The hook is still there from an earlier run, and its delete policy lacks before-hook-creation. \
                       Helm creates hooks client-side here, and fails because it exists.";
        let fix = "Add before-hook-creation to its annotation helm.sh/hook-delete-policy.";
        Finding::new(Code::FieldConflict, message, fix).with_severity(plan.error_if_command_is_known())
    });
    [vanishing_crd, old_hook, ownership_conflict(plan, write)].into_iter().flatten().collect()
}

/// Helm refuses to adopt an object that is not part of the release. CRDs are left out, because one from crds/
/// belongs to no release.
fn ownership_conflict(plan: &ReleasePlan, write: &PlannedWrite) -> Option<Finding> {
    let release = &plan
        .history
        .as_ref()
        .filter(|_| plan.command.as_ref().is_none_or(|facts| facts.needs_ownership_check))?
        .release;
    let stored =
        write.stored().filter(|_| write.object.belongs_to_release() && !write.object.is_crd())?;
    let owner = helm::release_of(stored);
    let has_other_owner = owner.as_ref().is_some_and(|owner| owner != release);
    (owner.is_none() || has_other_owner || !helm::has_helms_label(stored)).then(|| {
        let message = format!(
            "It exists and is not part of release {}/{}, so Helm will refuse to import it.",
            release.namespace, release.name
        );
        Finding::new(Code::FieldConflict, message, rejection::ownership_fix(has_other_owner))
            .with_severity(plan.error_if_command_is_known())
    })
}
