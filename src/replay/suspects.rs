//! What may have changed an object, apart from the webhooks that a replay has seen at work.

use super::replayer::Replay;
use crate::{
    fields::Change,
    model::{Kind, PolicyKind, without_repeats},
};

/// The API server's plugins, with the kind that each changes and the names of the fields that it sets.
const PLUGINS: [(&str, &str, &[&str]); 15] = [
    ("AlwaysPullImages", "Pod", &["imagePullPolicy"]),
    ("LimitRanger", "Pod", &["resources", "kubernetes.io/limit-ranger"]),
    (
        "ServiceAccount",
        "Pod",
        &["serviceAccountName", "imagePullSecrets", "volumes", "volumeMounts"],
    ),
    ("Priority", "Pod", &["priority", "priorityClassName", "preemptionPolicy"]),
    ("RuntimeClass", "Pod", &["overhead", "nodeSelector", "tolerations"]),
    ("PodNodeSelector", "Pod", &["nodeSelector"]),
    ("DefaultTolerationSeconds", "Pod", &["tolerations"]),
    ("PodTolerationRestriction", "Pod", &["tolerations"]),
    ("ExtendedResourceToleration", "Pod", &["tolerations"]),
    ("PodTopologyLabels", "Pod", &["topology.kubernetes.io/zone", "topology.kubernetes.io/region"]),
    ("DefaultStorageClass", "PersistentVolumeClaim", &["storageClassName"]),
    ("StorageObjectInUseProtection", "PersistentVolume", &["finalizers"]),
    ("StorageObjectInUseProtection", "VolumeAttributesClass", &["finalizers"]),
    ("DefaultIngressClass", "Ingress", &["ingressClassName"]),
    ("TaintNodesByCondition", "Node", &["taints"]),
];

/// Likeliest first. Each is a phrase such as "the built-in plugin LimitRanger".
pub fn of(replay: &Replay<'_>, unexplained: &[Change]) -> Vec<String> {
    let mutating = replay.steps.iter().filter(|step| step.webhook.id.kind == Kind::Mutating);
    let unseen = mutating.clone().filter(|step| step.outcome.is_unseen());
    let mut suspects: Vec<_> = unseen
        .map(|step| format!("webhook {}, whose answer was not seen", step.webhook.id.name))
        .collect();
    suspects.extend(matching_policies(replay));
    let is_set = |name: &&str| {
        unexplained.iter().any(|change| change.path.field_names().any(|own| own == *name))
    };
    let plugins = PLUGINS
        .iter()
        .filter(|(_, kind, names)| *kind == replay.write.resource.kind && names.iter().any(is_set));
    suspects.extend(plugins.map(|(name, ..)| format!("the built-in plugin {name}")));
    if suspects.is_empty() {
        suspects.push(
            "the API server itself, which fills in defaults and drops fields that it does not know"
                .into(),
        );
        let called = mutating.filter(|step| step.took.is_some());
        suspects.extend(called.map(|step| {
            format!("webhook {}, if it answers the API server in another way", step.webhook.id.name)
        }));
    }
    without_repeats(suspects)
}

fn matching_policies(replay: &Replay<'_>) -> impl Iterator<Item = String> {
    let mutating = replay.policies().into_iter().filter(|(bound, decision)| {
        bound.binding.kind == PolicyKind::Mutating && decision.may_call()
    });
    mutating.map(|(bound, _)| {
        format!("the MutatingAdmissionPolicy {}, which matches this write", bound.binding.policy)
    })
}
