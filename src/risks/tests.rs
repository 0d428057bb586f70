use std::sync::Arc;

use serde_json::{Value, json};

use super::evaluate;
use crate::{
    fixture::*,
    model::{Code, Finding, Origin, Pod, Service, ServiceState, Snapshot, Workload},
};

/// Adds webhooks named a, b, c and so on, each with one pod labelled `app=hook,tier=system`.
fn with(mut snapshot: Snapshot, entries: &[Value]) -> Snapshot {
    for (name, fields) in ('a'..).zip(entries) {
        let webhook = webhook(&name.to_string(), fields);
        let service = Service { selector: labels("app=hook"), ..Service::default() };
        let state = ServiceState {
            service: Ok(Some(Arc::new(service))),
            pods: Ok(vec![pod("app=hook,tier=system", "node-1").into()]),
            ..ServiceState::default()
        };
        snapshot.services.insert(webhook.service().unwrap().clone(), state);
        snapshot.webhooks.push(webhook);
    }
    snapshot
}

fn pod(own: &str, node: &str) -> Pod {
    let workload = Some(Workload::new("apps/v1", "Deployment", "hook"));
    Pod { labels: labels(own), workload, node: Some(node.into()), ..Pod::default() }
}

fn with_pods(mut snapshot: Snapshot, pods: Vec<Pod>) -> Snapshot {
    snapshot.services.values_mut().next().unwrap().pods =
        Ok(pods.into_iter().map(Arc::new).collect());
    snapshot
}

fn found(snapshot: &Snapshot, code: Code) -> Vec<(String, Finding)> {
    let mut all = evaluate(snapshot).of_webhooks;
    let each = snapshot.webhooks.iter().filter_map(|webhook| {
        Some((
            webhook.id.name.clone(),
            all.remove(&webhook.id)?.into_iter().find(|f| f.code == code)?,
        ))
    });
    each.collect()
}

/// The names of the webhooks with this finding, run together.
fn flagged(snapshot: &Snapshot, code: Code) -> String {
    found(snapshot, code).into_iter().map(|(name, _)| name).collect()
}

#[track_caller]
fn assert_says(snapshot: &Snapshot, code: Code, expected: Option<&str>) {
    match (found(snapshot, code).first(), expected) {
        (None, None) => {}
        (Some((_, finding)), Some(words)) if finding.message.contains(words) => {}
        (got, _) => panic!("wanted {expected:?}, got {got:?} for {:?}", snapshot.webhooks.first()),
    }
}

#[test]
fn a_webhook_deadlocks_only_if_it_stops_every_one_of_its_pods() {
    let spares = |key, value| json!({"objectSelector": selector(key, "NotIn", &[value])});
    let asks = |expression| json!({"matchConditions": condition(expression)});
    let usual = || vec![pod("app=hook,tier=system", "n")];
    for (fields, pods, expected) in [
        (json!({}), usual(), Some("and intercepts")),
        (json!({"failurePolicy": "Ignore"}), usual(), None),
        (json!({"rules": rules("UPDATE", "", "pods")}), usual(), None),
        (json!({"namespaceSelector": selector("spared", "DoesNotExist", &[])}), usual(), None),
        (spares("tier", "system"), usual(), None),
        (spares("tier", "new"), vec![pod("tier=old", "n"), pod("tier=new", "n")], None),
        (asks("!request.userInfo.username.endsWith(':replicaset-controller')"), usual(), None),
        (asks("has(object.spec.hostNetwork)"), usual(), Some("may intercept")),
        // Scaled to zero, which is when the deadlock strikes.
        (json!({}), vec![], Some("and intercepts")),
        (spares("app", "other"), vec![], Some("and intercepts")),
        (spares("tier", "system"), vec![], None),
    ] {
        let snapshot = with_pods(with(cluster(&[("a", "spared=yes")]), &[fields]), pods);
        assert_says(&snapshot, Code::SelfDeadlock, expected);
    }
}

#[test]
fn only_the_webhooks_on_a_cycle_are_named() {
    let guards = |namespace| json!({"namespaceSelector": only_in(namespace)});
    let open = json!({"namespaceSelector": only_in("a"), "failurePolicy": "Ignore"});
    let labelled = json!({"namespaceSelector": selector("team", "Exists", &[])});
    for (entries, expected) in [
        (vec![guards("b"), guards("c"), guards("a"), guards("a")], "abc"),
        (vec![guards("b"), guards("c"), guards("d")], ""),
        (vec![guards("b"), labelled], "ab"),
        (vec![guards("b"), open], ""),
        (vec![guards("a")], ""),
    ] {
        let snapshot = with(cluster(&[("a", "team=x")]), &entries);
        assert_eq!(flagged(&snapshot, Code::DependencyCycle), expected, "{entries:?}");
    }
    let ring = with(cluster(&[]), &[guards("b"), guards("c"), guards("a")]);
    assert_says(
        &ring,
        Code::DependencyCycle,
        Some("Service b/hook, while its own pods wait for c, b."),
    );
}

#[test]
fn the_control_plane_finding_names_what_stops() {
    let on = |group, resource, mut fields: Value| {
        fields["rules"] = rules("*", group, resource);
        fields
    };
    let open = |seconds| json!({"failurePolicy": "Ignore", "timeoutSeconds": seconds});
    let elsewhere = || json!({"namespaceSelector": only_in("shop")});
    let not_nodes =
        json!({"matchConditions": condition("!('system:nodes' in request.userInfo.groups)")});
    for (fields, expected) in [
        (on("coordination.k8s.io", "leases", open(4)), Some("leader election; node heartbeats")),
        (on("coordination.k8s.io", "leases", open(3)), None),
        (on("", "pods", open(16)), Some("only after 16 s and intercepts pods in kube-system")),
        (on("", "pods", open(15)), None),
        (on("", "pods", json!({})), Some("DNS")),
        (on("", "pods", elsewhere()), None),
        (on("", "pods", json!({"objectSelector": selector("inject", "Exists", &[])})), None),
        (on("", "*", elsewhere()), Some("intercepts nodes. Its outage would stop node join")),
        (on("", "*/status", json!({})), Some("stop node heartbeats")),
        (on("", "nodes", not_nodes), None),
        (
            on("", "secrets", json!({"matchConditions": condition("request.name == 'x'")})),
            Some("may"),
        ),
        (on("authorization.k8s.io", "*", json!({})), Some("subjectaccessreviews")),
        (on("", "services", json!({})), None),
    ] {
        assert_says(&with(cluster(&[]), &[fields]), Code::ControlPlaneIntercepted, expected);
    }
}

#[test]
fn timeouts_add_up_only_where_they_match_one_write() {
    let slow = |seconds, field: &str, value| json!({"mutating": true, "timeoutSeconds": seconds, field: value});
    let plain = |seconds| slow(seconds, "failurePolicy", json!("Ignore"));
    let validating = |seconds| json!({"timeoutSeconds": seconds});
    let objects =
        |key, operator, values| slow(20, "objectSelector", selector(key, operator, values));
    let spaces = |key, value| slow(20, "namespaceSelector", selector(key, "In", &[value]));
    let asks = |expression| slow(20, "matchConditions", condition(expression));
    let on = |operation, group, resource| slow(20, "rules", rules(operation, group, resource));
    let rerun = slow(15, "reinvocationPolicy", json!("IfNeeded"));
    let same_server =
        slow(30, "clientConfig", json!({"service": {"namespace": "b", "name": "hook"}}));
    // The webhooks, and those in the sum in a cluster and in files.
    for (entries, expected) in [
        (vec![plain(30), validating(4)], ["", ""]),
        (vec![plain(30), validating(4), validating(5), validating(5)], ["acd", "acd"]),
        (vec![validating(30), validating(30)], ["", ""]),
        (vec![same_server, validating(30)], ["", ""]),
        (vec![rerun.clone(), plain(5)], ["ab", "ab"]),
        (vec![plain(5), rerun], ["", ""]),
        (vec![objects("x", "In", &["1"]), objects("x", "In", &["2"])], ["", ""]),
        (vec![objects("x", "Exists", &[]), objects("x", "DoesNotExist", &[])], ["", ""]),
        (vec![objects("x", "Exists", &[]), objects("x", "NotIn", &["1"])], ["ab", "ab"]),
        (vec![objects("x", "In", &["1"]), objects("y", "In", &["1"])], ["ab", "ab"]),
        (vec![spaces("team", "a"), spaces("team", "b"), spaces("tier", "1")], ["ac", "abc"]),
        (vec![asks("request.operation == 'CREATE'"), asks("oldObject != null")], ["", ""]),
        (vec![asks("request.namespace == 'two'"), plain(20)], ["ab", "ab"]),
        (
            vec![on("CREATE", "", "pods"), on("UPDATE", "", "pods"), on("CREATE", "", "secrets")],
            ["", ""],
        ),
        (vec![on("*", "example.com", "*"), on("DELETE", "example.com", "widgets")], ["ab", "ab"]),
        (
            vec![
                on("UPDATE", "", "pods/status"),
                on("UPDATE", "", "*/status"),
                on("UPDATE", "", "*"),
            ],
            ["ab", "ab"],
        ),
    ] {
        let live = with(cluster(&[("one", "team=a,tier=1"), ("two", "team=b")]), &entries);
        let files = Snapshot { origin: Origin::Files, ..live.clone() };
        assert_eq!(
            [&live, &files].map(|s| flagged(s, Code::TimeoutBudgetExceeded)),
            expected,
            "{entries:?}"
        );
    }
    let apart = [asks("request.namespace == 'one'"), asks("request.namespace == 'two'")];
    assert_says(
        &with(cluster(&[("one", ""), ("two", "")]), &apart),
        Code::TimeoutBudgetExceeded,
        None,
    );
}

#[test]
fn one_sum_is_found_among_a_thousand_exclusive_webhooks() {
    let names: Vec<_> = ('a'..).take(1000).map(String::from).collect();
    let own = |name: &String| json!({"mutating": true, "timeoutSeconds": 20, "namespaceSelector": only_in(name)});
    let entries: Vec<_> = names.iter().chain(names.last()).map(own).collect();
    let snapshot =
        with(cluster(&names.iter().map(|name| (name.as_str(), "")).collect::<Vec<_>>()), &entries);
    assert_eq!(found(&snapshot, Code::TimeoutBudgetExceeded).len(), 2);
}

#[test]
fn one_pod_or_one_node_is_pointed_out() {
    let template = |kind: &str, replicas| Pod {
        workload: Some(Workload::new("apps/v1", kind, "a")),
        replicas,
        ..Pod::default()
    };
    for (origin, fields, pods, expected) in [
        (Origin::Cluster, json!({}), vec![pod("", "n")], Some("one pod")),
        (Origin::Cluster, json!({}), vec![pod("", "n"), pod("", "n")], Some("2 pods on node n")),
        (Origin::Cluster, json!({}), vec![pod("", "n"), pod("", "m")], None),
        (Origin::Cluster, json!({"failurePolicy": "Ignore"}), vec![pod("", "n")], None),
        (
            Origin::Cluster,
            json!({"rules": rules("*", "example.com", "*")}),
            vec![pod("", "n")],
            None,
        ),
        (Origin::Files, json!({}), vec![template("Deployment", None)], Some("one pod")),
        (Origin::Files, json!({}), vec![template("Deployment", Some(2))], None),
        (Origin::Files, json!({}), vec![template("DaemonSet", None)], None),
    ] {
        let snapshot = with_pods(with(Snapshot { origin, ..cluster(&[]) }, &[fields]), pods);
        assert_says(&snapshot, Code::SinglePointOfFailure, expected);
    }
}
