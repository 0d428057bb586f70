use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::*;
use crate::{
    admission::review::{AdmissionRequest, Question},
    fixture::{self, labels, rules},
    model::{ApiResource, Code, Operation},
};

fn plan(fields: &Value, objects: &[Value], policy: ProbePolicy) -> Plan {
    let mut snapshot = fixture::installed(fields, objects);
    snapshot.resources = Arc::new(vec![
        ApiResource::new("", "v1", "pods", "Pod", true),
        ApiResource::new("", "v1", "configmaps", "ConfigMap", true),
        ApiResource::new("example.com", "v1", "widgets", "Widget", false),
    ]);
    Resolver::new(policy).plans(&snapshot, |_| true, &HashSet::new()).remove(0)
}

#[test]
fn names_the_first_broken_link_with_both_sides() {
    let pod = |status: Value| fixture::pod("hook-0", &json!({"status": status}));
    let crashing = json!({"containerStatuses": [{"name": "hook", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
    let port = |port: Value| fixture::service(&json!({"ports": [port]}));
    let service = fixture::service(&json!({}));
    let cases = [
        (vec![], Code::ServiceMissing, "neither does namespace a"),
        (
            vec![port(json!({"name": "http", "port": 8080}))],
            Code::ServicePortMissing,
            "calls port 443, but Service a/hook has only 8080 (http)",
        ),
        (vec![service.clone()], Code::NoEndpoints, "app=hook, matches no pod"),
        (vec![service.clone(), pod(crashing)], Code::EndpointsNotReady, "is in CrashLoopBackOff"),
        (
            vec![port(json!({"port": 443, "targetPort": "web"})), pod(json!({}))],
            Code::TargetPortUnresolved,
            "declares only 9443 (https)",
        ),
        (
            vec![
                fixture::service(&json!({"selector": {}})),
                fixture::slice("other", &["10.0.0.1"]),
            ],
            Code::TargetPortUnresolved,
            "no port named \"https\"",
        ),
    ];
    for (objects, code, words) in cases {
        let Plan { targets, wiring_finding, .. } =
            plan(&json!({}), &objects, ProbePolicy::default());
        let finding = wiring_finding.unwrap();
        assert_eq!((finding.code, targets.len()), (code, 0));
        assert!(
            format!("{} {}", finding.message, finding.evidence.join(" ")).contains(words),
            "{finding:?}"
        );
    }
}

#[test]
fn takes_each_address_of_the_primary_family_once() {
    let addresses = |families: Value| {
        let slices =
            [&["10.0.0.2", "10.0.0.2"][..], &["fd00::2"]].map(|ips| fixture::slice("https", ips));
        let objects = [&[fixture::service(&json!({"ipFamilies": families}))][..], &slices].concat();
        let targets = plan(&json!({}), &objects, ProbePolicy::default()).targets;
        targets.iter().map(|target| target.address.to_string()).collect::<BTreeSet<_>>()
    };
    assert_eq!(addresses(json!(["IPv4", "IPv6"])), ["10.0.0.2:9443".to_owned()].into());
    assert_eq!(addresses(json!(["IPv6", "IPv4"])), ["[fd00::2]:9443".to_owned()].into());
}

fn call(mut fields: Value, policy: ProbePolicy) -> Arc<Call> {
    let entry = fields.as_object_mut().unwrap();
    entry.entry("clientConfig").or_insert(json!({"url": "https://[fd00::1]:8443/a//b/"}));
    entry.entry("sideEffects").or_insert("None".into());
    entry.insert("admissionReviewVersions".into(), json!(["v2", "v1"]));
    plan(&fields, &[], policy).targets[0].call.clone()
}

fn request(call: &Call) -> AdmissionRequest {
    match call.review.as_ref().unwrap().question.clone() {
        Question::Admit(request) => request,
        other => panic!("{other:?}"),
    }
}

#[test]
fn calls_a_url_with_its_path_cleaned() {
    let call = call(json!({"timeoutSeconds": 4}), ProbePolicy::default());
    assert_eq!(
        [&call.server_name, &call.authority, &call.path_and_query()],
        ["fd00::1", "[fd00::1]:8443", "/a/b?timeout=4s"]
    );
}

#[test]
fn sends_only_the_review_that_is_safe() {
    use Operation::*;
    let cases = [
        (json!({"rules": rules("*", "*", "*")}), Some(("ConfigMap", Create))),
        (json!({"rules": rules("UPDATE", "", "pods/*")}), Some(("Pod", Update))),
        (json!({"rules": rules("CREATE", "example.com", "*")}), Some(("Widget", Create))),
        (json!({"rules": rules("DELETE", "", "pods")}), None),
        (json!({"rules": rules("*", "", "pods/exec")}), None),
        (json!({"rules": rules("CREATE", "absent.io", "things")}), None),
        (json!({"sideEffects": "Some"}), None),
    ];
    for (fields, wanted) in cases {
        let call = call(fields.clone(), ProbePolicy::default());
        let sent = call
            .review
            .as_ref()
            .ok()
            .map(|review| (review.resource.kind.as_str(), request(&call).operation));
        assert_eq!(sent, wanted, "{fields}");
    }
}

#[test]
fn the_object_matches_the_selector_or_is_the_users_own() {
    let selected = call(
        json!({"objectSelector": {"matchLabels": labels("inject=yes")}}),
        ProbePolicy::default(),
    );
    assert_eq!(request(&selected).object.unwrap()["metadata"]["labels"]["inject"], "yes");

    let own = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "mine"}});
    let policy = ProbePolicy { objects: [("a".to_owned(), own)].into(), ..ProbePolicy::default() };
    let deletion = request(&call(json!({"rules": rules("DELETE", "", "pods")}), policy));
    assert_eq!((deletion.operation, deletion.object), (Operation::Delete, None));
    assert_eq!(
        deletion.old_object.unwrap()["metadata"],
        json!({"name": "mine", "namespace": "default"})
    );
}
