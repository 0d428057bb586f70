use std::sync::Arc;

use serde_json::{Value, json};

use super::{Match::*, *};
use crate::{
    fixture::*,
    model::{
        ApiResource,
        Operation::{self, *},
        Origin, Snapshot, Webhook,
    },
};

fn matches(webhook: &Webhook, request: &Request, snapshot: &Snapshot) -> Match {
    decide(webhook.as_admission().unwrap(), request, snapshot).certainty()
}

fn on_pods(operation: Operation, namespace: Option<&str>) -> Request {
    let pods = ApiResource::new("", "v1", "pods", "Pod", true);
    Request { namespace: namespace.map(Into::into), ..Request::new(pods, operation) }
}

fn on_everything(mut fields: Value) -> Arc<Webhook> {
    fields["rules"] = rules("*", "*", "*/*");
    webhook("a", &fields)
}

#[test]
fn subresources_are_matched_by_halves() {
    for (entry, expected) in [
        ("pods", [Yes, No]),
        ("*", [Yes, No]),
        ("pods/*", [Yes, Yes]),
        ("*/*", [Yes, Yes]),
        ("*/status", [No, Yes]),
        ("pods/exec", [No, No]),
    ] {
        let webhook = webhook("a", &json!({"rules": rules("UPDATE", "", entry)}));
        let got = ["", "status"].map(|subresource| {
            let request = Request { subresource: subresource.into(), ..on_pods(Update, None) };
            matches(&webhook, &request, &Snapshot::default())
        });
        assert_eq!(got, expected, "{entry}");
    }
}

#[test]
fn an_equivalent_resource_must_be_served() {
    let resource = |group, version| ApiResource::new(group, version, "events", "Event", true);
    for (policy, asked, served, expected) in [
        ("Equivalent", resource("events.k8s.io", "v1"), vec![resource("", "v1")], Yes),
        ("Exact", resource("events.k8s.io", "v1"), vec![resource("", "v1")], No),
        ("Equivalent", resource("example.com", "v1"), vec![resource("", "v1")], No),
        ("Equivalent", resource("", "v2"), vec![resource("", "v2")], No),
        ("Equivalent", resource("", "v2"), vec![], Maybe),
    ] {
        let webhook =
            webhook("a", &json!({"matchPolicy": policy, "rules": rules("CREATE", "", "events")}));
        let snapshot = Snapshot { resources: Arc::new(served), ..Snapshot::default() };
        let got = matches(&webhook, &Request::new(asked.clone(), Create), &snapshot);
        assert_eq!(got, expected, "{policy} {asked:?}");
    }
}

#[test]
fn namespace_labels_are_unknown_only_where_they_cannot_be_read() {
    let readable = cluster(&[("shop", "team=a")]);
    let (unreadable, files) =
        (Snapshot::default(), Snapshot { origin: Origin::Files, ..Snapshot::default() });
    for (wanted, namespace, expected) in [
        (selector("team", "In", &["a"]), Some("shop"), [Yes, Maybe, No]),
        (selector("team", "DoesNotExist", &[]), Some("new"), [Yes, Maybe, Yes]),
        (only_in("shop"), Some("shop"), [Yes, Yes, Yes]),
        (only_in("shop"), Some("new"), [No, No, No]),
        (only_in("shop"), None, [Maybe, Maybe, Maybe]),
    ] {
        let webhook = on_everything(json!({"namespaceSelector": wanted}));
        let got = [&readable, &unreadable, &files]
            .map(|s| matches(&webhook, &on_pods(Create, namespace), s));
        assert_eq!(got, expected, "{wanted} in {namespace:?}");
    }
}

#[test]
fn a_namespace_is_judged_by_its_new_labels_unless_it_is_deleted() {
    let webhook = on_everything(json!({"namespaceSelector": selector("team", "In", &["a"])}));
    let namespaces = ApiResource::new("", "v1", "namespaces", "Namespace", false);
    for (operation, subresource, expected) in
        [(Update, "", No), (Update, "finalize", Yes), (Delete, "", Yes)]
    {
        let request = Request::new(namespaces.clone(), operation).with_labels(&labels("team=b"));
        let request = Request { name: "shop".into(), subresource: subresource.into(), ..request };
        assert_eq!(
            matches(&webhook, &request, &cluster(&[("shop", "team=a")])),
            expected,
            "{request:?}"
        );
    }
}

#[test]
fn the_object_selector_takes_whichever_objects_the_operation_has() {
    let webhook = on_everything(json!({"objectSelector": selector("team", "Exists", &[])}));
    let object =
        |text: Option<&str>| text.map(|text| json!({"metadata": {"labels": labels(text)}}));
    for (new, old, expected) in [
        (Some("team=a"), Some(""), [Yes, Yes, No, No]),
        (Some(""), Some("team=a"), [No, Yes, Yes, No]),
        (Some(""), None, [No, Maybe, Maybe, No]),
    ] {
        let got = Operation::ALL.map(|operation| {
            let request = Request {
                object: object(new),
                old_object: object(old),
                ..on_pods(operation, None)
            };
            matches(&webhook, &request, &Snapshot::default())
        });
        assert_eq!(got, expected, "{new:?} over {old:?}");
    }
}

#[test]
fn a_decision_gives_its_reason() {
    let pod = json!({"metadata": {"labels": labels("app=web")}, "spec": {}});
    let request = Request { object: Some(pod), ..on_pods(Create, Some("shop")) };
    let asks = |expression| json!({"matchConditions": condition(expression)});
    let skipped = |reason| format!("it is skipped, because {reason}");
    for (fields, expected) in [
        (json!({}), "it is called".into()),
        (
            json!({"rules": rules("UPDATE", "", "pods")}),
            skipped("none of its rules covers the request"),
        ),
        (
            json!({"namespaceSelector": {"matchLabels": labels("inject=yes,team=a")}}),
            skipped("its namespaceSelector wants inject=yes"),
        ),
        (
            json!({"objectSelector": selector("app", "NotIn", &["web"])}),
            skipped("its objectSelector wants app notin (web)"),
        ),
        (asks("request.dryRun"), skipped("its match condition condition is false")),
        (asks("object.spec.absent == 1"), "its match condition condition ends in an error".into()),
        (asks("request.name == 'web' || object.spec.absent == 1"), "it may be called".into()),
        (asks("quantity('1Gi').isInteger()"), "it may be called".into()),
    ] {
        let webhook = webhook("a", &fields);
        let decision =
            decide(webhook.as_admission().unwrap(), &request, &cluster(&[("shop", "team=a")]));
        assert_eq!(decision.to_string(), expected, "{fields}");
    }
}

#[test]
fn an_open_resource_is_ruled_out_only_by_what_is_known() {
    let asks = |expression| json!({"rules": rules("CREATE", "a.io", "*"), "matchConditions": condition(expression)});
    // The results for widgets.a.io, for widgets.b.io, and for any resource.
    for (fields, expected) in [
        (json!({"rules": rules("CREATE", "a.io", "widgets")}), [Maybe, No, Maybe]),
        (json!({"rules": rules("DELETE", "a.io", "widgets")}), [No, No, No]),
        (asks("request.resource.version == 'v7'"), [Maybe, No, Maybe]),
        (asks("has(request.subResource)"), [No, No, Maybe]),
    ] {
        let requests = [
            Request::for_unserved("a.io", "widgets", Create),
            Request::for_unserved("b.io", "widgets", Create),
            Request::for_any_resource(Create),
        ];
        let got =
            requests.map(|request| matches(&webhook("a", &fields), &request, &Snapshot::default()));
        assert_eq!(got, expected, "{fields}");
    }
}
