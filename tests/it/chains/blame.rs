//! Whose patch gets an object refused. In each case, an innocent webhook patches before and after.

use super::*;

struct Case {
    namespace: &'static str,
    object: Value,
    /// The letters of the webhooks to blame.
    blamed: &'static str,
}

fn requests(name: &str, cpu: &str) -> Value {
    container(name, json!({"resources": {"requests": {"cpu": cpu}}}))
}

fn quota(chains: &Chains, namespace: &str, hard: Value) {
    let quota = chains.cluster.create(&object(
        "v1",
        "ResourceQuota",
        namespace,
        json!({"spec": {"hard": hard}}),
    ));
    let used: Value = hard.as_object().unwrap().keys().map(|name| (name.clone(), "0")).collect();
    chains.cluster.patch_status(&quota, json!({"hard": hard, "used": used}));
}

fn cases(chains: &Chains) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut case = |namespace, spec: Value, blamed, handlers: Vec<Handler>| {
        let innocent = [
            ("a", "/metadata/labels/team", json!("shop")),
            ("z", "/spec/securityContext/fsGroup", json!(7)),
        ];
        for (letter, path, value) in innocent {
            chains.mutating(&format!("{namespace}-{letter}"), json!({}), adds(path, value));
        }
        for (letter, handler) in ["b", "c"].into_iter().zip(handlers) {
            chains.mutating(&format!("{namespace}-{letter}"), json!({}), move |pod| handler(pod));
        }
        cases.push(Case { namespace, object: pod(namespace, spec), blamed });
    };
    let inject = |container: Value| -> Handler { Arc::new(adds("/spec/containers/-", container)) };
    let set = |path, value: Value| -> Handler { Arc::new(adds(path, value)) };
    let (plain, only) = (|| json!({}), |container: Value| json!({"containers": [container]}));
    let mounts = json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let with_volume =
        json!({"containers": [container("web", mounts.clone())], "volumes": [{"name": "data"}]});

    case("twice", plain(), "c", vec![inject(mesh()), inject(mesh())]);
    case(
        "no-image",
        plain(),
        "b",
        vec![inject(json!({"name": "mesh"})), inject(container("log", json!({})))],
    );
    case("own-no-image", only(json!({"name": "web"})), "", vec![inject(mesh())]);
    case(
        "bad-label",
        plain(),
        "b",
        vec![set("/metadata/labels/by", json!("a b")), set("/metadata/labels/c", json!("d"))],
    );
    case("no-volume", plain(), "b", vec![inject(container("mesh", mounts))]);
    case("lost-volume", with_volume, "b", vec![set("/spec/volumes/0/name", json!("other"))]);
    let limit = set("/spec/containers/0/resources/limits", json!({"cpu": "1"}));
    case("low-limit", only(requests("web", "2")), "b", vec![limit]);
    case("no-class", plain(), "b", vec![set("/spec/priorityClassName", json!("gone"))]);
    case("own-no-class", json!({"priorityClassName": "gone"}), "", vec![inject(mesh())]);
    case(
        "baseline",
        plain(),
        "b",
        vec![inject(privileged("mesh")), inject(container("log", json!({})))],
    );
    case(
        "both",
        plain(),
        "bc",
        vec![inject(privileged("mesh")), set("/spec/hostPID", json!(true))],
    );
    case("own-baseline", only(privileged("web")), "", vec![inject(privileged("mesh"))]);
    let context = json!({
        "allowPrivilegeEscalation": false, "runAsNonRoot": true,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let restricted = |name| container(name, json!({"securityContext": context}));
    case(
        "restricted",
        only(restricted("web")),
        "c",
        vec![inject(restricted("log")), inject(mesh())],
    );
    case(
        "quota",
        only(requests("web", "100m")),
        "b",
        vec![inject(requests("mesh", "900m")), inject(requests("log", "10m"))],
    );
    let hardens_and_injects = patch(json!([
        {"op": "add", "path": "/spec/containers/0/securityContext", "value": context},
        {"op": "add", "path": "/spec/containers/-", "value": mesh()},
    ]));
    case("repaired", plain(), "b", vec![Arc::new(move |_| hardens_and_injects.clone())]);
    let port = |number: u32| json!([{"containerPort": 80, "hostPort": number}]);
    let high_port = || set("/spec/containers/0/ports", port(80_000));
    case("port", only(container("web", json!({"ports": port(80)}))), "b", vec![high_port()]);
    case("own-port", only(container("web", json!({"ports": port(70_000)}))), "", vec![high_port()]);
    case("own-quota", only(requests("web", "2")), "", vec![inject(requests("mesh", "500m"))]);
    case("unstated", only(requests("web", "100m")), "b", vec![inject(mesh())]);
    let large = container("mesh", json!({"resources": {"limits": {"cpu": "4"}}}));
    case("range", plain(), "b", vec![inject(large)]);
    case("denied", plain(), "b", vec![inject(privileged("mesh"))]);
    case("own-denied", only(privileged("web")), "", vec![inject(mesh())]);

    for namespace in ["baseline", "both", "own-baseline"] {
        enforce_pod_security(chains, namespace, "baseline");
    }
    for namespace in ["restricted", "repaired"] {
        enforce_pod_security(chains, namespace, "restricted");
    }
    for namespace in ["quota", "own-quota", "unstated"] {
        quota(chains, namespace, json!({"requests.cpu": "1"}));
    }
    let limits = json!([{"type": "Container", "max": {"cpu": "2"}}]);
    chains.cluster.create(&object(
        "v1",
        "LimitRange",
        "range",
        json!({"spec": {"limits": limits}}),
    ));
    for name in ["denied-v", "own-denied-v"] {
        chains.validating(name, json!({}), no_privileged_containers);
    }
    cases
}

#[test]
fn the_guilty_webhook_is_named_and_no_innocent_one() {
    with_chains(Options::default(), |chains| {
        let cases = cases(chains);
        chains.settle();
        for Case { namespace, object, blamed } in cases {
            let trace = chains.trace(&object);
            assert!(
                !chains.cluster.try_create(&object).admitted(),
                "{namespace} is no case of a refusal"
            );
            let expected: Vec<_> =
                blamed.chars().map(|letter| format!("{namespace}-{letter}")).collect();
            assert_eq!(
                named_by(&trace, "mutation-refused"),
                expected,
                "{:#} {}",
                trace["findings"],
                trace["notes"]
            );
            assert_eq!(
                json!([trace["result"], trace["notes"]]),
                json!(["refused", []]),
                "{namespace}"
            );
        }
        chains.expect_nothing_stored();
    });
}

#[test]
fn a_patch_to_an_update_or_to_a_workload_is_blamed_too() {
    with_chains(Options::default(), |chains| {
        chains.namespace("update");
        let job = workload("Job", "update", "migrate", json!({}));
        chains.cluster.create(&job);
        let to_template = |container| adds("/spec/template/spec/containers/-", container);
        chains.mutating(
            "update-a",
            on("UPDATE", "batch", "jobs"),
            adds("/metadata/labels/team", json!("shop")),
        );
        chains.mutating("update-b", on("UPDATE", "batch", "jobs"), to_template(mesh()));
        chains.mutating(
            "template-a",
            on("CREATE", "apps", "deployments"),
            to_template(privileged("mesh")),
        );
        chains.mutating("template-b", json!({}), adds("/metadata/labels/team", json!("shop")));
        enforce_pod_security(chains, "template", "baseline");
        chains.settle();

        let update =
            &chains.run_on("trace", &job, &["-o", "json"]).expect_status(1).json()["traces"][0];
        assert_eq!(
            (text(&update["operation"]), named_by(update, "mutation-refused")),
            ("UPDATE", vec!["update-b".into()])
        );
        let own_change = with(job, json!({"spec": {"template": {"spec": {"hostPID": true}}}}));
        let update = &chains.run_on("trace", &own_change, &["-o", "json"]).expect_status(1).json()
            ["traces"][0];
        assert_eq!(codes(update)[0], "immutable-field", "{update:#}");

        let deployment = workload("Deployment", "template", "web", json!({}));
        assert_eq!(named_by(&chains.trace(&deployment), "mutation-refused"), ["template-a"]);
        chains.cluster.create(&deployment);
        let of_stored = last_trace(
            chains.admitwatch(&["trace", "deploy/web", "-n", "template", "-o", "json"]).run(),
        );
        assert_eq!(named_by(&of_stored, "mutation-refused"), ["template-a"]);
    });
}

#[test]
fn a_patch_that_does_not_fit_is_named_and_a_policy_is_not_guessed_at() {
    with_chains(Options::default(), |chains| {
        for (namespace, path, value) in [
            ("unfit", "/metadata/annotations/a", json!("b")),
            ("typed", "/spec/hostPID", json!("yes")),
        ] {
            chains.mutating(&format!("{namespace}-a"), json!({}), injects(mesh()));
            chains.mutating(
                &format!("{namespace}-b"),
                json!({"failurePolicy": "Ignore"}),
                adds(path, value),
            );
            chains.mutating(
                &format!("{namespace}-c"),
                json!({}),
                adds("/metadata/labels/team", json!("shop")),
            );
        }
        chains.mutating("policy-a", json!({}), injects(mesh()));
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "policy"}});
        let policy = |kind, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "one"}, "spec": spec});
        chains.cluster.create(&policy("ValidatingAdmissionPolicy", json!({
            "matchConstraints": {"resourceRules": rules("CREATE", "", "pods"), "namespaceSelector": selector},
            "validations": [{"expression": "size(object.spec.containers) == 1"}],
        })));
        chains.cluster.create(&policy(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": "one", "validationActions": ["Deny"]}),
        ));
        chains.settle();

        for namespace in ["unfit", "typed"] {
            let trace = chains.trace(&pod(namespace, json!({})));
            assert_eq!(
                steps(&trace),
                ["a patched", "b failed", "c not-reached"]
                    .map(|step| format!("{namespace}-{step}"))
            );
            assert_eq!(named_by(&trace, "response-invalid"), [format!("{namespace}-b")]);
        }
        let dry_run = "/api/v1/namespaces/policy/pods?dryRun=All";
        wait_until("the policy is in force", || {
            chains.cluster.api.post(dry_run, &pod("policy", json!({}))).status == 422
        });
        let trace = chains.trace(&pod("policy", json!({})));
        assert_eq!(codes(&trace), ["denied"]);
        assert!(
            text(&trace["notes"][0]).contains("cannot tell")
                && text(&trace["notes"][0]).contains("policy-a"),
            "{trace:#}"
        );
    });
}
