//! Webhooks that work and change objects: `trace`, `missed`, and what `preflight` and `explain` make
//! of them. The judge is the API server's own record of the same write, made for real.

mod blame;
mod defaults;
mod explain;
mod missed;
mod preflight;
mod random;
mod trace;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use crate::harness::*;

/// Gives the fields of the response for an object. Null stands for a server that is down.
type Handler = Arc<dyn Fn(&Value) -> Value + Send + Sync>;

/// Any number of webhooks on one server, and an account whose requests are audited.
struct Chains<'a> {
    cluster: &'a Cluster,
    server: Staged<'a>,
    handlers: Arc<Mutex<HashMap<String, Handler>>>,
    account: Account,
}

fn with_chains(options: Options, test: impl FnOnce(&Chains)) {
    let controllers = [&["serviceaccount"], &options.controllers[..]].concat();
    let api_server_flags =
        [options.api_server_flags.clone(), vec!["--allow-privileged".into()]].concat();
    with_cluster_of(
        Options { audit_log: true, controllers, api_server_flags, ..options },
        |cluster| {
            let handlers = Arc::<Mutex<HashMap<String, Handler>>>::default();
            let for_server = handlers.clone();
            let answer = move |call: &Call| {
                let handler = for_server.lock().unwrap().get(&call.path()[1..]).cloned();
                match handler.map(|handler| handler(&call.request()["object"])) {
                    None | Some(Value::Null) => Reply::text(503, "starting"),
                    Some(response) => Reply::review(call, response),
                }
            };
            cluster.create_namespace("chain-system");
            wait_for_default_account(cluster, "chain-system");
            let server = Hook::new("chain").answer(answer).install_backend(cluster);
            let account = cluster.account("tracer", &[rights(&["*"], &["*"])]);
            test(&Chains { cluster, server, handlers, account });
        },
    );
}

fn wait_for_default_account(cluster: &Cluster, namespace: &str) {
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
    wait_until("the namespace has its ServiceAccount", || cluster.api.is_ok(&path));
}

impl Chains<'_> {
    /// The webhook `NAMESPACE-LETTER.example.com`, for new pods in that namespace unless `changes` say
    /// otherwise. The API server calls mutating webhooks in the order of their names.
    fn mutating(
        &self,
        name: &str,
        changes: Value,
        handler: impl Fn(&Value) -> Value + Send + Sync + 'static,
    ) {
        self.install("MutatingWebhookConfiguration", name, changes, handler);
    }

    fn validating(
        &self,
        name: &str,
        changes: Value,
        handler: impl Fn(&Value) -> Value + Send + Sync + 'static,
    ) {
        self.install("ValidatingWebhookConfiguration", name, changes, handler);
    }

    fn install(
        &self,
        kind: &str,
        name: &str,
        changes: Value,
        handler: impl Fn(&Value) -> Value + Send + Sync + 'static,
    ) {
        let namespace = name.rsplit_once('-').unwrap().0;
        self.namespace(namespace);
        self.set_handler(name, handler);
        let mut configuration = self.server.configuration.clone();
        merge(&mut configuration, json!({"kind": kind, "metadata": {"name": name}}));
        let own = json!({
            "name": format!("{name}.example.com"), "rules": rules("CREATE", "", "pods"),
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "clientConfig": {"service": {"path": format!("/{name}")}},
        });
        [own, changes]
            .into_iter()
            .for_each(|changes| merge(&mut configuration["webhooks"][0], changes));
        self.cluster.create(&configuration);
    }

    fn set_handler(&self, name: &str, handler: impl Fn(&Value) -> Value + Send + Sync + 'static) {
        self.handlers.lock().unwrap().insert(name.into(), Arc::new(handler));
    }

    fn namespace(&self, name: &str) {
        self.cluster.create_namespace(name);
        wait_for_default_account(self.cluster, name);
    }

    /// There is no way to see when the API server's caches have the configurations.
    fn settle(&self) {
        thread::sleep(Duration::from_secs(1));
    }

    fn admitwatch(&self, args: &[&str]) -> Program {
        self.cluster.admitwatch(args).args(["--kubeconfig", &self.account.kubeconfig])
    }

    fn run_on(&self, command: &str, object: &Value, flags: &[&str]) -> Run {
        self.admitwatch(&[command, "-f", "-", "--via", "direct"])
            .args(flags)
            .stdin(object.to_string())
            .run()
    }

    /// The last trace, which for a workload is that of its pod.
    #[track_caller]
    fn trace(&self, object: &Value) -> Value {
        last_trace(self.run_on("trace", object, &["-o", "json"]))
    }

    /// The reviews that admitwatch itself has sent to a webhook.
    fn reviews(&self, name: &str) -> Vec<Value> {
        let calls = self
            .server
            .calls()
            .into_iter()
            .filter(|call| !call.is_real() && call.path()[1..] == *name);
        calls.map(|call| call.request()).filter(Value::is_object).collect()
    }

    #[track_caller]
    fn expect_nothing_stored(&self) {
        let calls = self.server.calls().into_iter().filter(|call| !call.is_real());
        let reviews: Vec<_> = calls.map(|call| call.request()).filter(Value::is_object).collect();
        assert!(!reviews.is_empty() && reviews.iter().all(|review| review["dryRun"] == true));
        assert!(!expect_only_dry_runs().is_empty());
    }
}

#[track_caller]
fn last_trace(run: Run) -> Value {
    let traces = run.json()["traces"].as_array().unwrap().clone();
    let has = |result: &str| traces.iter().any(|trace| trace["result"] == result);
    run.expect_status(if has("refused") { 1 } else { 2 * i32::from(has("unknown")) });
    traces.last().unwrap().clone()
}

/// The steps that are not skipped, as "NAME outcome".
fn steps(trace: &Value) -> Vec<String> {
    let all = trace["steps"].as_array().unwrap().iter().filter(|step| step["outcome"] != "skipped");
    all.map(|step| format!("{} {}", text(&step["configuration"]), text(&step["outcome"]))).collect()
}

/// The configurations that the findings with this code name.
fn named_by(trace: &Value, code: &str) -> Vec<String> {
    let with_code = findings(trace).filter(|finding| finding["code"] == code);
    with_code
        .map(|finding| text(&finding["webhook"]).trim_end_matches(".example.com").into())
        .collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn on(operation: &str, group: &str, resource: &str) -> Value {
    json!({"rules": rules(operation, group, resource)})
}

fn allow(_: &Value) -> Value {
    json!({})
}

fn down(_: &Value) -> Value {
    Value::Null
}

fn patch(operations: Value) -> Value {
    json!({"patchType": "JSONPatch", "patch": base64(operations.to_string())})
}

fn deny_if(refused: bool, message: &str) -> Value {
    json!({"allowed": !refused, "status": {"code": 403, "message": message}})
}

fn adds(path: &'static str, value: Value) -> impl Fn(&Value) -> Value + Clone {
    move |_| patch(json!([{"op": "add", "path": path, "value": value}]))
}

fn removes(path: &'static str) -> impl Fn(&Value) -> Value + Clone {
    move |object| {
        object.pointer(path).map_or(json!({}), |_| patch(json!([{"op": "remove", "path": path}])))
    }
}

/// Adds the container unless the pod has it.
fn injects(container: Value) -> impl Fn(&Value) -> Value + Clone {
    move |pod| match containers(pod).any(|own| own["name"] == container["name"]) {
        true => json!({}),
        false => adds("/spec/containers/-", container.clone())(pod),
    }
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod["spec"]["containers"].as_array().into_iter().flatten()
}

fn with(mut object: Value, changes: Value) -> Value {
    merge(&mut object, changes);
    object
}

fn container(name: &str, fields: Value) -> Value {
    with(json!({"name": name, "image": format!("{name}:1")}), fields)
}

fn mesh() -> Value {
    container("mesh", json!({}))
}

fn privileged(name: &str) -> Value {
    container(name, json!({"securityContext": {"privileged": true}}))
}

fn no_privileged_containers(pod: &Value) -> Value {
    deny_if(
        containers(pod).any(|own| own["securityContext"]["privileged"] == true),
        "no privileged containers",
    )
}

fn object(api_version: &str, kind: &str, namespace: &str, fields: Value) -> Value {
    let metadata = json!({"name": "web", "namespace": namespace, "labels": {"app": "web"}});
    with(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), fields)
}

/// `spec` is merged into that of a pod with the one container `web`.
fn pod(namespace: &str, spec: Value) -> Value {
    object(
        "v1",
        "Pod",
        namespace,
        json!({"spec": with(json!({"containers": [container("web", json!({}))]}), spec)}),
    )
}

fn workload(kind: &str, namespace: &str, name: &str, pod_spec: Value) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": pod(namespace, pod_spec)["spec"]});
    let fields = json!({"metadata": {"name": name}, "spec": {"template": template}});
    match kind {
        "Job" => with(
            object("batch/v1", kind, namespace, fields),
            json!({"spec": {"template": {"spec": {"restartPolicy": "Never"}}}}),
        ),
        _ => with(
            object("apps/v1", kind, namespace, fields),
            json!({"spec": {"selector": {"matchLabels": {"app": name}}}}),
        ),
    }
}

fn enforce_pod_security(chains: &Chains, namespace: &str, level: &str) {
    let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}});
    chains.cluster.patch(
        &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        labels,
    );
}
