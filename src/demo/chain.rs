//! The demo's trace: every webhook works, but one injects a container for which another denies the pod.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::servers::{self, Behaviour, CertificateAuthority};
use crate::{
    fields::pattern,
    model::{ApiResource, Kind, Snapshot},
    preflight::TriedWrite,
    probe::{ProbeSettings, Prober},
    replay::{Replayer, SentWrite, ServerOutcome, UserInput, WriteMethod},
    source::reduce::{Object, ObjectKind, reduce},
    trace::{self, Trace},
};

/// A webhook for new pods.
pub struct PodWebhook {
    pub kind: Kind,
    pub name: &'static str,
    /// The label that it wants pods to have, with the value "true".
    pub label: Option<&'static str>,
    pub answer: fn(&Value) -> Value,
}

pub async fn trace(settings: ProbeSettings) -> anyhow::Result<Trace> {
    let cluster = install(&webhooks())?;
    Ok(trace_of(&pod(), &Replayer::without_api_server(&cluster, Prober::new(settings, None))).await)
}

pub fn pod() -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "web", "namespace": "shop", "labels": {"app": "web"}},
        "spec": {"containers": [{"name": "web", "image": "shop/web:1.4"}]},
    })
}

pub fn webhooks() -> Vec<PodWebhook> {
    let mutating = |name, label, answer| PodWebhook { kind: Kind::Mutating, name, label, answer };
    vec![
        mutating("defaults", None, |_| {
            patch(json!([{"op": "add", "path": "/metadata/labels/mesh", "value": "true"}]))
        }),
        mutating("mesh", Some("mesh"), |_| {
            let proxy = json!({"name": "proxy", "image": "mesh/proxy:2.1", "securityContext": {"privileged": true}});
            patch(json!([{"op": "add", "path": "/spec/containers/-", "value": proxy}]))
        }),
        mutating("secrets", Some("inject-secrets"), |_| json!({"allowed": true})),
        PodWebhook {
            kind: Kind::Validating,
            name: "policy",
            label: None,
            answer: no_privileged_containers,
        },
    ]
}

fn no_privileged_containers(pod: &Value) -> Value {
    let is_privileged =
        pattern::all(pod, "spec/containers/*/securityContext/privileged").contains(&&json!(true));
    json!({"allowed": !is_privileged, "status": {"message": "privileged containers are not allowed"}})
}

pub fn patch(operations: Value) -> Value {
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(operations.to_string())})
}

/// Starts a server for each webhook. They are called in the order given.
pub fn install(webhooks: &[PodWebhook]) -> anyhow::Result<Snapshot> {
    let ca = CertificateAuthority::new("demo-ca", 100)?;
    let certificate = ca.issue("127.0.0.1", -1, 90)?;
    let mut cluster = Snapshot::default();
    for PodWebhook { kind, name, label, answer } in webhooks {
        let address = servers::webhook(&certificate, Behaviour::Answers(*answer))?;
        let labels: Value = label.iter().map(|label| (*label, "true")).collect();
        let configuration = json!({
            "metadata": {"name": name},
            "webhooks": [{
                "name": format!("{name}.example.com"), "sideEffects": "None", "admissionReviewVersions": ["v1"],
                "objectSelector": {"matchLabels": labels},
                "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
                "clientConfig": {"url": format!("https://{address}{}", servers::PATH), "caBundle": BASE64_STANDARD.encode(ca.pem())},
            }],
        });
        let kind =
            if *kind == Kind::Mutating { ObjectKind::Mutating } else { ObjectKind::Validating };
        if let Object::Webhooks { webhooks, .. } = reduce(kind, &configuration.to_string(), None)? {
            cluster.webhooks.extend(webhooks);
        }
    }
    Ok(cluster)
}

/// There is no API server, so the trace has no result of its own dry run.
pub async fn trace_of(pod: &Value, replayer: &Replayer<'_>) -> Trace {
    let sent = SentWrite {
        resource: &ApiResource::pods(),
        object: pod,
        method: WriteMethod::Create,
        input: UserInput::Manifest(pod),
        outcome: ServerOutcome::Unknown,
    };
    let (workload, findings, notes) = Default::default();
    trace::trace(
        replayer,
        TriedWrite { object: pod, is_update: false, sent: Some(sent), workload, findings, notes },
    )
    .await
}
