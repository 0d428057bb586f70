//! Whatever `preflight` predicts, Helm then really does, and `explain` names it from Helm's output.

use std::fs;

use super::*;

struct Release<'a> {
    cluster: &'a Cluster,
    namespace: String,
    /// False for the client-side patches that Helm 3 always makes.
    server_side: bool,
}

impl<'a> Release<'a> {
    fn install(cluster: &'a Cluster, name: &str, server_side: bool, objects: &[Value]) -> Self {
        let release = Self { cluster, namespace: name.into(), server_side };
        cluster.create_namespace(name);
        release.write_chart(objects);
        release.apply().expect_status(0);
        release
    }

    fn write_chart(&self, objects: &[Value]) {
        fs::create_dir_all(scratch().join("chart/templates")).unwrap();
        file("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
        // Indented JSON is YAML too, and has none of the braces that start a template's action.
        let documents: String = objects.iter().map(|object| format!("---\n{object:#}\n")).collect();
        file("chart/templates/all.yaml", documents);
    }

    fn helm(&self, args: &[&str]) -> Run {
        let chart = scratch().join("chart");
        let release = ["shop", chart.to_str().unwrap(), "-n", &self.namespace];
        self.cluster.program("helm", args).args(release).run()
    }

    fn apply(&self) -> Run {
        let method = format!("--server-side={}", self.server_side);
        self.helm(&["upgrade", "--install", "--timeout=20s", &method])
    }

    fn predict(&self, objects: &[Value]) -> Run {
        self.write_chart(objects);
        let rendered = self.helm(&["template"]).expect_status(0).stdout;
        preflight(self.cluster, &rendered, &["-n", &self.namespace, "--release", "shop"])
    }

    #[track_caller]
    fn upgrades_to(&self, objects: &[Value]) {
        let forecast = self.predict(objects);
        assert!(results(&forecast).iter().all(|result| result == "ok"), "{forecast}");
        let upgrade = self.apply().expect_status(0);
        let output = upgrade.stdout + &upgrade.stderr;
        self.cluster.admitwatch(&["explain"]).stdin(output).run().expect_status(1);
    }

    #[track_caller]
    fn fails_to_upgrade_to(&self, objects: &[Value], code: &str) -> Run {
        let forecast = self.predict(objects);
        let blocked: Vec<_> = results(&forecast).into_iter().filter(|r| r != "ok").collect();
        assert_eq!(blocked, [format!("blocked {code}")], "{forecast}");
        self.fails_with(code);
        forecast
    }

    #[track_caller]
    fn fails_with(&self, code: &str) {
        let error = self.apply().expect_status(1).stderr;
        for source in ["--offline", "--via=direct"] {
            let explain = self.cluster.admitwatch(&["explain", "-o", "json", source]);
            let run = explain.stdin(&error).run().expect_status(0);
            assert_eq!(run.json()["causes"][0]["code"], code, "{error}{run}");
        }
    }
}

fn with_helm(test: impl FnOnce(&Cluster)) {
    if require("helm") {
        with_cluster(test);
    }
}

fn service(port: u16) -> Value {
    object("v1", "Service", "web", json!({"spec": {"ports": [{"port": port}]}}))
}

#[test]
fn changes_to_existing_objects_are_predicted() {
    with_helm(|cluster| {
        for (name, server_side) in [("server-side", true), ("client-side", false)] {
            let labels = json!({"app": "web", "tier": "front"});
            let probed = |kind: &str| {
                deployment(labels.clone(), json!({"readinessProbe": {kind: {"port": 80}}}))
            };
            let migrate = job(json!({"env": [{"name": "A", "value": "1"}]}));
            let release = Release::install(
                cluster,
                name,
                server_side,
                &[probed("httpGet"), service(80), migrate.clone()],
            );

            release.upgrades_to(&[probed("tcpSocket"), service(8080), migrate.clone()]);

            let narrowed = deployment(json!({"app": "web"}), json!({}));
            let forecast =
                release.fails_to_upgrade_to(&[narrowed, service(8080), migrate], "immutable-field");
            let change =
                r#"is {\"app\":\"web\",\"tier\":\"front\"} and would become {\"app\":\"web\"}"#;
            assert!(forecast.stdout.contains(change), "{forecast}");

            // Only a removal: a server-side apply alone would keep the variable, and be accepted.
            release.fails_to_upgrade_to(
                &[probed("tcpSocket"), service(8080), job(json!({}))],
                "immutable-field",
            );

            release.fails_to_upgrade_to(&[widget(json!({}))], "crd-missing");
        }
    });
}

#[test]
fn broken_webhooks_are_predicted() {
    with_helm(|cluster| {
        let release = Release::install(cluster, "shop", true, &[config_map("a")]);
        let in_shop =
            json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}});

        let ports = json!({"ports": [{"name": "https", "port": 8443, "targetPort": "https"}]});
        let miswired =
            Hook::new("miswired").webhook(in_shop.clone()).service(ports).install(cluster);
        release.fails_to_upgrade_to(&[config_map("a"), config_map("b")], "service-port-missing");
        cluster.delete(&miswired.configuration);

        let on_secrets = with(in_shop, json!({"rules": rules("CREATE", "", "secrets")}));
        let dead = Hook::new("dead").webhook(on_secrets).pods([Pod::default().not_listening()]);
        let dead = dead.install(cluster);
        let forecast = release.fails_to_upgrade_to(&[config_map("a")], "connection-refused");
        assert_eq!(forecast.json()["objects"][1]["name"], "sh.helm.release.v1.shop.v3");

        cluster.delete(&dead.configuration);
        wait_until("Secrets are admitted", || release.apply().status == 0);
        release.upgrades_to(&[config_map("a"), config_map("b")]);
    });
}

#[test]
fn a_conflict_is_a_warning_and_a_recreated_hook_is_no_error() {
    with_helm(|cluster| {
        let fixed = |image: &str| {
            let annotations = json!({"helm.sh/hook": "pre-install,pre-upgrade"});
            let spec = json!({"immutable": true, "data": {"a": image}, "metadata": {"annotations": annotations}});
            with(config_map("hook"), spec)
        };
        let release = Release::install(cluster, "shop", true, &[config_map("a"), fixed("1")]);
        release.upgrades_to(&[config_map("a"), fixed("2")]);

        cluster.patch(&within("shop", config_map("a")), json!({"data": {"a": "by hand"}}));
        assert_eq!(results(&release.predict(&[config_map("a")])), ["ok field-conflict", "ok"]);
        release.fails_with("field-conflict");
    });
}

fn hook(events: &str, object: Value) -> Value {
    with(object, json!({"metadata": {"annotations": {"helm.sh/hook": events}}}))
}

#[test]
fn a_pending_revision_blocks_until_the_printed_rollback() {
    with_helm(|cluster| {
        let release = Release::install(cluster, "shop", true, &[config_map("a")]);
        let on_updates = json!({
            "rules": rules("UPDATE", "", "secrets"),
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}},
        });
        let frozen = Hook::new("frozen").webhook(on_updates).answer(Reply::deny).install(cluster);
        let touch = ["-n", "shop", "label", "secrets", "--all", "a=b", "--dry-run=server"];
        wait_until("updates are refused", || cluster.kubectl(&touch).run().status != 0);
        release.apply();
        cluster.delete(&frozen.configuration);
        wait_until("updates are admitted", || cluster.kubectl(&touch).run().status == 0);

        let forecast = release.fails_to_upgrade_to(&[config_map("a")], "release-pending").json();
        assert_eq!(
            cluster.paste_twice(&commands_of(&forecast["objects"][1]["findings"][0])),
            [""; 0]
        );
        release.upgrades_to(&[config_map("a")]);
    });
}

#[test]
fn no_rollback_is_printed_to_a_revision_that_may_have_failed() {
    with_helm(|cluster| {
        let release = Release::install(cluster, "shop", true, &[config_map("a")]);
        release.apply().expect_status(0);
        let stuck = [
            "-n",
            "shop",
            "label",
            "secret",
            "-l",
            "version=2",
            "status=pending-rollback",
            "--overwrite",
        ];
        cluster.kubectl(&stuck).run().expect_status(0);
        let forecast = release.predict(&[config_map("a")]).json();
        let commands = commands_of(&forecast["objects"][1]["findings"][0]);
        assert!(commands[0].starts_with("helm -n shop history shop "), "{commands:?}");
        assert_eq!(cluster.paste_twice(&commands), [""; 0]);
    });
}

#[test]
fn a_printed_delete_removes_one_object_and_lets_the_upgrade_pass() {
    with_helm(|cluster| {
        let web = |app: &str| deployment(json!({"app": app}), json!({}));
        let database = |name: &str| {
            with(web("db"), json!({"kind": "StatefulSet", "spec": {"serviceName": name}}))
        };
        let migrate = |image: &str| job(json!({"image": image}));
        let release =
            Release::install(cluster, "shop", true, &[web("a"), database("a"), migrate("a")]);
        cluster.create(&within("default", web("a")));

        let changed = [web("b"), database("b"), migrate("b")];
        let forecast = release.predict(&changed).json();
        let found = forecast["objects"].as_array().unwrap().iter().flat_map(findings);
        // No garbage collector runs here to finish an orphaning delete, so none is waited for.
        let commands: Vec<_> =
            found.flat_map(commands_of).map(|c| format!("{c} --wait=false")).collect();
        let mut objects =
            cluster.paste_twice(&commands.iter().map(String::as_str).collect::<Vec<_>>());
        objects.retain(|field| !field.starts_with("StatefulSet shop/web .metadata.deletion"));
        assert_eq!(
            objects,
            [
                "Deployment shop/web",
                "Job shop/migrate",
                "StatefulSet shop/web .metadata.finalizers"
            ]
        );
        let orphaning = within("shop", database("a"));
        assert_eq!(cluster.get(&orphaning)["metadata"]["finalizers"], json!(["orphan"]));
        cluster.patch(&orphaning, json!({"metadata": {"finalizers": null}}));
        release.upgrades_to(&changed);
    });
}

#[test]
fn taking_ownership_is_offered_only_for_what_no_other_release_has() {
    with_helm(|cluster| {
        let release = Release::install(cluster, "shop", true, &[]);
        let other =
            json!({"meta.helm.sh/release-name": "other", "meta.helm.sh/release-namespace": "shop"});
        cluster.create(&within("shop", config_map("free")));
        cluster.create(&within(
            "shop",
            with(config_map("taken"), json!({"metadata": {"annotations": other}})),
        ));
        cluster.create(&widget_crd(json!({})));
        for (object, is_offered) in [
            (config_map("free"), true),
            (config_map("taken"), false),
            (widget_crd(json!({})), false),
        ] {
            let forecast = release.predict(&[object]).stdout;
            let error = release.apply().expect_status(1).stderr;
            let explanation =
                admitwatch(&["explain", "--offline", &error]).run().expect_status(0).stdout;
            for words in [forecast, explanation] {
                assert_eq!(words.contains("--take-ownership"), is_offered, "{words}");
            }
        }
    });
}

#[test]
fn what_only_a_server_side_helm_refuses_blocks_only_there() {
    with_helm(|cluster| {
        let web = |container| deployment(json!({"app": "web"}), container);
        let repeated =
            web(json!({"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]}));
        let misplaced = with(web(json!({"imagePolicy": "a"})), json!({"metadata": {"a.b/c": "d"}}));

        let release = Release::install(cluster, "server-side", true, &[config_map("a")]);
        release.fails_to_upgrade_to(&[config_map("a"), repeated.clone()], "invalid-object");
        release.fails_to_upgrade_to(&[config_map("a"), misplaced.clone()], "invalid-object");

        let release = Release { cluster, namespace: "client-side".into(), server_side: false };
        cluster.create_namespace("client-side");
        let install = release.predict(std::slice::from_ref(&repeated));
        assert_eq!(results(&install), ["ok invalid-object", "ok"], "{install}");
        release.upgrades_to(&[config_map("a")]);
        release.upgrades_to(&[config_map("a"), repeated]);
        let typo = with(config_map("b"), json!({"date": {}}));
        let forecast = release.predict(&[typo, misplaced.clone()]);
        assert_eq!(
            results(&forecast),
            ["ok invalid-object", "ok invalid-object", "ok", "ok"],
            "{forecast}"
        );
        release.apply().expect_status(0);
        let invalid = release.predict(&[with(misplaced, json!({"spec": {"replicas": -1}}))]);
        assert!(results(&invalid)[0].starts_with("blocked invalid-object"), "{invalid}");
    });
}

#[test]
fn only_the_hooks_of_this_action_count_and_they_come_first() {
    with_helm(|cluster| {
        let release = Release { cluster, namespace: "shop".into(), server_side: true };
        cluster.create_namespace("shop");
        for idle in ["pre-upgrade", "pre-install"] {
            let forecast = release.predict(&[config_map("a"), hook(idle, config_map("NO"))]);
            assert_eq!(results(&forecast), ["ok", "ok not-called", "ok"], "{forecast}");
            release.apply().expect_status(0);
        }
        release.fails_to_upgrade_to(&[hook("pre-upgrade", config_map("NO"))], "invalid-object");

        let account = object("v1", "ServiceAccount", "migrate", json!({}));
        let as_migrate = json!({"spec": {"template": {"spec": {"serviceAccountName": "migrate"}}}});
        let migrate = |events| hook(events, with(job(json!({})), as_migrate.clone()));
        let of_job = |objects: &[Value]| results(&release.predict(objects)).remove(1);
        assert_eq!(of_job(&[account.clone(), migrate("post-upgrade")]), "ok");
        assert_eq!(of_job(&[hook("pre-upgrade", account.clone()), migrate("pre-upgrade")]), "ok");
        assert_eq!(of_job(&[account, migrate("pre-upgrade")]), "blocked install-order");
    });
}

#[test]
fn a_namespace_or_an_object_that_helm_cannot_own_is_a_warning() {
    with_helm(|cluster| {
        let release = Release { cluster, namespace: "new".into(), server_side: true };
        let forecast = release.predict(&[object("v1", "Namespace", "new", json!({}))]);
        assert_eq!(results(&forecast), ["ok", "unknown namespace-missing probe-inconclusive"]);
        release.fails_with("namespace-missing");

        let forecast = release.predict(&[config_map("a")]).json();
        let create = commands_of(finding(&forecast["objects"][0], "namespace-missing"));
        assert_eq!(cluster.paste_twice(&create), ["Namespace /new"]);
        cluster.create(&within("new", config_map("a")));
        assert_eq!(results(&release.predict(&[config_map("a")])), ["ok field-conflict", "ok"]);
        release.fails_with("field-conflict");
    });
}
