//! The revisions that Helm has recorded of a release, and the writes with which it records the next.

use serde_json::{Value, json};

use super::{
    caused::WriteRole,
    helm::{Action, CommandFacts, Phase, ReleaseId},
    lookup::separate_refusal,
    object::ReleaseObject,
    planned_write::{Intent, Lookup, PlannedWrite},
    record::RecordedRelease,
};
use crate::{
    client::{Client, ClientError, ObjectPath},
    model::{
        ApiResource, Code, Command, Finding, Fix,
        json::{set, text_at},
    },
    rejection::{Rejection, Subject},
};

/// Helm's default.
pub const HISTORY_MAX: usize = 10;

pub struct ReleaseHistory {
    pub release: ReleaseId,
    /// Secrets, or ConfigMaps.
    resource: ApiResource,
    /// Oldest first.
    revisions: Result<Vec<Revision>, Box<Rejection>>,
    /// The record of the revision that an upgrade starts from.
    current: Option<Value>,
    /// The first record that Helm will delete to make room for the next.
    pruned: Option<Value>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Revision {
    number: u32,
    status: String,
}

impl ReleaseHistory {
    pub async fn read(
        client: &Client,
        release: ReleaseId,
        in_config_maps: bool,
        history_max: usize,
    ) -> Result<Self, ClientError> {
        let resource = match in_config_maps {
            true => ApiResource::new("", "v1", "configmaps", "ConfigMap", true),
            false => ApiResource::new("", "v1", "secrets", "Secret", true),
        };
        let listed = match ObjectPath::new(&resource, Some(&release.namespace), "") {
            Ok(path) => separate_refusal(
                client.list_metadata(&path, &format!("owner=helm,name={}", release.name)).await,
            )?,
            Err(_) => Ok(Vec::new()),
        };
        let revisions = listed
            .map(|records| revisions(&records))
            .map_err(|status| Box::new(Rejection::from_status(&status)));
        let mut history = Self { release, resource, revisions, current: None, pruned: None };
        if let (Ok(all), Some(Action::Upgrade)) = (&history.revisions, history.action()) {
            let deployed = all.iter().rfind(|revision| revision.status == "deployed");
            // Helm never deletes the last deployed revision.
            let pruned = all
                .iter()
                .find(|revision| Some(*revision) != deployed)
                .filter(|_| (1..=all.len()).contains(&history_max));
            (history.current, history.pruned) = tokio::try_join!(
                history.record(client, deployed.or(all.last())),
                history.record(client, pruned)
            )?;
        }
        Ok(history)
    }

    fn record_name(&self, number: u64) -> String {
        format!("sh.helm.release.v1.{}.v{number}", self.release.name)
    }

    async fn record(
        &self,
        client: &Client,
        revision: Option<&Revision>,
    ) -> Result<Option<Value>, ClientError> {
        let name = revision.map(|revision| self.record_name(revision.number.into()));
        let path = name.and_then(|name| {
            ObjectPath::new(&self.resource, Some(&self.release.namespace), &name).ok()
        });
        let Some(path) = path else { return Ok(None) };
        Ok(separate_refusal(client.get_object(&path).await)?.ok().flatten())
    }

    /// `None` if the API server refuses to list Helm's records.
    pub fn action(&self) -> Option<Action> {
        let is_installed =
            self.revisions.as_ref().ok()?.last().is_some_and(|last| last.status != "uninstalled");
        Some(if is_installed { Action::Upgrade } else { Action::Install })
    }

    /// What the revision that an upgrade starts from has applied.
    pub fn current_release(&self) -> Option<RecordedRelease> {
        RecordedRelease::read(self.current.as_ref()?)
    }

    /// The write that creates the record of the next revision. Its data is a placeholder, because the real record
    /// holds the user's values.
    pub fn next_record(&self, users_labels: &[(String, String)]) -> PlannedWrite {
        let ReleaseId { name, namespace } = &self.release;
        let latest = self.revisions.iter().flatten().last();
        let number = latest.map_or(0, |revision| u64::from(revision.number)) + 1;
        let record_name = self.record_name(number);
        let lookup = ObjectPath::new(&self.resource, Some(namespace), &record_name)
            .map_or_else(Lookup::BadName, |_| Lookup::New);
        let mut labels = json!({"owner": "helm", "name": name, "status": "pending-upgrade", "version": number.to_string()});
        users_labels.iter().for_each(|(key, value)| set(&mut labels, &[key], value.as_str()));
        let mut value = json!({
            "apiVersion": "v1", "kind": self.resource.kind,
            "metadata": {"name": record_name, "namespace": namespace, "labels": labels},
            "data": {"release": "ZHJ5LXJ1bi1wbGFjZWhvbGRlcg=="},
        });
        if self.resource.is_secrets() {
            value["type"] = "helm.sh/release.v1".into();
        }
        let object = ReleaseObject::new(value, Phase::ReleaseSecret);
        PlannedWrite {
            object,
            resource: Some(self.resource.clone()),
            lookup,
            intent: Intent::Apply,
        }
    }

    /// Before it creates the record `next`, Helm deletes old ones, and at the end it writes the final
    /// status. The update of the current record stands in for that, since the next does not exist yet.
    pub fn other_writes(&self, next: &Value) -> Vec<(WriteRole, PlannedWrite)> {
        let write = |record: &Value, intent| {
            PlannedWrite::of_stored(
                record.clone(),
                self.resource.clone(),
                Phase::ReleaseSecret,
                intent,
            )
        };
        let pruned =
            self.pruned.iter().map(|record| (WriteRole::OldRecord, write(record, Intent::Delete)));
        let update = match &self.current {
            Some(current) => (WriteRole::RecordUpdate, write(current, Intent::Replace)),
            None => (WriteRole::FirstRecordUpdate, write(next, Intent::Replace)),
        };
        pruned.chain([update]).collect()
    }

    /// The problems that will stop Helm before it writes anything.
    pub fn findings(&self, command: Option<&CommandFacts>) -> Vec<Finding> {
        match &self.revisions {
            Ok(revisions) => self
                .unfinished(revisions)
                .or_else(|| self.name_in_use(revisions, command?))
                .into_iter()
                .collect(),
            Err(rejection) => rejection.findings_of_read(&Subject {
                object: &self.next_record(&[]).object.value,
                stored: None,
            }),
        }
    }

    /// Helm's own dry run does not check this.
    fn name_in_use(&self, revisions: &[Revision], command: &CommandFacts) -> Option<Finding> {
        let Revision { number, status } =
            revisions.last().filter(|_| command.is_install_command)?;
        let is_free =
            !command.needs_new_name && matches!(status.as_str(), "uninstalled" | "failed");
        let message = format!(
            "Release {} exists, and its revision {number} is {status}. So helm install will say that the name is still in use.",
            self.release.name
        );
        (!is_free).then(|| Finding::with_advice(Code::HelmRefuses, message))
    }

    fn unfinished(&self, revisions: &[Revision]) -> Option<Finding> {
        let ReleaseId { name, namespace } = &self.release;
        let has_none_deployed = revisions.iter().all(|revision| revision.status != "deployed");
        let Some(Revision { number, .. }) =
            revisions.last().filter(|last| last.status == "uninstalling" && has_none_deployed)
        else {
            return self.pending(revisions);
        };
        let message = format!(
            "An uninstall of release {name} did not end, so Helm will say that it has no deployed releases."
        );
        let fix = Fix::say("If no Helm command is still running, and the release is to stay, apply its last revision again:")
            .then_run(Command::helm(&["rollback", name]).arg(number).in_namespace(namespace));
        Some(Finding::new(Code::ReleasePending, message, fix))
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
