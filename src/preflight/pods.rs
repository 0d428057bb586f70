//! The pod that a workload's controller will ask for.

use serde_json::{Value, json};

use super::target::{Target, leaves_untried, set, text_at};
use crate::model::{ApiResource, Code, Finding, Severity};

/// `None` for an object that makes no pods.
pub fn of(workload: &Target) -> Option<Target> {
    let (template, owner_version, owner) = match (workload.group(), workload.kind()) {
        ("apps", "Deployment") => ("/spec/template", "apps/v1", "ReplicaSet"),
        ("batch", "CronJob") => ("/spec/jobTemplate/spec/template", "batch/v1", "Job"),
        ("apps", kind @ ("StatefulSet" | "DaemonSet" | "ReplicaSet"))
        | ("batch", kind @ "Job")
        | ("", kind @ "ReplicationController") => ("/spec/template", workload.api_version(), kind),
        _ => return None,
    };
    if workload.object.pointer("/spec/replicas").and_then(Value::as_u64) == Some(0) {
        return None;
    }
    let template = workload.object.pointer(template)?;
    let name = Some(workload.name()).filter(|name| !name.is_empty()).unwrap_or("generated");
    // Policies against bare pods look for a controller.
    let owner = json!({
        "apiVersion": owner_version, "kind": owner, "name": name,
        "uid": uuid::Uuid::nil().to_string(), "controller": true,
    });
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "spec": template.get("spec")?,
        "metadata": {
            "generateName": format!("{name}-"), "namespace": workload.namespace(),
            "labels": template.pointer("/metadata/labels"),
            "annotations": template.pointer("/metadata/annotations"),
            "ownerReferences": [owner],
        },
    });
    add_claims(&mut pod, &workload.object);
    let mut pod = Target::new(pod, None);
    pod.set_resource(ApiResource::new("", "v1", "pods", "Pod", true));
    Some(pod)
}

/// A StatefulSet's controller adds a volume for each claim template, in place of any of that name.
fn add_claims(pod: &mut Value, workload: &Value) {
    let Some(claims) = workload.pointer("/spec/volumeClaimTemplates").and_then(Value::as_array)
    else {
        return;
    };
    let names: Vec<_> = claims.iter().map(|claim| text_at(claim, "/metadata/name")).collect();
    let own = pod.pointer("/spec/volumes").and_then(Value::as_array).into_iter().flatten();
    let own = own.filter(|volume| !names.contains(&text_at(volume, "/name"))).cloned();
    let claimed = names
        .iter()
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let volumes: Vec<_> = claimed.chain(own).collect();
    set(pod, &["spec", "volumes"], volumes);
}

/// Lets the pod run as the namespace's default account, for a dry run before its own exists.
pub fn use_default_account(pod: &mut Target) {
    if let Some(spec) = pod.object.get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|key, _| key != "serviceAccountName" && key != "serviceAccount");
    }
}

/// What a finding about the pod means for its workload. A controller creates the pods, later and
/// under its own account, so some refusals prove nothing.
pub fn for_workload(finding: Finding, account_substituted: bool) -> Finding {
    let said = finding.message.to_lowercase();
    // A controller gives every namespace its default account, but not at once.
    let of_account = said.ends_with("serviceaccount \"default\" not found")
        || (account_substituted && names_default_account(&said));
    let (verdict, code, severity) = match finding.code {
        Code::Forbidden => ("could not be tried", Code::ProbeInconclusive, Severity::Info),
        Code::Denied if of_account => {
            ("could not be tried", Code::ProbeInconclusive, Severity::Info)
        }
        Code::Denied if said.contains("exceeded quota") => {
            ("may have to wait", Code::Denied, Severity::Warning)
        }
        code if finding.severity == Severity::Error => ("would be refused", code, Severity::Error),
        code if leaves_untried(&finding) => ("could not be tried", code, finding.severity),
        code => ("meet a broken webhook", code, finding.severity),
    };
    Finding {
        code,
        severity,
        message: format!("Its pods {verdict}. {}", finding.message),
        ..finding
    }
}

/// Goes by whole words, so that the name of a pod or a container is not taken for one.
fn names_default_account(said: &str) -> bool {
    let said = said.replace("service account", "serviceaccount");
    let words = || said.split(|c: char| !c.is_alphanumeric() && c != '-');
    words().any(|word| word == "default")
        && words().any(|word| matches!(word, "serviceaccount" | "serviceaccountname"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_is_set_aside_only_if_it_names_the_substituted_account() {
        let security = r#"pods "default-serviceaccount-x" is forbidden: violates PodSecurity"#;
        for (said, substituted, severity) in [
            (security, true, Severity::Error),
            ("image accounts:1 is not allowed in namespace default", true, Severity::Error),
            ("the default service account may not run pods", false, Severity::Error),
            ("the default service account may not run pods", true, Severity::Info),
            ("spec.serviceAccountName must not be 'default'", true, Severity::Info),
        ] {
            let finding = for_workload(Finding::generic(Code::Denied, said), substituted);
            assert_eq!(finding.severity, severity, "{said}");
        }
    }
}
