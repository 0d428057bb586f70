//! Finds objects that Helm creates too early, before a Namespace or ServiceAccount of the same
//! release that they need.

use std::collections::HashMap;

use super::{helm::Phase, object::ReleaseObject, plan::ReleasePlan, planned_write::Lookup};
use crate::model::{Code, Finding, Severity, json::text_at};

/// The phase of each object that does not exist yet, by its kind, namespace and name.
struct NewObjects<'a>(HashMap<(&'a str, Option<&'a str>, &'a str), Phase>);

/// The findings for each of the plan's writes.
pub fn findings(plan: &ReleasePlan) -> Vec<Vec<Finding>> {
    let new = plan
        .writes
        .iter()
        .filter(|write| matches!(write.lookup, Lookup::New))
        .map(|write| &write.object);
    let new = NewObjects(new.map(|o| ((o.kind(), o.namespace(), o.name()), o.phase)).collect());
    // A tool other than Helm may apply hooks as ordinary objects, and then nothing fails.
    let severity = if plan.is_helm() { Severity::Error } else { Severity::Warning };
    let of_object = |object: &ReleaseObject| {
        let is_created_first = object.namespace() == plan.contents.created_namespace.as_deref();
        let namespace = new.namespace_created_too_late(object).filter(|_| !is_created_first);
        let account = new
            .service_account_created_too_late(object)
            .map(|finding| finding.with_severity(severity));
        namespace.into_iter().chain(account).collect()
    };
    plan.writes.iter().map(|write| of_object(&write.object)).collect()
}

impl NewObjects<'_> {
    fn is_written_after(&self, object: &ReleaseObject, key: (&str, Option<&str>, &str)) -> bool {
        self.0.get(&key).is_some_and(|phase| *phase > object.phase)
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
            Finding::new(Code::NamespaceMissing, message, fix).with_severity(Severity::Warning)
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
