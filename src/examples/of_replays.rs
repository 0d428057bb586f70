//! What `trace` and `missed` say of webhooks that really answer, on loopback.

use serde_json::{Value, json};

use super::example::Example;
use crate::{
    demo::chain::{self, PodWebhook, patch},
    missed,
    model::{Code, Kind, SCHEMA_VERSION, Snapshot},
    output::{self, Detail, Layout},
    probe::Prober,
    replay::Replayer,
    trace::Traces,
};

fn replayer(cluster: &Snapshot) -> Replayer<'_> {
    Replayer::without_api_server(cluster, Prober::new(crate::demo::probe_settings().unwrap(), None))
}

async fn traced(code: Code, about: &str, webhooks: &[PodWebhook], pod: &Value) -> Example {
    let cluster = chain::install(webhooks).unwrap();
    let mut trace = chain::trace_of(pod, &replayer(&cluster)).await;
    trace.steps.iter_mut().for_each(|step| step.seconds = step.seconds.map(|_| 0.012));
    let traces = Traces { schema_version: SCHEMA_VERSION, traces: vec![trace], notes: Vec::new() };
    let text = output::trace::text(&traces, Detail::Normal, Layout::default());
    Example::new(code, &format!("trace: {about}"), &text, &traces)
}

async fn missed(code: Code, about: &str, containers: Value) -> Example {
    let cluster = chain::install(&chain::webhooks()).unwrap();
    let pods = ["web-0", "web-1"].map(|name| {
        let mut pod = chain::pod();
        pod["metadata"]["name"] = name.into();
        pod["metadata"]["labels"]["mesh"] = "true".into();
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "controller": true}]);
        pod["spec"]["containers"] = containers.clone();
        pod
    });
    let report = missed::staged::report(&replayer(&cluster), &cluster, &pods).await;
    Example::new(
        code,
        &format!("missed: {about}"),
        &output::missed::text(&report, Layout::default()),
        &report,
    )
}

pub async fn examples() -> Vec<Example> {
    let mutating = |name, answer| PodWebhook { kind: Kind::Mutating, name, label: None, answer };
    let rivals = [
        mutating("batch", |_| {
            patch(json!([{"op": "add", "path": "/spec/schedulerName", "value": "batch"}]))
        }),
        mutating("spot", |_| {
            patch(json!([
                {"op": "add", "path": "/spec/schedulerName", "value": "spot"},
                {"op": "remove", "path": "/metadata/labels/app"},
            ]))
        }),
    ];
    let mut of_job = chain::pod();
    of_job["spec"]["restartPolicy"] = "Never".into();
    let privileged = json!([{"name": "proxy", "image": "mesh/proxy:2.1", "securityContext": {"privileged": true}}]);
    vec![
        traced(
            Code::MutationRefused,
            "a policy denies an injected container",
            &chain::webhooks(),
            &chain::pod(),
        )
        .await,
        traced(Code::MutationOverwritten, "two webhooks set one field", &rivals, &chain::pod())
            .await,
        traced(
            Code::JobMayNotFinish,
            "a pod that must end gets a sidecar",
            &chain::webhooks()[..2],
            &of_job,
        )
        .await,
        missed(
            Code::MutationMissed,
            "two pods lack their sidecar",
            json!([{"name": "web", "image": "web:1"}]),
        )
        .await,
        missed(Code::ValidationMissed, "two pods are privileged", privileged).await,
    ]
}
