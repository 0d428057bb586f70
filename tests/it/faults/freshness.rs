//! What could keep `serve` on an old verdict, and what it costs the API server to stay current.

use std::net::Ipv4Addr;

use super::OFTEN;
use crate::harness::{Verdict::*, *};

#[test]
fn a_gateway_that_hangs_or_swallows_watches_holds_no_change_back() {
    with_cluster(|cluster| {
        let hook = Hook::new("policy").install(cluster);
        let behind_gateway = |on_watch: &'static str| {
            let (gateway, api) =
                (Server::start((Ipv4Addr::LOCALHOST, 0), Transport::Plain), cluster.api.clone());
            gateway.set_answer(move |call| match (call.target.contains("watch=true"), on_watch) {
                (false, _) => pass_on(&api, call, &call.target),
                (true, "hangs") => Reply::Hang,
                (true, "ends") => Reply::text(200, ""),
                (true, _) => Reply::raw(|stream| {
                    stream.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")?;
                    stream.flush()?;
                    loop {
                        std::thread::park();
                    }
                }),
            });
            let address = json!({"server": format!("http://{}", gateway.address)});
            let kubeconfig =
                cluster.kubeconfig_with(&format!("gateway-{on_watch}"), address, json!({}));
            let serve = cluster
                .serve(&[&OFTEN[..], &["--auth=none", "--kubeconfig", &kubeconfig]].concat());
            serve.wait_for_gate(200);
            (gateway, serve)
        };
        let each = ["hangs", "ends", "buffers"].map(behind_gateway);
        cluster.delete(&hook.service);
        for (_, serve) in &each {
            serve.wait_for("policy", Failing("service-missing"));
            assert!(serve.process.stderr().contains("a watch did not end on time"));
        }
    });
}

#[test]
fn a_costly_match_condition_is_given_up_with_a_note() {
    with_cluster(|cluster| {
        let list = format!("{:?}", Vec::from_iter(0..44));
        let costly = format!(
            r"{list}.all(a, {list}.all(b, !'abc'.matches('^[\\w.-]{{1,200}}@[\\w.-]{{1,60}}$')))"
        );
        let conditions = json!([{"name": "costly", "expression": costly}]);
        let on_all_pods = json!({"rules": rules("CREATE", "", "pods"), "namespaceSelector": null, "matchConditions": conditions});
        let hook = Hook::new("policy").install(cluster);
        let serve = cluster.serve(&OFTEN);
        let _costly = Hook::new("costly").webhook(on_all_pods).install(cluster);
        cluster.delete(&hook.service);
        serve.wait_for("policy", Failing("service-missing"));
        let notes = serve.report()["notes"].to_string();
        assert!(
            notes.contains("A match condition of costly.example.com is too costly to evaluate"),
            "{notes}"
        );
    });
}

#[test]
fn a_new_service_among_many_costs_one_narrow_list_of_pods() {
    with_cluster_of(Options { audit_log: true, ..Options::default() }, |cluster| {
        // More than four Services in a namespace share one watch of its pods.
        let hook = Hook::new("policy").install(cluster);
        let add = |name: &str, selector: &Value| {
            let mut service = hook.service.clone();
            service["metadata"] = json!({"name": name, "namespace": hook.namespace});
            merge(
                &mut service["spec"],
                json!({"clusterIP": null, "clusterIPs": null, "selector": null}),
            );
            service["spec"]["selector"] = selector.clone();
            cluster.create(&service);
            let mut configuration = hook.configuration.clone();
            configuration["metadata"] = json!({"name": name});
            merge(
                &mut configuration["webhooks"][0],
                json!({"name": format!("{name}.example.com"), "clientConfig": {"service": {"name": name}}}),
            );
            cluster.create(&configuration)
        };
        let names = ["a", "b", "c", "d", "e"];
        names.iter().for_each(|name| drop(add(name, &hook.service["spec"]["selector"])));
        let reader = cluster.account(
            "reader",
            &[json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]})],
        );
        let serve = cluster
            .serve(&[&OFTEN[..], &["--auth=none", "--kubeconfig", &reader.kubeconfig]].concat());
        names.iter().for_each(|name| serve.wait_for(name, Failing("cert-name-mismatch")));

        // This pod was there before any Service wanted it, so no watch will bring it.
        let metadata =
            json!({"name": "early", "namespace": hook.namespace, "labels": {"app": "new"}});
        cluster.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}]}}));
        let lists_of_pods = || -> Vec<String> {
            let is_list = |event: &Value| {
                event["verb"] == "list"
                    && event["objectRef"]["resource"] == "pods"
                    && event["objectRef"]["namespace"] == hook.namespace
            };
            audited("RequestReceived")
                .into_iter()
                .filter(is_list)
                .map(|event| event["requestURI"].to_string())
                .collect()
        };
        let before = lists_of_pods().len();
        add("new", &json!({"app": "new"}));
        wait_until("it knows the pod", || {
            webhook(&serve.report(), "new")["unreadyPods"][0]["name"] == "early"
        });
        let added = lists_of_pods().split_off(before);
        assert!(added.len() == 1 && added[0].contains("labelSelector=app%3Dnew"), "{added:#?}");
    });
}
