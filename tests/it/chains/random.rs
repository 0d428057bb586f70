//! Seeded random chains, each compared with the audit log of the same write.

use proptest::{
    prelude::*,
    strategy::ValueTree,
    test_runner::{RngAlgorithm, TestRng, TestRunner},
};

use super::*;

const CHAINS: usize = 40;
const BEHAVIOURS: usize = 12;

fn behave(behaviour: usize, pod: &Value) -> Value {
    let has_label = |name: &str| pod["metadata"]["labels"].get(name).is_some();
    match behaviour {
        0 => allow(pod),
        1 => adds("/metadata/labels/red", json!("yes"))(pod),
        2 if !has_label("blue") => adds("/metadata/labels/blue", json!("yes"))(pod),
        3 => removes("/metadata/labels/red")(pod),
        4 | 5 => injects(mesh())(pod),
        6 => adds("/spec/initContainers", json!([container("setup", json!({}))]))(pod),
        // These two depend on a default, and on what a built-in plugin adds to an injected container.
        7 => {
            let each = containers(pod)
                .enumerate()
                .filter(|(_, own)| own["imagePullPolicy"] == "IfNotPresent");
            let path = |position| format!("/spec/containers/{position}/imagePullPolicy");
            patch(
                each.map(|(at, _)| json!({"op": "replace", "path": path(at), "value": "Always"}))
                    .collect(),
            )
        }
        8 => {
            let mounts = containers(pod).filter(|own| own.get("volumeMounts").is_some()).count();
            adds("/metadata/annotations", json!({"mounts": mounts.to_string()}))(pod)
        }
        9 => adds("/spec/containers/0", container("first", json!({})))(pod),
        10 => deny_if(has_label("red") && has_label("blue"), "one colour at most"),
        11 => down(pod),
        _ => allow(pod),
    }
}

fn any_webhook() -> impl Strategy<Value = (usize, Value)> {
    let label = |key: &str, operator: &str| json!({"objectSelector": {"matchExpressions": [{"key": key, "operator": operator}]}});
    let condition =
        |expression: &str| json!({"matchConditions": [{"name": "test", "expression": expression}]});
    let narrowed = prop::sample::select(vec![
        json!({}),
        json!({}),
        json!({}),
        label("red", "Exists"),
        label("blue", "DoesNotExist"),
        condition("size(object.spec.containers) > 1"),
        condition("object.spec.dnsPolicy == 'ClusterFirst' && !has(object.metadata.uid)"),
    ]);
    (0..BEHAVIOURS, narrowed, any::<bool>(), any::<bool>()).prop_map(
        |(behaviour, narrowed, again, open)| {
            let settings = json!({
                "reinvocationPolicy": if again { "IfNeeded" } else { "Never" },
                "failurePolicy": if open { "Ignore" } else { "Fail" },
            });
            (behaviour, with(settings, narrowed))
        },
    )
}

/// Whether the pod is created, and each call as its round, its configuration and its patch.
fn really(chains: &Chains, token: &str, pod: &Value) -> (bool, Vec<Value>) {
    let response = chains.cluster.api.bearer(token).post(&collection_path(pod), pod);
    let id = response.headers.get("audit-id").unwrap();
    let event = wait_for("the write is audited", || {
        audited("ResponseComplete").into_iter().find(|event| event["auditID"] == id)
    });
    let annotations = event["annotations"].as_object().unwrap();
    let parsed = |key: &str| {
        annotations.get(key).map_or(Value::Null, |json| serde_json::from_str(text(json)).unwrap())
    };
    let calls = annotations.keys().filter_map(|key| {
        let place = key.strip_prefix("mutation.webhook.admission.k8s.io/")?;
        let numbers: Vec<u32> = place.split('_').filter_map(|part| part.parse().ok()).collect();
        let patch = parsed(&format!("patch.webhook.admission.k8s.io/{place}"))["patch"].clone();
        Some((numbers.clone(), json!([numbers[0], parsed(key)["configuration"], patch])))
    });
    let mut calls: Vec<_> = calls.collect();
    calls.sort_by_key(|(numbers, _)| numbers.clone());
    (response.status < 300, calls.into_iter().map(|(_, call)| call).collect())
}

#[test]
fn every_call_and_every_patch_is_the_api_servers() {
    with_chains(Options::default(), |chains| {
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[13; 32]);
        let mut runner = TestRunner::new_with_rng(ProptestConfig::default(), rng);
        for number in 0..CHAINS {
            let chain =
                prop::collection::vec(any_webhook(), 2..7).new_tree(&mut runner).unwrap().current();
            for (position, (behaviour, settings)) in chain.into_iter().enumerate() {
                chains.mutating(&format!("chain{number}-{position}"), settings, move |pod| {
                    behave(behaviour, pod)
                });
            }
        }
        chains.settle();
        let pods: Vec<_> =
            (0..CHAINS).map(|number| pod(&format!("chain{number}"), json!({}))).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": pods});
        let traces = chains.run_on("trace", &list, &["-o", "json"]).json()["traces"].take();
        chains.expect_nothing_stored();

        let (mut refused, mut reinvoked) = (0, 0);
        for (pod, trace) in pods.iter().zip(traces.as_array().unwrap()) {
            let (admitted, calls) = really(chains, &chains.account.token, pod);
            let called = trace["steps"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|step| !matches!(text(&step["outcome"]), "skipped" | "not-reached"));
            let traced: Vec<_> = called
                .map(|step| json!([step["round"], step["configuration"], step["patch"]]))
                .collect();
            assert_eq!(traced, calls, "{}", pod["metadata"]["namespace"]);
            let expected =
                if admitted { json!(["admitted", true]) } else { json!(["refused", null]) };
            assert_eq!(
                json!([trace["result"], trace["matchesApiServer"]]),
                expected,
                "{}",
                trace["unexplained"]
            );
            refused += usize::from(!admitted);
            reinvoked += usize::from(calls.iter().any(|call| call[0] == 1));
        }
        assert!(
            (3..CHAINS / 2).contains(&refused) && reinvoked > 5,
            "{refused} refused, {reinvoked} reinvoked"
        );
    });
}
