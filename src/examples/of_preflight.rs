//! What `preflight` says of the API server's answers to its dry runs.

use serde_json::{Value, json};

use super::example::Example;
use crate::{
    client::{AttemptResult, NotSent},
    gate::Strictness,
    model::{
        Code::{self, *},
        Finding,
    },
    output::{self, Layout},
    preflight::{
        Forecast,
        staged::{self, StagedWrite},
    },
};

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": "web"});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn new(object: Value, result: AttemptResult) -> StagedWrite {
    StagedWrite { object, stored: None, result }
}

fn example(code: Code, about: &str, writes: Vec<StagedWrite>) -> Example {
    let forecast = staged::forecast(writes);
    let text = output::forecast::text(&forecast, Layout::default());
    Example::new(code, &format!("preflight: {about}"), &text, &forecast)
}

/// The dry run of `object`, over `stored` if there is one, ends in `status`.
fn refused(code: Code, object: Value, stored: Option<Value>, status: Value) -> Example {
    let message = status["message"].as_str().unwrap().to_owned();
    example(code, &message, vec![StagedWrite { object, stored, result: staged::rejected(status) }])
}

pub fn examples() -> Vec<Example> {
    let service = |ip: &str| object("v1", "Service", json!({"clusterIP": ip}));
    let create = |code, number: u16, message: &str| {
        refused(code, service("10.96.0.8"), None, json!({"code": number, "message": message}))
    };
    let invalid = |kind: &str, field: &str, message: &str| {
        json!({
            "code": 422, "reason": "Invalid", "details": {"causes": [{"field": field, "message": message}]},
            "message": format!("{kind} \"web\" is invalid: {field}: {message}"),
        })
    };
    let selecting = |app: &str| {
        object("apps/v1", "Deployment", json!({"selector": {"matchLabels": {"app": app}}}))
    };
    let mut hook =
        object("batch/v1", "Job", json!({"template": {"spec": {"serviceAccountName": "web"}}}));
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-install"});
    let admitted = |object| new(object, AttemptResult::Admitted(Value::Null));
    let too_early = vec![admitted(object("v1", "ServiceAccount", json!({}))), admitted(hook)];
    let not_sent = |code, reason: NotSent| {
        let widget = object("example.com/v1", "Widget", json!({}));
        example(code, &format!("{reason:?}"), vec![new(widget, AttemptResult::NotSent(reason))])
    };
    let webhook = || "check.example.com".to_owned();
    let message = "Release shop exists, and its revision 3 is deployed. So helm install will say that the name is still in use.";
    let refused_release = Forecast::new(
        Vec::new(),
        vec![Finding::with_advice(HelmRefuses, message)],
        Vec::new(),
        Strictness::Normal,
    );
    let text = output::forecast::text(&refused_release, Layout::default());
    vec![
        Example::new(
            HelmRefuses,
            "preflight: a finding on the release as a whole",
            &text,
            &refused_release,
        ),
        not_sent(ProbeInconclusive, NotSent::AggregatedApi),
        not_sent(ProbeInconclusive, NotSent::MaybeAggregatedApi),
        not_sent(ProbeInconclusive, NotSent::WebhookExcluded { webhook: webhook() }),
        not_sent(DryRunUnsupported, NotSent::WebhookHasSideEffects { webhook: webhook() }),
        example(InstallOrder, "a hook needs a ServiceAccount of the chart", too_early),
        refused(
            ImmutableField,
            selecting("new"),
            Some(selecting("old")),
            invalid("Deployment.apps", "spec.selector", "Invalid value: {}: field is immutable"),
        ),
        refused(
            ImmutableField,
            service("10.96.0.8"),
            Some(service("10.96.0.7")),
            invalid("Service", "spec.clusterIPs[0]", "Invalid value: []: may not change once set"),
        ),
        refused(
            InvalidObject,
            service(""),
            None,
            invalid("Service", "spec.ports", "Required value"),
        ),
        create(
            Denied,
            400,
            r#"admission webhook "check.example.com" denied the request: no owner"#,
        ),
        create(
            ConnectionClosed,
            500,
            r#"Internal error occurred: failed calling webhook "check.example.com": failed to call webhook: Post "https://hook.policy.svc:443/?timeout=10s": EOF"#,
        ),
        create(InternalError, 500, "Internal error occurred: the allocator is not ready"),
        create(NamespaceMissing, 404, r#"namespaces "shop" not found"#),
        create(
            Forbidden,
            403,
            r#"services is forbidden: User "ci" cannot create resource "services" in API group "" in the namespace "shop""#,
        ),
        create(RequestTimeout, 504, "Timeout: request did not complete within requested timeout"),
        create(ProbeInconclusive, 429, "Too many requests, please try again later."),
    ]
}
