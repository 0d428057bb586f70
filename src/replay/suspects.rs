//! What may have changed an object, apart from the webhooks that a replay has seen at work.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::replayer::Replay;
use crate::{
    fields::Change,
    matching,
    model::{Admission, FailurePolicy, Kind, json::text_at, without_repeats},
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
pub async fn of(replay: &Replay<'_>, unexplained: &[Change]) -> Vec<String> {
    let mutating = replay.steps.iter().filter(|step| step.webhook.id.kind == Kind::Mutating);
    let unseen = mutating.clone().filter(|step| step.outcome.is_unseen());
    let mut suspects: Vec<_> = unseen
        .map(|step| format!("webhook {}, whose answer was not seen", step.webhook.id.name))
        .collect();
    suspects.extend(matching_policies(replay).await);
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

async fn matching_policies(replay: &Replay<'_>) -> Vec<String> {
    let list = async |plural: &str| {
        let mut served = replay.snapshot().resources.iter();
        match served.find(|r| r.group == "admissionregistration.k8s.io" && r.plural == plural) {
            Some(resource) => replay.replayer.facts.list(resource, None).await,
            None => Default::default(),
        }
    };
    let (policies, bindings) =
        (list("mutatingadmissionpolicies").await, list("mutatingadmissionpolicybindings").await);
    let requests = [&replay.start, &replay.end].map(|object| replay.chain.request(object));
    let may_match = |constraints: &Value, conditions: &Value, rules: &Value| {
        let settings = settings(constraints, conditions, rules);
        let decide = |request| matching::decide_by_settings(&settings, request, replay.snapshot());
        requests.iter().any(|request| decide(request).may_call())
    };
    let matching = policies.iter().filter_map(|policy| {
        let (name, spec) = (text_at(policy, "/metadata/name"), &policy["spec"]);
        let rules = &spec["matchConstraints"]["resourceRules"];
        let is_bound = bindings.iter().any(|binding| {
            let resources = &binding["spec"]["matchResources"];
            binding["spec"]["policyName"] == name
                && may_match(
                    resources,
                    &Value::Null,
                    resources.get("resourceRules").unwrap_or(rules),
                )
        });
        (is_bound && may_match(&spec["matchConstraints"], &spec["matchConditions"], rules))
            .then(|| format!("the MutatingAdmissionPolicy {name}, which matches this write"))
    });
    matching.collect()
}

/// A policy or a binding chooses its writes in the same way as a webhook.
fn settings(constraints: &Value, conditions: &Value, rules: &Value) -> Admission {
    fn parsed<T: DeserializeOwned + Default>(value: &Value) -> T {
        Deserialize::deserialize(value).unwrap_or_default()
    }
    Admission {
        rules: parsed(rules),
        matches_equivalent: constraints["matchPolicy"] != "Exact",
        namespace_selector: parsed(&constraints["namespaceSelector"]),
        object_selector: parsed(&constraints["objectSelector"]),
        match_conditions: parsed(conditions),
        position: 0,
        failure_policy: FailurePolicy::Fail,
        timeout_seconds: 0,
        supports_dry_run: true,
        reinvoked: false,
        bypass: None,
    }
}
