//! `preflight -- helm …` agrees with what Helm 3 and Helm 4 then really do.

use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};

use super::{pipeline::*, *};

const SOUND: &[&str] = &[];

fn settings(value: &str) -> Value {
    with(config_map("settings"), json!({"data": {"a": value}}))
}

fn installed(pipeline: &Pipeline, namespace: &str, objects: &[Value]) {
    pipeline.cluster.create_namespace(namespace);
    pipeline.upgrade(namespace, &chart(objects), &[], SOUND);
}

fn by_version<'a>(
    pipeline: &Pipeline,
    helm_3: &'a [&'a str],
    helm_4: &'a [&'a str],
) -> &'a [&'a str] {
    if pipeline.is_helm_4 { helm_4 } else { helm_3 }
}

fn the_releases_history(pipeline: &Pipeline) {
    let (cluster, plain) = (pipeline.cluster, chart(&[settings("1")]));
    cluster.create_namespace("history");
    pipeline.agrees(&["upgrade", "shop", &plain, "-n", "history"], &["helm-refuses"]);
    pipeline.agrees(&["install", "shop", &plain, "-n", "history"], SOUND);
    pipeline.agrees(&["install", "shop", &plain, "-n", "history"], &["helm-refuses"]);
    pipeline.really(&["uninstall", "shop", "-n", "history", "--keep-history"]).expect_status(0);
    pipeline.agrees(&["install", "shop", &plain, "-n", "history", "--replace"], SOUND);

    let on_deletes = dead(cluster, "history", rules("DELETE", "", "configmaps"));
    pipeline.really(&["uninstall", "shop", "-n", "history"]).expect_status(1);
    cluster.delete(&on_deletes.configuration);
    let forecast = pipeline.upgrade("history", &plain, &[], &["release-pending"]);
    let rollback = commands_of(&forecast["findings"][0])[0]
        .replace(&pipeline.account.kubeconfig, &cluster.kubeconfig)
        .replace(" --kube-context deployer", "");
    cluster.paste(&rollback.replacen("helm", &pipeline.helm, 1)).expect_status(0);
    pipeline.upgrade("history", &plain, &[], SOUND);

    installed(pipeline, "pruned", &[settings("1")]);
    pipeline.upgrade("pruned", &plain, &[], SOUND);
    let _on_deletes = dead(cluster, "pruned", rules("DELETE", "", "secrets"));
    pipeline.upgrade("pruned", &plain, &["--history-max=3"], SOUND);
    pipeline.upgrade("pruned", &plain, &["--history-max=3"], &["connection-refused"]);

    cluster.create_namespace("status");
    let _on_updates = dead(cluster, "status", rules("UPDATE", "", "secrets"));
    let forecast = pipeline.upgrade("status", &plain, &[], SOUND);
    assert_eq!(codes(&forecast["objects"][1]), ["connection-refused"]);
    pipeline.upgrade("status", &plain, &[], &["release-pending"]);

    let mut noise = vec![0; 900_000];
    TestRng::from_seed(RngAlgorithm::ChaCha, &[14; 32]).fill_bytes(&mut noise);
    cluster.create_namespace("large");
    pipeline.upgrade(
        "large",
        &with_file(chart(&[settings("1")]), "stray", &noise),
        &[],
        &["release-too-large"],
    );
    pipeline.upgrade(
        "large",
        &with_file(chart(&[settings("1")]), "stray", &noise[..700_000]),
        &[],
        SOUND,
    );
}

fn existing_objects(pipeline: &Pipeline) {
    let cluster = pipeline.cluster;
    cluster.create_namespace("foreign");
    cluster.create(&within("foreign", settings("1")));
    pipeline.upgrade("foreign", &chart(&[settings("1")]), &[], &["field-conflict"]);
    pipeline.upgrade("foreign", &chart(&[settings("1")]), &["--take-ownership"], SOUND);

    installed(pipeline, "edited", &[settings("1")]);
    cluster.patch(&within("edited", settings("1")), json!({"data": {"a": "by hand"}}));
    pipeline.upgrade(
        "edited",
        &chart(&[settings("2")]),
        &[],
        by_version(pipeline, SOUND, &["field-conflict"]),
    );
    pipeline.upgrade(
        "edited",
        &chart(&[settings("2")]),
        by_version(pipeline, &["--force"], &["--force-conflicts"]),
        SOUND,
    );
    let typo = chart(&[with(settings("2"), json!({"date": 1}))]);
    pipeline.upgrade("edited", &typo, &[], by_version(pipeline, SOUND, &["invalid-object"]));

    let annotations = json!({"helm.sh/hook": "pre-install,pre-upgrade", "helm.sh/hook-delete-policy": "hook-failed"});
    let hook = with(config_map("hook"), json!({"metadata": {"annotations": annotations}}));
    installed(pipeline, "hook", std::slice::from_ref(&hook));
    pipeline.upgrade("hook", &chart(std::slice::from_ref(&hook)), &["--no-hooks"], SOUND);
    pipeline.upgrade(
        "hook",
        &chart(&[hook]),
        &[],
        by_version(pipeline, &["field-conflict"], SOUND),
    );

    installed(pipeline, "same", &[settings("1")]);
    let _on_updates = dead(cluster, "same", rules("UPDATE", "", "configmaps"));
    pipeline.upgrade(
        "same",
        &chart(&[settings("1")]),
        &[],
        by_version(pipeline, SOUND, &["connection-refused"]),
    );
    pipeline.upgrade("same", &chart(&[settings("2")]), &[], &["connection-refused"]);

    installed(
        pipeline,
        "exempt",
        &[with(settings("1"), json!({"metadata": {"labels": {"exempt": "yes"}}}))],
    );
    let unless_exempt =
        json!({"matchExpressions": [{"key": "exempt", "operator": "DoesNotExist"}]});
    let _policy = Hook::new("exempt")
        .webhook(
            json!({"rules": rules("UPDATE", "", "configmaps"), "objectSelector": unless_exempt}),
        )
        .answer(Reply::deny)
        .install(cluster);
    pipeline.upgrade("exempt", &chart(&[settings("2")]), &[], &["denied"]);

    let kept = with(
        config_map("kept"),
        json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}),
    );
    installed(pipeline, "dropped", &[settings("1"), kept]);
    let _protects = Hook::new("dropped")
        .webhook(json!({"rules": rules("DELETE", "", "configmaps")}))
        .answer(Reply::deny)
        .install(cluster);
    pipeline.upgrade("dropped", &chart(&[settings("1")]), &[], SOUND);
    let forecast = pipeline.upgrade(
        "dropped",
        &chart(&[config_map("other")]),
        &[],
        by_version(pipeline, SOUND, &["denied"]),
    );
    assert_eq!(
        (&forecast["objects"][1]["operation"], codes(&forecast["objects"][1])),
        (&json!("DELETE"), vec!["denied"])
    );
}

fn first_installs(pipeline: &Pipeline) {
    let (cluster, create) = (pipeline.cluster, &["--create-namespace"]);
    let crd = widget_crd(json!({}));
    let with_crd =
        |objects: &[Value]| with_file(chart(objects), "crds/widgets.json", crd.to_string());
    installed(pipeline, "old", &[settings("1")]);
    pipeline.upgrade("old", &with_crd(&[widget(json!({}))]), &[], &["crd-missing"]);
    pipeline.upgrade(
        "in-templates",
        &chart(&[crd.clone(), widget(json!({}))]),
        create,
        &["install-order"],
    );
    pipeline.upgrade(
        "skipped",
        &with_crd(&[widget(json!({}))]),
        &["--create-namespace", "--skip-crds"],
        &["crd-missing"],
    );
    pipeline.upgrade("widgets", &with_crd(&[widget(json!({}))]), create, SOUND);

    pipeline.upgrade("missing", &chart(&[settings("1")]), &[], &["namespace-missing"]);
    pipeline.upgrade("invalid", &chart(&[config_map("NO")]), create, &["invalid-object"]);
    let _only_default = Hook::new("default").answer(Reply::deny).install(cluster);
    pipeline.upgrade("fresh", &chart(&[settings("1")]), create, SOUND);
    let everywhere =
        json!({"namespaceSelector": null, "rules": rules("CREATE", "", "serviceaccounts")});
    let _policy = Hook::new("policy").webhook(everywhere).answer(Reply::deny).install(cluster);
    pipeline.upgrade(
        "guarded",
        &chart(&[object("v1", "ServiceAccount", "web", json!({}))]),
        create,
        &["denied"],
    );
    // Helm 3 sends a create for the namespace that exists, and Helm 4 an update.
    let _on_namespaces = dead(cluster, "exists", rules("*", "", "namespaces"));
    pipeline.upgrade("exists", &chart(&[settings("1")]), create, &["connection-refused"]);

    // Helm 4 writes custom resources after a webhook's configuration, and Helm 3 by the alphabet.
    cluster.create_namespace("operator");
    let service = object(
        "v1",
        "Service",
        "hook",
        json!({"spec": {"selector": {"app": "hook"}, "ports": [{"port": 443}]}}),
    );
    let webhook = json!({
        "name": "widgets.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"name": "hook", "namespace": "operator"}}, "rules": rules("CREATE", "example.com", "widgets"),
    });
    let configuration = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "operator",
        json!({"webhooks": [webhook]}),
    );
    // The first can slip in before the API server has loaded the configuration.
    let widgets = (0..40)
        .map(|number| with(widget(json!({})), json!({"metadata": {"name": format!("w{number}")}})));
    let objects: Vec<_> = [service, configuration].into_iter().chain(widgets).collect();
    let forecast = pipeline
        .preflight(&["install", "shop", &chart(&objects), "-n", "operator"])
        .run()
        .expect_status(1)
        .json();
    assert_eq!(finding(&forecast["objects"][2], "install-order")["severity"], "error");
}

fn hooks_flags_and_limits(pipeline: &Pipeline) {
    let (cluster, create) = (pipeline.cluster, &["--create-namespace"]);
    let hook = |policy: &str| {
        let annotations =
            json!({"helm.sh/hook": "pre-install", "helm.sh/hook-delete-policy": policy});
        with(config_map("hook"), json!({"metadata": {"annotations": annotations}}))
    };
    cluster.create_namespace("finished");
    let _on_deletes = dead(cluster, "finished", rules("DELETE", "", "configmaps"));
    pipeline.agrees(
        &["install", "a", &chart(&[hook("before-hook-creation")]), "-n", "finished"],
        SOUND,
    );
    let short_lived = with(hook("hook-succeeded"), json!({"metadata": {"name": "other"}}));
    pipeline.agrees(
        &["install", "b", &chart(&[short_lived]), "-n", "finished"],
        &["connection-refused"],
    );
    let nameless = with(
        hook("before-hook-creation"),
        json!({"metadata": {"name": null, "generateName": "a-"}}),
    );
    cluster.create_namespace("nameless");
    pipeline.upgrade("nameless", &chart(&[nameless]), &[], &["invalid-object"]);

    let own_namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "twice"}});
    pipeline.upgrade(
        "twice",
        &chart(&[own_namespace]),
        create,
        by_version(pipeline, &["install-order"], SOUND),
    );

    let plain = chart(&[settings("1")]);
    cluster.create_namespace("flags");
    pipeline.upgrade("flags", &plain, &["--labels", "branch=feature/x"], &["invalid-object"]);
    if pipeline.is_helm_4 {
        pipeline.upgrade("flags", &plain, &["--server-side=false"], SOUND);
        pipeline.upgrade("flags", &plain, &["--force-conflicts"], &["helm-refuses"]);
    }

    let on_node_port = |name: &str| {
        object(
            "v1",
            "Service",
            name,
            json!({"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30100}]}}),
        )
    };
    pipeline.upgrade(
        "node-ports",
        &chart(&[on_node_port("a"), on_node_port("b")]),
        create,
        &["invalid-object"],
    );

    let with_variable =
        |variable: Value| deployment(json!({"app": "web"}), json!({"env": [variable]}));
    let from_field = with_variable(
        json!({"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
    );
    installed(pipeline, "own-value", &[with_variable(json!({"name": "B", "value": "1"}))]);
    let forecast =
        pipeline.upgrade("own-value", &chart(std::slice::from_ref(&from_field)), &[], SOUND);
    assert_eq!(forecast["objects"][0]["result"], "ok", "{forecast}");
    installed(pipeline, "hand-value", &[with_variable(json!({"name": "A", "value": "1"}))]);
    cluster
        .program("kubectl", &["set", "env", "-n", "hand-value", "deployment/web", "B=1"])
        .run()
        .expect_status(0);
    let words = ["upgrade", "shop", &chart(&[from_field]), "-n", "hand-value"];
    let forecast = pipeline.preflight(&words).run().json();
    assert_eq!(
        forecast["objects"][0]["result"],
        if pipeline.is_helm_4 { "blocked" } else { "unknown" },
        "{forecast}"
    );
    pipeline.really(&words).expect_status(1);

    let quota = object("v1", "ResourceQuota", "few", json!({"spec": {"hard": {"pods": "1"}}}));
    cluster.create_namespace("quota");
    cluster.create(&within("quota", quota));
    let forecast =
        pipeline.upgrade("quota", &chart(&[config_map("a"), config_map("b")]), &[], SOUND);
    assert!(
        forecast["notes"].to_string().contains("ResourceQuota in namespace quota"),
        "{forecast}"
    );

    let limited = |size: &str| {
        let limits = json!({"spec": {"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": size}}]}});
        let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}}});
        [
            object("v1", "LimitRange", "sizes", limits),
            object("v1", "PersistentVolumeClaim", "data", claim),
        ]
    };
    installed(pipeline, "limited", &limited("1Gi")[..1]);
    pipeline.upgrade("limited", &chart(&limited("1Gi")), &[], &["denied"]);
    let raised = pipeline
        .preflight(&["upgrade", "shop", &chart(&limited("3Gi")), "-n", "limited"])
        .run()
        .expect_status(0)
        .json();
    assert_eq!(raised["objects"][1]["result"], "unknown", "{raised}");

    let crd = widget_crd(json!({})).to_string();
    cluster.create_namespace("taken");
    cluster.create(&within("taken", settings("1")));
    let with_widget =
        with_file(chart(&[settings("1"), widget(json!({}))]), "crds/widgets.json", &crd);
    let forecast = pipeline
        .preflight(&["install", "shop", &with_widget, "-n", "taken"])
        .run()
        .expect_status(1);
    assert!(forecast.stdout.contains("refuse to import"), "{forecast}");

    let parent = chart(&[settings("1")]);
    std::fs::create_dir_all(format!("{parent}/charts/operator/crds")).unwrap();
    let parent = with_file(
        parent,
        "charts/operator/Chart.yaml",
        "{apiVersion: v2, name: operator, version: 1.0.0}",
    );
    let parent = with_file(
        parent,
        "charts/operator/crds/widgets.json",
        crd.replace("Namespaced", "Nowhere"),
    );
    pipeline.upgrade("subchart", &parent, create, &["invalid-object"]);
}

fn upgrades_that_look_harmless(pipeline: &Pipeline) {
    let cluster = pipeline.cluster;
    installed(pipeline, "required", &[with(settings("1"), json!({"data": {"owner": "shop"}}))]);
    let _requires_an_owner = Hook::new("required")
        .webhook(json!({"rules": rules("UPDATE", "", "configmaps")}))
        .answer(|call| {
            Reply::review(
                call,
                json!({"allowed": call.request()["object"]["data"]["owner"].is_string()}),
            )
        })
        .install(cluster);
    pipeline.upgrade("required", &chart(&[settings("1")]), &[], &["denied"]);

    let of_argo = json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": "PreSync"}}});
    installed(pipeline, "argo", &[with(job(json!({})), of_argo.clone())]);
    let changed = with(job(json!({"image": "migrate:2"})), of_argo);
    pipeline.upgrade("argo", &chart(&[changed]), &[], &["immutable-field"]);

    cluster.create_namespace("absent");
    let upgrade = ["upgrade", "shop", &chart(&[]), "-n", "absent", "--set", "channel=release"];
    pipeline.agrees(&upgrade, &["helm-refuses"]);

    // Helm succeeds here, and the Job gets no pod.
    let suspended = |suspend| with(job(json!({})), json!({"spec": {"suspend": suspend}}));
    installed(pipeline, "resumed", &[suspended(true)]);
    let _on_pods = dead(cluster, "resumed", rules("CREATE", "", "pods"));
    pipeline
        .preflight(&["upgrade", "shop", &chart(&[suspended(false)]), "-n", "resumed"])
        .run()
        .expect_status(1);
}

fn agrees_with(program: &str, cases: fn(&Pipeline)) {
    with_pipeline(program, |pipeline| {
        cases(pipeline);
        pipeline.expect_nothing_stored();
    });
}

#[test]
fn helm_3_and_the_releases_history() {
    agrees_with("helm3", the_releases_history);
}

#[test]
fn helm_4_and_the_releases_history() {
    agrees_with("helm", the_releases_history);
}

#[test]
fn helm_3_and_existing_objects() {
    agrees_with("helm3", existing_objects);
}

#[test]
fn helm_4_and_existing_objects() {
    agrees_with("helm", existing_objects);
}

#[test]
fn helm_3_and_first_installs() {
    agrees_with("helm3", first_installs);
}

#[test]
fn helm_4_and_first_installs() {
    agrees_with("helm", first_installs);
}

#[test]
fn helm_3_and_hooks_flags_and_limits() {
    agrees_with("helm3", hooks_flags_and_limits);
}

#[test]
fn helm_4_and_hooks_flags_and_limits() {
    agrees_with("helm", hooks_flags_and_limits);
}

#[test]
fn helm_3_and_upgrades_that_look_harmless() {
    agrees_with("helm3", upgrades_that_look_harmless);
}

#[test]
fn helm_4_and_upgrades_that_look_harmless() {
    agrees_with("helm", upgrades_that_look_harmless);
}
