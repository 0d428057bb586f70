//! The revisions that Helm has recorded of a release, and the Secret for the next one.

use serde_json::{Value, json};

use super::{
    helm::{Action, Phase, ReleaseId},
    lookup::separate_refusal,
    object::ReleaseObject,
    planned_write::{Lookup, PlannedWrite},
};
use crate::{
    client::{Client, ClientError, ObjectPath},
    model::{ApiResource, Code, Command, Finding, Fix, json::text_at},
    rejection::{Rejection, Subject},
};

pub struct ReleaseHistory {
    pub release: ReleaseId,
    /// Oldest first.
    revisions: Result<Vec<Revision>, Box<Rejection>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Revision {
    number: u32,
    status: String,
}

fn secrets() -> ApiResource {
    ApiResource::new("", "v1", "secrets", "Secret", true)
}

impl ReleaseHistory {
    /// Only the labels of Helm's Secrets are read, and not the releases in them.
    pub async fn read(client: &Client, release: ReleaseId) -> Result<Self, ClientError> {
        let listed = match ObjectPath::new(&secrets(), Some(&release.namespace), "") {
            Ok(path) => separate_refusal(
                client.list_metadata(&path, &format!("owner=helm,name={}", release.name)).await,
            )?,
            Err(_) => Ok(Vec::new()),
        };
        let revisions = listed.map(|secrets| revisions(&secrets));
        Ok(Self {
            release,
            revisions: revisions.map_err(|status| Box::new(Rejection::from_status(&status))),
        })
    }

    /// `None` if the API server refuses to list Helm's release Secrets.
    pub fn action(&self) -> Option<Action> {
        let is_installed =
            self.revisions.as_ref().ok()?.last().is_some_and(|last| last.status != "uninstalled");
        Some(if is_installed { Action::Upgrade } else { Action::Install })
    }

    pub fn next_secret(&self) -> PlannedWrite {
        let ReleaseId { name, namespace } = &self.release;
        let latest = self.revisions.iter().flatten().last();
        let number = latest.map_or(0, |revision| u64::from(revision.number)) + 1;
        let secret_name = format!("sh.helm.release.v1.{name}.v{number}");
        let lookup = match ObjectPath::new(&secrets(), Some(namespace), &secret_name) {
            Ok(_) => Lookup::New,
            Err(bad_name) => Lookup::BadName(bad_name),
        };
        let labels = json!({"owner": "helm", "name": name, "status": "pending-upgrade", "version": number.to_string()});
        let value = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
            "metadata": {"name": secret_name, "namespace": namespace, "labels": labels},
            "data": {"release": "ZHJ5LXJ1bi1wbGFjZWhvbGRlcg=="},
        });
        let object = ReleaseObject { value, location: None, phase: Phase::ReleaseSecret };
        PlannedWrite { object, resource: Some(secrets()), lookup }
    }

    /// The problems that will stop Helm before it writes anything. `secret` is the release Secret
    /// of the next revision.
    pub fn findings(&self, secret: &Subject) -> Vec<Finding> {
        match &self.revisions {
            Ok(revisions) => self.pending(revisions).into_iter().collect(),
            Err(rejection) => rejection.findings_of_read(secret),
        }
    }

    /// If the last revision is pending, Helm assumes that another operation is in progress and
    /// stops.
    fn pending(&self, revisions: &[Revision]) -> Option<Finding> {
        let ReleaseId { name, namespace } = &self.release;
        let Revision { number, status } =
            revisions.last().filter(|last| last.status.starts_with("pending-"))?;
        let message = format!(
            "Revision {number} of release {name} is {status}, so Helm will say that another operation \
             is in progress."
        );
        let helm = |verb| Command::helm(&[verb, name]).in_namespace(namespace);
        // A superseded revision is no safe target: a rollback gives that status to a failed one too.
        let (advice, command) = match revisions.iter().rfind(|r| r.status == "deployed") {
            Some(deployed) => {
                ("go back to the last deployed revision", helm("rollback").arg(deployed.number))
            }
            None if *number == 1 => (
                "apply that revision again, since it is the only one",
                helm("rollback").arg(number),
            ),
            None => {
                ("find the last revision that worked, and helm rollback to it", helm("history"))
            }
        };
        let fix =
            Fix::say(format!("If no Helm command is still running, {advice}:")).then_run(command);
        Some(Finding::new(Code::ReleasePending, message, fix))
    }
}

fn revisions(secrets: &[Value]) -> Vec<Revision> {
    let revisions = secrets.iter().filter_map(|secret| {
        let number = text_at(secret, "/metadata/labels/version").parse().ok()?;
        Some(Revision { number, status: text_at(secret, "/metadata/labels/status").into() })
    });
    let mut revisions: Vec<_> = revisions.collect();
    revisions.sort_unstable();
    revisions
}
