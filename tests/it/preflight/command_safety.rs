//! Whatever its arguments, `preflight -- helm …` writes nothing, judges the cluster that Helm would use,
//! and shows no password.

use super::{pipeline::*, *};

const PASSWORD: &str = "Hunter2_Hunter2_";

fn nothing_is_written_and_the_cluster_is_helms(pipeline: &Pipeline) {
    let (cluster, sound) = (pipeline.cluster, chart(&[config_map("a")]));
    cluster.create_namespace("shop");
    let install = |flags: &[&str]| {
        pipeline.preflight(&["upgrade", "--install", "shop", &sound, "-n", "shop"]).args(flags)
    };
    for (flags, status) in [
        (&["--dry-run=none"][..], 0),
        (&["--dry-run=false", "-o", "table", "--hide-secret"], 0),
        (&["--description"], 2),
        (&["--description", "--", "--dry-run=none"], 2),
        (&["--no-such-flag"], 2),
        (&["--help"], 2),
    ] {
        install(flags).run().expect_status(status);
    }
    pipeline.really(&["status", "shop", "-n", "shop"]).expect_status(1);

    let reader = cluster.account("reader", &[rights(&["get", "list"], &["*"])]);
    let (server, ca) = (format!("https://{API_SERVER}"), file("ca.crt", &cluster.ca.pem));
    for as_reader in [
        install(&["--kubeconfig", &reader.kubeconfig]),
        install(&["--kube-as-user", "system:serviceaccount:default:reader"]),
        install(&[]).env("HELM_KUBETOKEN", &reader.token),
        install(&[
            "--kube-apiserver",
            &server,
            "--kube-ca-file",
            &ca,
            "--kube-token",
            &reader.token,
        ])
        .env("KUBECONFIG", "/dev/null"),
    ] {
        let run = as_reader.run().expect_status(1);
        assert!(
            run.stdout.contains("forbidden") && !run.to_string().contains(&reader.token),
            "{run}"
        );
    }
    let forecast =
        pipeline.preflight(&["install", "shop", &sound]).env("HELM_NAMESPACE", "shop").run().json();
    assert_eq!(forecast["objects"][0]["namespace"], "shop");
    let elsewhere = cluster
        .admitwatch(&["preflight", "-n", "other", "--", &pipeline.helm, "install", "shop", &sound])
        .run();
    assert!(elsewhere.expect_status(2).stderr.contains("Give it to Helm"));
    let in_config_maps = install(&[]).env("HELM_DRIVER", "configmap").run().expect_status(0).json();
    assert_eq!(in_config_maps["objects"][1]["kind"], "ConfigMap");

    let tenant = cluster.account("tenant", &[rights(&["*"], &["configmaps", "secrets"])]);
    install(&["--kubeconfig", &tenant.kubeconfig]).run().expect_status(0);
    let _dead = dead(cluster, "shop", rules("CREATE", "", "configmaps"));
    assert!(
        install(&["--kubeconfig", &tenant.kubeconfig])
            .run()
            .expect_status(1)
            .stdout
            .contains("shop.example.com")
    );
    pipeline.expect_nothing_stored();
}

#[test]
fn helm_3_writes_nothing_and_chooses_the_cluster() {
    with_pipeline("helm3", nothing_is_written_and_the_cluster_is_helms);
}

#[test]
fn helm_4_writes_nothing_and_chooses_the_cluster() {
    with_pipeline("helm", nothing_is_written_and_the_cluster_is_helms);
}

#[test]
fn no_password_is_shown() {
    with_pipeline("helm", |pipeline| {
        let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: {{ .Values.word }} }}";
        let label = "{apiVersion: v1, kind: ConfigMap, metadata: {name: db, labels: {word: {{ .Values.word }} }}}";
        let with_secret = || with_file(chart(&[]), "templates/secret.yaml", secret);
        let in_label = with_file(chart(&[]), "templates/label.yaml", label);
        let against_schema = with_file(
            with_secret(),
            "values.schema.json",
            r#"{"properties": {"word": {"pattern": "^a$"}}}"#,
        );
        let (values, setting) = (format!("word: {PASSWORD}"), format!("word={PASSWORD}"));
        let values_file = file("values.yaml", &values);
        for (chart, status) in [(in_label, 1), (against_schema, 2)] {
            for flags in [["--set", &setting], ["-f", &values_file], ["-f", "-"]] {
                let run = pipeline
                    .preflight(&["install", "shop", &chart, "--debug"])
                    .args(flags)
                    .stdin(&values)
                    .run();
                let shown = run.expect_status(status).to_string();
                assert!(shown.contains("[redacted]") && !shown.contains(PASSWORD), "{shown}");
            }
        }
        let like_an_alias = pipeline
            .preflight(&["install", "shop", &with_secret(), "--set", &format!("word=*{PASSWORD}")])
            .run();
        assert!(!like_an_alias.expect_status(2).stderr.contains(PASSWORD));
    });
}

#[test]
fn nothing_is_deleted_behind_a_gateway_that_changes_a_delete() {
    with_pipeline("helm", |pipeline| {
        let cluster = pipeline.cluster;
        pipeline.really(&["install", "shop", &chart(&[config_map("dropped")])]).expect_status(0);
        let empty = chart(&[]);
        let (gateway, kubeconfig) = rewriting_gateway(cluster, |call| call.target.clone());
        for (body, keeps_query, status) in
            [(None, false, 0), (Some(""), true, 0), (Some("{}"), true, 2), (Some(""), false, 2)]
        {
            let api = cluster.api.clone();
            gateway.set_answer(move |call| {
                let mut call = call.clone();
                if call.method == "DELETE" {
                    call.body = body.map_or(call.body.clone(), Vec::from);
                    call.target =
                        if keeps_query { call.target.clone() } else { call.path().into() };
                }
                pass_on(&api, &call, &call.target)
            });
            pipeline
                .preflight(&["upgrade", "shop", &empty, "--kubeconfig", &kubeconfig])
                .run()
                .expect_status(status);
            cluster.get(&within("default", config_map("dropped")));
        }
    });
}
