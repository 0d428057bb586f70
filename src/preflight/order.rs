//! What Helm writes before an object that it needs, although both come with the release.

use std::collections::HashMap;

use super::{
    helm::{self, Phase},
    target::{Target, text_at},
};
use crate::model::{Code, Finding, Severity};

/// The phase of each object that does not exist yet, by kind, namespace and name.
struct New<'a>(HashMap<(&'a str, Option<&'a str>, &'a str), Phase>);

/// `created` is the namespace that Helm makes before all else. Without `is_helm` another tool may
/// apply the input, and take hooks for ordinary objects.
pub fn check(targets: &mut [Target], created: Option<&str>, is_helm: bool) {
    let new = targets.iter().filter(|target| target.live.is_none() && !target.stopped);
    let new = New(new.map(|t| ((t.kind(), t.namespace(), t.name()), t.phase)).collect());
    let severity = if is_helm { Severity::Error } else { Severity::Warning };
    let findings = targets.iter().map(|target| {
        let namespace = new.late_namespace(target).filter(|_| target.namespace() != created);
        [namespace, new.late_account(target).map(|finding| finding.with_severity(severity))]
    });
    let findings: Vec<_> = findings.collect();
    for (target, findings) in targets.iter_mut().zip(findings) {
        findings.into_iter().flatten().for_each(|finding| target.report(finding));
    }
}

impl New<'_> {
    fn follows(&self, target: &Target, key: (&str, Option<&str>, &str)) -> bool {
        self.0.get(&key).is_some_and(|phase| *phase > target.phase)
    }

    fn late_namespace(&self, target: &Target) -> Option<Finding> {
        let name = target.namespace()?;
        self.follows(target, ("Namespace", None, name)).then(|| {
            let message = format!(
                "Helm will fail: it writes this before the chart's Namespace {name}, which does \
                 not exist yet."
            );
            let fix = "Take the Namespace out of the chart, and create it first. For the release's \
                       own, pass --create-namespace to Helm and to preflight.";
            Finding::new(Code::NamespaceMissing, message, fix).with_severity(Severity::Warning)
        })
    }

    /// Helm waits for a hook's Job or Pod to end. Other workloads get their pods later.
    fn late_account(&self, target: &Target) -> Option<Finding> {
        let spec = match (target.group(), target.kind()) {
            _ if !helm::is_hook(target) => return None,
            ("batch", "Job") => target.object.pointer("/spec/template/spec")?,
            ("", "Pod") => target.object.get("spec")?,
            _ => return None,
        };
        let names = ["/serviceAccountName", "/serviceAccount"].map(|at| text_at(spec, at));
        let name = names.into_iter().find(|name| !name.is_empty()).filter(|n| *n != "default")?;
        self.follows(target, ("ServiceAccount", target.namespace(), name)).then(|| {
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
