//! The revisions that Helm has recorded of a release, and the Secret for the next one.

use serde_json::{Value, json};

use super::{
    api::{Api, Unanswered},
    helm::{Action, Phase},
    refusal,
    target::{Target, set, text_at},
};
use crate::model::{ApiResource, Code, Finding, text::shell_word};

pub struct NextRevision {
    pub secret: Target,
    /// `None` where the revisions may not be read.
    pub action: Option<Action>,
}

/// A revision's number and status.
type Revision<'a> = (u32, &'a str);

pub async fn next_revision(
    api: &Api<'_>,
    name: &str,
    namespace: &str,
) -> Result<NextRevision, Unanswered> {
    let mut secret = release_secret(name, namespace);
    let (mut latest, mut action) = (0, None);
    if let Some(address) = secret.address() {
        match api.list(address, &format!("owner=helm,name={name}")).await? {
            Ok(list) => {
                let revisions = revisions(&list);
                let (number, status) = revisions.last().copied().unwrap_or_default();
                let installs = matches!(status, "" | "uninstalled");
                action = Some(if installs { Action::Install } else { Action::Upgrade });
                latest = number;
                if let Some(finding) = pending(&revisions, name, namespace) {
                    secret.report(finding);
                }
            }
            Err(status) => secret.report(refusal::of_a_read(&secret, &status)),
        }
    }
    let (object, revision) = (&mut secret.object, u64::from(latest) + 1);
    set(object, &["metadata", "name"], format!("sh.helm.release.v1.{name}.v{revision}"));
    set(object, &["metadata", "labels", "version"], revision.to_string());
    Ok(NextRevision { secret, action })
}

fn release_secret(name: &str, namespace: &str) -> Target {
    let labels = json!({"owner": "helm", "name": name, "status": "pending-upgrade"});
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
        "metadata": {"namespace": namespace, "labels": labels},
        "data": {"release": "ZHJ5LXJ1bi1wbGFjZWhvbGRlcg=="},
    });
    let mut target = Target::new(secret, None);
    target.set_resource(ApiResource::new("", "v1", "secrets", "Secret", true));
    target.phase = Phase::Record;
    target
}

/// Oldest first.
fn revisions(secrets: &Value) -> Vec<Revision<'_>> {
    let secrets = secrets.get("items").and_then(Value::as_array).into_iter().flatten();
    let revisions = secrets.filter_map(|secret| {
        let number = text_at(secret, "/metadata/labels/version").parse().ok()?;
        Some((number, text_at(secret, "/metadata/labels/status")))
    });
    let mut revisions: Vec<_> = revisions.collect();
    revisions.sort_unstable();
    revisions
}

/// Helm takes a pending revision for a lock.
fn pending(revisions: &[Revision], name: &str, namespace: &str) -> Option<Finding> {
    let (number, status) = revisions.last().filter(|(_, status)| status.starts_with("pending-"))?;
    let message = format!(
        "Revision {number} of release {name} is {status}, so Helm will say that another operation \
         is in progress."
    );
    let (helm, name) = (format!("helm -n {}", shell_word(namespace)), shell_word(name));
    let sound = revisions.iter().rfind(|(_, status)| matches!(*status, "deployed" | "superseded"));
    let (way, to) = match sound {
        Some((sound, _)) => ("go back to the last deployed revision", sound),
        None => ("apply that revision again, since none was ever deployed", number),
    };
    let fix = format!("If no Helm is still at work on it, {way}:\n  {helm} rollback {name} {to}");
    Some(Finding::new(Code::ReleasePending, message, fix))
}
