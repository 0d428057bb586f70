//! How to replace the pods of a workload.
//!
//! A restart does harm if the new pods are refused, or if another injector is down by now and they lose
//! its sidecar. So a new pod is dry-run and replayed before the command is printed.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::{examine::MAX_CONCURRENT_OBJECTS, input::read_workload};
use crate::{
    check::Checker,
    client::{DryRun, DryRunner, ObjectPath, Wait, Write},
    fields::workload,
    model::{ApiResource, Command, Fix, Kind, ObjectName, Snapshot, Workload, json::text_at},
    replay::{Replayer, SentWrite, ServerOutcome, StepOutcome, UserInput, WriteMethod},
};

/// The object that a pod's ownerReference names.
pub type PodOwner = ObjectName;

pub struct WorkloadRemedy {
    /// The Deployment, where the owner is its ReplicaSet.
    pub workload: Workload,
    pub fix: Fix,
}

#[derive(PartialEq, Eq)]
pub enum NewPod {
    Admitted,
    /// It would be admitted without the patch of this failing webhook, which the old pods may have.
    WouldMiss(String),
    /// This mutating webhook fails open, and could not be asked.
    MayMiss(String),
    Refused,
    Untried,
}

/// The value for each of `owners` is true if a webhook would deny one of its pods.
pub async fn for_workloads(
    checker: &Checker,
    cluster: &Snapshot,
    replayer: &Replayer<'_>,
    owners: HashMap<PodOwner, bool>,
) -> HashMap<PodOwner, WorkloadRemedy> {
    let runner = DryRunner::new(&checker.client, cluster, checker.policy.excluded_from_reviews());
    let read = async |workload: &Workload, namespace: &str| {
        read_workload(&checker.client, workload, namespace).await
    };
    let each = stream::iter(owners).map(async |(owner, is_denied)| {
        let namespace = owner.namespace.clone().unwrap_or_default();
        let mut workload = Workload {
            group: owner.group.clone(),
            kind: owner.kind.clone(),
            name: owner.name.clone(),
        };
        let mut object = read(&workload, &namespace).await;
        if let Some((above, _)) =
            object.as_ref().and_then(workload::controller_of).filter(|_| owner.kind == "ReplicaSet")
        {
            workload = above;
            object = read(&workload, &namespace).await;
        }
        let new_pod = match try_new_pod(&runner, replayer, object.as_ref(), &namespace).await {
            None if is_denied => NewPod::Refused,
            tried => tried.unwrap_or(NewPod::Untried),
        };
        let fix = fix(&workload, &namespace, object.as_ref().unwrap_or(&Value::Null), new_pod);
        (owner, WorkloadRemedy { workload, fix })
    });
    each.buffer_unordered(MAX_CONCURRENT_OBJECTS).collect().await
}

async fn try_new_pod(
    runner: &DryRunner<'_>,
    replayer: &Replayer<'_>,
    workload: Option<&Value>,
    namespace: &str,
) -> Option<NewPod> {
    let object = &workload::pod_of(workload?)?;
    let path = &ObjectPath::new(&ApiResource::pods(), Some(namespace), "").ok()?;
    replayer.wait_for_turn().await;
    let attempt =
        runner.send(DryRun { write: Write::Create, path, object, wait: Wait::Full }).await.ok()?;
    let outcome = ServerOutcome::from(&attempt.result);
    if outcome.rejection().is_some() {
        return Some(NewPod::Refused);
    }
    let (resource, input) = (&ApiResource::pods(), UserInput::Manifest(object));
    let replay = replayer
        .replay(SentWrite { resource, object, method: WriteMethod::Create, input, outcome })
        .await;
    let failing = replay
        .steps
        .iter()
        .find(|step| matches!(step.outcome, StepOutcome::Failed(_) | StepOutcome::FailedOpen(_)));
    // The dry run is admitted whether such a webhook works or not.
    let unchecked = replay.steps.iter().find(|step| {
        matches!(step.outcome, StepOutcome::Untried(_))
            && step.webhook.id.kind == Kind::Mutating
            && !step.webhook.fails_closed()
    });
    match (failing, unchecked) {
        (Some(step), _) => Some(NewPod::WouldMiss(step.webhook.id.name.clone())),
        (None, Some(step)) => Some(NewPod::MayMiss(step.webhook.id.name.clone())),
        (None, None) => outcome.dry_run_object().map(|_| NewPod::Admitted),
    }
}

/// `object` is null if the workload could not be read.
pub fn fix(workload: &Workload, namespace: &str, object: &Value, new_pod: NewPod) -> Fix {
    let trace = Command::admitwatch(&["trace"]).arg(workload).in_namespace(namespace);
    let restart = Command::restart(&workload.object_name(namespace));
    let is_built_in = workload.group == "apps";
    let lead = match new_pod {
        NewPod::Refused => {
            let lead = "Do not restart these yet, because their new pods would be refused.";
            return Fix::say(lead).then_run(is_built_in.then_some(trace));
        }
        NewPod::WouldMiss(webhook) => {
            let lead = format!(
                "Do not restart these yet. Webhook {webhook} is failing, so their new pods would lack what it adds."
            );
            return Fix::say(lead).then_run(Command::admitwatch(&["check"]));
        }
        NewPod::MayMiss(webhook) => {
            let lead = format!(
                "Before you restart these, make sure that webhook {webhook} works. It fails open and could not be asked, so their new pods might lack what it adds."
            );
            return Fix::say(lead).then_run(Command::admitwatch(&["check"]));
        }
        NewPod::Admitted => "A dry run of a new pod is admitted.",
        NewPod::Untried => {
            "A new pod could not be dry-run from here, so watch that the new pods start."
        }
    };
    if !workload.is_built_in(&["Deployment", "StatefulSet", "DaemonSet"]) {
        return Fix::say(
            "kubectl cannot restart this kind of owner. Have it replace its pods, so that they pass the webhook.",
        );
    }
    if object["spec"]["paused"] == true {
        return Fix::say("The Deployment is paused. Restart it once it has been resumed.");
    }
    if text_at(object, "/spec/updateStrategy/type") == "OnDelete" {
        return Fix::say(
            "Its update strategy is OnDelete, so a restart does nothing. Replace its pods one at a time.",
        );
    }
    if object["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_u64() > Some(0) {
        return Fix::say(
            "Its update strategy has a partition, and a restart leaves the pods below that as they are. Replace its pods one at a time.",
        );
    }
    let stops_all = match text_at(object, "/spec/strategy/type") {
        "Recreate" => " Its strategy is Recreate, so all its pods stop before the new ones start.",
        _ => "",
    };
    Fix::say(format!("{lead}{stops_all} Restart the workload, so that its pods pass the webhook:"))
        .then_run(restart)
}
