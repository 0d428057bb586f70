//! Snapshots and probes for tests. A webhook is written as the JSON of its entry in a configuration.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::core::Status;
use serde_json::{Value, json};

use crate::{
    admission::answer::AnswerKind,
    counters::CallCounts,
    model::{Code, Labels, Namespace, ObjectRef, Problem, ServiceState, Snapshot, Via, Webhook},
    probe::{CallResult, Observation, Ping, ProbeDetails, ProbeSettings, Routes},
    rejection::{FailedCall, Rejection},
    source::reduce::{Object, ObjectKind, reduce},
    test_write::{TestObject, TestWrites, Try, TryResult},
    tls,
    verdict::{CountedCalls, LastWorked},
};

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// The only webhook of configuration `name`, behind Service `name/hook`, on the creation of pods.
/// `fields` replace those of that entry; `"mutating": true` makes it mutating, and `metadata`
/// is the configuration's.
pub fn webhook(name: &str, fields: &Value) -> Arc<Webhook> {
    let mut entry = json!({
        "name": name, "rules": rules("CREATE", "", "pods"),
        "clientConfig": {"service": {"namespace": name, "name": "hook"}},
    });
    entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let kind =
        if fields["mutating"] == true { ObjectKind::Mutating } else { ObjectKind::Validating };
    let metadata = json!({"name": name, "uid": "1234", "resourceVersion": "7"});
    let metadata = merged(metadata, fields.get("metadata").unwrap_or(&json!({})));
    let configuration = json!({"metadata": metadata, "webhooks": [entry]});
    match reduce(kind, &configuration.to_string(), None).unwrap() {
        Object::Webhooks { mut webhooks, .. } => webhooks.remove(0),
        other => panic!("{other:?}"),
    }
}

pub fn rules(operation: &str, group: &str, resource: &str) -> Value {
    json!([{"operations": [operation], "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]}])
}

/// A selector with one requirement.
pub fn selector(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

pub fn only_in(namespace: &str) -> Value {
    selector(Namespace::NAME_LABEL, "In", &[namespace])
}

pub fn condition(expression: &str) -> Value {
    json!([{"name": "condition", "expression": expression}])
}

/// From `a=b,c=d`.
pub fn labels(text: &str) -> Labels {
    let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (key.into(), value.into())).collect()
}

/// A cluster with these namespaces, each given as its name and labels.
pub fn cluster(namespaces: &[(&str, &str)]) -> Snapshot {
    let namespace = |&(name, own): &(&str, &str)| {
        let labels = labels(own).into_iter().chain(Namespace::bare_labels(name)).collect();
        (name.to_owned(), Arc::new(Namespace { labels, ..Namespace::default() }))
    };
    Snapshot {
        namespaces: Some(Arc::new(namespaces.iter().map(namespace).collect())),
        ..Snapshot::default()
    }
}

fn merged(mut base: Value, fields: &Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

/// Service `a/hook`, from 443 to the port named https. `spec` replaces fields of its own.
pub fn service(spec: &Value) -> Value {
    let usual = json!({"selector": {"app": "hook"}, "ports": [{"name": "https", "port": 443, "targetPort": "https"}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "a", "name": "hook"}, "spec": merged(usual, spec)})
}

/// A pod with https on 9443. `fields` replace whole top-level fields.
pub fn pod(name: &str, fields: &Value) -> Value {
    let spec = json!({"containers": [{"name": "hook", "ports": [{"name": "https", "containerPort": 9443}]}]});
    merged(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "a", "name": name}, "spec": spec}),
        fields,
    )
}

/// The endpoints of pods `hook-0`, `hook-1` and so on, on 9443.
pub fn slice(port_name: &str, addresses: &[&str]) -> Value {
    let endpoint = |(n, ip)| json!({"addresses": [ip], "targetRef": {"kind": "Pod", "name": format!("hook-{n}")}});
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": {"namespace": "a"},
        "ports": [{"name": port_name, "port": 9443}], "endpoints": addresses.iter().enumerate().map(endpoint).collect::<Vec<_>>(),
    })
}

/// A cluster with webhook `a`, and these objects behind it.
pub fn installed(fields: &Value, objects: &[Value]) -> Snapshot {
    let mut state = ServiceState::default();
    for object in objects {
        let kind = ObjectKind::of(
            object["apiVersion"].as_str().unwrap(),
            object["kind"].as_str().unwrap(),
        );
        match reduce(kind.unwrap(), &object.to_string(), None).unwrap() {
            Object::Service(service) => state.service = Ok(Some(service)),
            Object::Slice(slice) => state.slices.as_mut().unwrap().push(slice),
            Object::Pod(pod) => state.pods.as_mut().unwrap().push(pod),
            Object::NetworkPolicy(policy) => state.policies.extend(policy),
            other => panic!("{other:?}"),
        }
    }
    let services = [(ObjectRef::new("a", "hook"), state)].into();
    Snapshot { webhooks: vec![webhook("a", fields)], services, ..cluster(&[("default", "")]) }
}

pub fn allowed() -> CallResult {
    CallResult::Answered(AnswerKind::Allowed)
}

pub fn failed(code: Code) -> CallResult {
    CallResult::Failed(Problem::fault(code, "It fails."))
}

pub fn probe(routes: Routes) -> Observation {
    Observation { at: NOW, routes, details: ProbeDetails::default(), stalled: Default::default() }
}

/// A direct call that ended in `call`, with no test of the API server's path.
pub fn direct_probe(call: CallResult) -> Observation {
    probe(Routes::Direct { call, ping: None, from_outside: false, has_client_certificate: false })
}

pub fn probe_with_ping(call: CallResult, ping: Ping) -> Observation {
    probe(Routes::Direct {
        call,
        ping: Some(ping),
        from_outside: false,
        has_client_certificate: false,
    })
}

/// One test write of a stored or a made-up ConfigMap for each result.
pub fn test_writes(object: TestObject, results: &[TryResult]) -> TestWrites {
    let tried = |result: &TryResult| Try {
        request: "CREATE of a copy of ConfigMap shop/settings".into(),
        object,
        namespace: "shop".into(),
        name: "settings".into(),
        result: result.clone(),
        source: crate::test_write::Source::Own,
    };
    TestWrites { tries: results.iter().map(tried).collect(), ..TestWrites::default() }
}

/// The API server's call to webhook `a` has failed with this Go error.
pub fn failed_call(cause: &str) -> FailedCall {
    let status = Status::failure(&format!(r#"failed calling webhook "a": {cause}"#), "");
    Rejection::from_status(&status).failed_call().unwrap().clone()
}

/// The counts of the last half minute.
pub fn counted(counts: CallCounts) -> CountedCalls {
    let counts = CallCounts { over: Duration::from_secs(30), ..counts };
    CountedCalls {
        last_worked: LastWorked::in_recent(&counts),
        recent: Some(counts),
        ..Default::default()
    }
}

pub fn denied(code: i32, message: &str) -> CallResult {
    CallResult::Answered(AnswerKind::Denied { code, message: message.into() })
}

/// The API server gets no reply from the backend.
pub fn dropped_ping() -> Ping {
    Ping::Failed(Problem::fault(
        Code::ConnectTimeout,
        "The API server gets no reply from it within 5 s.",
    ))
}

pub fn probe_settings() -> ProbeSettings {
    ProbeSettings {
        via: Via::Direct,
        connect_timeout: Duration::from_secs(30),
        tls: tls::probe_client_config(None).unwrap(),
        near_api_server: true,
        shares_loopback: true,
    }
}
