//! Finds objects that Helm creates twice, or too early: before a Namespace or ServiceAccount of the
//! same release that they need.

use super::{
    helm::{self, Action, Method, Phase},
    object::ReleaseObject,
    placement::{Placement, Placements},
    plan::ReleasePlan,
    planned_write::PlannedWrite,
};
use crate::model::{Code, Finding, Severity, json::text_at};

pub fn findings(plan: &ReleasePlan, write: &PlannedWrite, position: usize) -> Vec<Finding> {
    let object = &write.object;
    // A tool other than Helm may apply hooks as ordinary objects, and then nothing fails.
    let severity = if plan.is_helm() { Severity::Error } else { Severity::Warning };
    let is_created_first = object.namespace() == plan.contents.created_namespace.as_deref();
    let namespace =
        plan.placements.namespace_created_too_late(object).filter(|_| !is_created_first);
    let namespace =
        namespace.map(|finding| finding.with_severity(plan.error_if_command_is_known()));
    let account = plan
        .placements
        .service_account_created_too_late(object)
        .map(|finding| finding.with_severity(severity));
    namespace.into_iter().chain(account).chain(created_twice(plan, write, position)).collect()
}

/// A server-side apply succeeds if the object already exists, so only a client-side install is affected.
fn created_twice(plan: &ReleasePlan, write: &PlannedWrite, position: usize) -> Option<Finding> {
    plan.command
        .as_ref()
        .filter(|facts| facts.action == Action::Install && facts.method == Method::ClientSide)?;
    let (object, (key, own)) = (&write.object, Placement::of(write, position));
    let is_created = matches!(own.phase, Phase::PreHook(_) | Phase::Main | Phase::PostHook(_));
    if !is_created || object.name().is_empty() || helm::is_recreated(&object.value) {
        return None;
    }
    let is_first = |other: &&Placement| {
        other.is_before(own)
            || (other.position == position && helm::runs_twice_on_install(&object.value))
    };
    let first = plan
        .placements
        .0
        .get(&key)?
        .iter()
        .filter(|other| other.is_new && !other.is_short_lived)
        .find(is_first)?;
    let (why, fix) = match first.phase {
        Phase::CreatedNamespace => {
            ("for --create-namespace and from the chart", "Take the Namespace out of the chart.")
        }
        _ if object.is_hook() => {
            ("as a hook", "Add before-hook-creation to its annotation helm.sh/hook-delete-policy.")
        }
        _ => ("because the chart has it twice", "Remove one of the two, or give it another name."),
    };
    let message = format!("Helm creates it twice, {why}, and fails because it already exists.");
    Some(Finding::new(Code::InstallOrder, message, fix).with_severity(Severity::Error))
}

impl Placements {
    fn is_written_after(
        &self,
        object: &ReleaseObject,
        (kind, namespace, name): (&str, Option<&str>, &str),
    ) -> bool {
        self.get(kind, namespace, name)
            .is_some_and(|other| other.is_new && other.phase > object.phase)
    }

    fn namespace_created_too_late(&self, object: &ReleaseObject) -> Option<Finding> {
        let name = object.namespace()?;
        self.is_written_after(object, ("Namespace", None, name)).then(|| {
            let message = format!(
                "Helm will fail: it writes this before the chart's Namespace {name}, which does \
                 not exist yet."
            );
            let fix = "Take the Namespace out of the chart, and create it first. For the release's \
                       own namespace, pass --create-namespace to Helm and to preflight.";
            Finding::new(Code::NamespaceMissing, message, fix)
        })
    }

    /// Only a hook's Job or Pod is affected, because Helm waits for it to end before it goes on.
    /// Other workloads get their pods once the ServiceAccount exists.
    fn service_account_created_too_late(&self, object: &ReleaseObject) -> Option<Finding> {
        let spec = match (object.group(), object.kind()) {
            _ if !object.is_hook() => return None,
            ("batch", "Job") => object.value.pointer("/spec/template/spec")?,
            ("", "Pod") => object.value.get("spec")?,
            _ => return None,
        };
        let names = ["/serviceAccountName", "/serviceAccount"].map(|at| text_at(spec, at));
        let name = names.into_iter().find(|name| !name.is_empty()).filter(|n| *n != "default")?;
        self.is_written_after(object, ("ServiceAccount", object.namespace(), name)).then(|| {
            let message = format!(
                "Its pod needs ServiceAccount {name}, which Helm creates only after this hook has \
                 ended."
            );
            let fix = "Give the hook a ServiceAccount that is a hook too, with a lower \
                       helm.sh/hook-weight.";
            Finding::new(Code::InstallOrder, message, fix)
        })
    }
}
