use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::model::Code::{self, *};

type Outline = (Code, Option<String>, Option<String>);

fn read(text: &str) -> Vec<Cause> {
    static READER: std::sync::LazyLock<PasteReader> =
        std::sync::LazyLock::new(|| PasteReader::new().unwrap());
    READER.read(text).causes
}

fn stated(text: &str) -> Vec<Outline> {
    let causes = read(text).into_iter().filter(|cause| cause.basis == Basis::Text);
    causes.map(|c| (c.code(), c.webhook, c.service.map(|s| s.to_string()))).collect()
}

fn failed_call(cause: &str) -> String {
    format!(r#"Internal error occurred: failed calling webhook "pod-check.example.com": {cause}"#)
}

fn failed_post(cause: &str) -> String {
    let url = "https://pod-check.policy-system.svc:443/validate?timeout=10s";
    failed_call(&format!(r#"failed to call webhook: Post "{url}": {cause}"#))
}

fn denial(reason: &str) -> String {
    format!(r#"admission webhook "images.example.com" denied the request: {reason}"#)
}

fn fold(text: &str, width: usize, joint: &str) -> String {
    let mut lines = vec![String::new()];
    for word in text.split(' ') {
        match lines.last_mut().unwrap() {
            line if line.is_empty() => line.push_str(word),
            line if line.len() + word.len() < width => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines.join(joint)
}

fn wrappings(error: &str) -> Vec<String> {
    let json = serde_json::json!({"level": "error", "error": error, "ts": 1}).to_string();
    let mut all = vec![
        error.to_owned(),
        format!("Error: UPGRADE FAILED: failed to create resource: {error}"),
        format!("\x1b[31mError:\x1b[0m INSTALLATION FAILED: 1 error occurred:\n\t* {error}\n\n"),
        format!(r#"Error from server (InternalError): error when creating "a.yaml": {error}"#),
        format!("one or more objects failed to apply, reason: {error} (retried 5 times)."),
        format!("Widget/shop/a dry-run failed (InternalError): {error}"),
        format!(
            "  Warning  FailedCreate  3s (x9 over 2m)  job-controller  Error creating: {error}"
        ),
        format!("level=WARN msg=\"upgrade failed\" error={error:?}"),
        serde_json::json!({"log": json}).to_string(),
        json,
    ];
    for width in [40, 61, 78, 100] {
        all.push(format!("╷\n│ Error: {}\n│ \n│   with a.b,\n╵", fold(error, width, "\n│ ")));
        all.push(format!("  message: '{}'", fold(&error.replace('\'', "''"), width, "\r\n    ")));
        all.push(format!("  message: {}", fold(&format!("{error:?}"), width, "\\\n    \\ ")));
        let characters: Vec<char> = error.chars().collect();
        all.push(characters.chunks(width).map(String::from_iter).collect::<Vec<_>>().join("\n"));
    }
    all
}

fn assert_reads(error: &str, code: Code, webhook: Option<&str>, service: Option<&str>) {
    let wanted = [(code, webhook.map(String::from), service.map(String::from))];
    for wrapped in wrappings(error) {
        assert_eq!(stated(&wrapped), wanted, "{wrapped}");
    }
}

#[test]
fn a_failed_call_names_its_webhook_and_service_in_every_wrapping() {
    for (cause, code) in [
        (r#"service "pod-check" not found"#, ServiceMissing),
        (r#"no service port 443 found for service "pod-check""#, ServicePortMissing),
        (r#"no endpoints available for service "pod-check""#, NoEndpoints),
        (r#"cannot route to service with ClusterIP "None""#, ServiceTypeUnsupported),
        ("dial tcp 10.0.0.1:443: connect: connection refused", ConnectionRefused),
        ("context deadline exceeded", CallTimeout),
        ("Bad Gateway", HttpProxyInPath),
        ("Address is not allowed", PodNetworkUnroutable),
        ("No agent available", TunnelUnavailable),
        ("EOF", ConnectionClosed),
        (
            "x509: certificate has expired or is not yet valid: current time 1 is before 2",
            CertNotYetValid,
        ),
        ("a cause from the future", RealCallsFailing),
    ] {
        let service = Some("policy-system/pod-check");
        assert_reads(&failed_post(cause), code, Some("pod-check.example.com"), service);
    }
    for (cause, code) in [
        ("the server could not find the requested resource", PathNotFound),
        ("the server has asked for the client to provide credentials", HttpError),
        ("received invalid webhook response: webhook response was absent", ResponseInvalid),
        (
            "admitwatch: the webhook at https://a:1/b timed out: no answer within 2 s",
            ResponseTimeout,
        ),
        (
            "admitwatch: the webhook at https://a:1/b is not listening: connection refused",
            ConnectionRefused,
        ),
        ("admitwatch: the webhook at https://a:1/b broke off the call: reset", ConnectionClosed),
        (r#"an error on the server ("namespaces \"a\" not found") has prevented it"#, HttpError),
    ] {
        assert_reads(&failed_call(cause), code, Some("pod-check.example.com"), None);
    }
}

#[test]
fn a_denial_is_a_denial_whatever_it_quotes() {
    for reason in [
        r#"Get "https://registry.example/v2/": x509: certificate signed by unknown authority"#,
        r#"Widget.example.com "a" is invalid: spec.size: Invalid value: 1: field is immutable"#,
        "\n\nresource Pod/a/b was blocked\n\nverify:\n  rule: 'namespaces \"a\" not found'",
        &format!("the trial failed; {}", failed_post("EOF")),
        &format!("the trial failed: {}", failed_post("EOF")),
    ] {
        assert_reads(&denial(reason), Denied, Some("images.example.com"), None);
        let fix = read(&denial(reason))[0].finding.fix.to_string();
        assert!(!fix.contains("Ignore") && !fix.contains("kubectl"), "{fix}");
    }
}

#[test]
fn other_errors_blame_no_webhook() {
    let policy = "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: too many";
    for (error, code) in [
        (
            r#"Deployment.apps "webhook" is invalid: spec.selector: Invalid value: {"a":"b"}: field is immutable"#,
            ImmutableField,
        ),
        (
            r#"StatefulSet.apps "db" is invalid: spec: Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden"#,
            ImmutableField,
        ),
        (
            r#"Service "immutable" is invalid: spec.ports[0].port: Invalid value: 0: must be between 1 and 65535"#,
            InvalidObject,
        ),
        (
            r#"Pod in version "v1" cannot be handled as a Pod: strict decoding error: unknown field "a""#,
            InvalidObject,
        ),
        (
            r#"ValidatingWebhookConfiguration.admissionregistration.k8s.io "a" is invalid: webhooks[0].timeoutSeconds: Invalid value: 60: the timeout value must be between 1 and 30 seconds"#,
            TimeoutOutOfRange,
        ),
        (
            r#"unable to recognize "": no matches for kind "Widget" in version "example.com/v1""#,
            CrdMissing,
        ),
        (
            "The Kubernetes API could not find example.com/Widget for requested resource a/b.",
            CrdMissing,
        ),
        (r#"create: failed to create: namespaces "shop" not found"#, NamespaceMissing),
        (
            r#"secrets "a" is forbidden: unable to create new content in namespace shop because it is being terminated"#,
            NamespaceMissing,
        ),
        (
            r#"secrets is forbidden: User "ci" cannot list resource "secrets" in API group """#,
            Forbidden,
        ),
        (r#"pods "a" is forbidden: violates PodSecurity "restricted:latest": privileged"#, Denied),
        (&format!(r#"deployments.apps "a" is forbidden: {policy}"#), Denied),
        (&format!(r#"The deployments "a" is invalid: : {policy}"#), Denied),
        (r#"Apply failed with 1 conflict: conflict with "hpa": .spec.replicas"#, FieldConflict),
        (
            r#"Service "a" is invalid: metadata.labels: Invalid value: "this is immutable": a valid label must be"#,
            InvalidObject,
        ),
        (
            r#"configmaps "a" is forbidden: expression 'object.data.b == 1' resulted in error: no such key: b"#,
            MatchConditionFailed,
        ),
        (
            "Internal error occurred: error in remove for path: '/x': Unable to remove nonexistent key: x",
            ResponseInvalid,
        ),
        ("another operation (install/upgrade/rollback) is in progress", ReleasePending),
        (
            r#"Service "a" in namespace "b" exists and cannot be imported into the current release: invalid ownership metadata; label validation error"#,
            FieldConflict,
        ),
        ("Timeout: request did not complete within allowed duration", RequestTimeout),
        (
            r#"Post "https://10.0.0.1/apis/apps/v1/namespaces/a/deployments": context deadline exceeded"#,
            RequestTimeout,
        ),
        (
            "unable to retrieve the complete list of server APIs: a.example/v1: stale GroupVersion discovery: a.example/v1",
            AggregatedApiUnavailable,
        ),
        (
            "Unable to connect to the server: x509: certificate has expired or is not yet valid",
            ApiServerUnreachable,
        ),
        (
            r#"Get "https://10.0.0.1:6443/api?timeout=32s": dial tcp 10.0.0.1:6443: i/o timeout"#,
            ApiServerUnreachable,
        ),
    ] {
        assert_reads(error, code, None, None);
    }
}

#[test]
fn a_failed_conversion_names_the_service() {
    let error = r#"conversion webhook for example.com/v1, Kind=WidgetList failed: Post "https://convert.widgets.svc:443/?timeout=30s": EOF"#;
    assert_reads(error, ConnectionClosed, None, Some("widgets/convert"));
    assert_eq!(read(error)[0].converts, Some(("example.com".into(), "Widget".into())));
}

#[test]
fn damaged_pastes_are_still_read() {
    let error = failed_post(r#"service "pod-check" not found"#);
    for damaged in [
        error.replace('"', ""),
        error.replace('"', "&quot;"),
        error.replace("Post \"", "Post <").replace("10s\":", "10s:>"),
        error.replace("calling webhook", "calling admission webhook"),
    ] {
        assert_eq!(stated(&damaged), stated(&error), "{damaged}");
    }
}

#[test]
fn several_errors_give_several_causes_and_a_repeat_gives_none() {
    let immutable = r#"cannot patch "a" with kind Job: Job.batch "a" is invalid: spec.template: Invalid value: {}: field is immutable"#;
    let (denied, refused) = (denial("no"), failed_post("EOF"));
    for paste in [
        format!("Error: {denied} && {immutable} && {refused} && {refused}"),
        format!("Error: {denied}\nError: {immutable}\nError: {refused}\nError: {denied}"),
        format!("3 errors occurred:\n\t* {denied}\n\t* {immutable}\n\t* {refused}"),
        format!("failed to apply, reason: {denied},error when patching: {immutable},{refused}"),
    ] {
        let codes: Vec<_> = stated(&paste).into_iter().map(|(code, ..)| code).collect();
        assert_eq!(codes, [Denied, ImmutableField, ConnectionClosed], "{paste}");
    }
}

#[test]
fn ambiguous_text_ranks_what_it_can_mean() {
    let codes = |text: &str| read(text).iter().map(Cause::code).collect::<Vec<_>>();
    assert_eq!(
        codes("the server could not find the requested resource"),
        [CrdMissing, PathNotFound]
    );
    let busy = "the server is currently unable to handle the request";
    assert_eq!(codes(busy), [AggregatedApiUnavailable, ApiServerUnreachable, HttpError]);
    assert_eq!(codes(&format!("{busy} (get pods)"))[0], ApiServerUnreachable);
    assert_eq!(codes(&format!("{busy} (get pods.metrics.k8s.io)")), [AggregatedApiUnavailable]);
    assert_eq!(codes(&denial(&format!("no; {}", failed_post("EOF")))), [Denied, ConnectionClosed]);
    assert_eq!(
        codes(&failed_post("context deadline exceeded")),
        [CallTimeout, ControlPlaneUnreachable, ResponseTimeout, ConnectTimeout]
    );
}

#[test]
fn familiar_words_alone_are_no_cause() {
    for text in [
        "",
        r#"Failed to pull image "webhook:1": Get "https://r.example/v2/": x509: certificate has expired"#,
        "Error: UPGRADE FAILED: context deadline exceeded",
        "Readiness probe failed: dial tcp 10.0.0.1:9443: connect: connection refused",
        "validatingwebhookconfiguration.admissionregistration.k8s.io/a configured",
    ] {
        assert_eq!(stated(text), [], "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(500) })]

    #[test]
    fn any_text_gives_only_causes_with_a_fix(
        text in r#"(failed calling webhook |admission webhook | denied the request|A "b" is invalid|is forbidden: |Post |https://a\.b\.svc|x509: |is immutable|: Forbidden|\\u00e4|"a"|: |[\\"\n│ ]|\PC){0,30}"#,
    ) {
        for cause in read(&text) {
            prop_assert!(!cause.finding.message.is_empty() && !cause.finding.fix.steps().is_empty());
        }
    }

    #[test]
    fn no_reason_turns_a_denial_into_something_else(reason in "\\PC{0,80}") {
        prop_assert_eq!(read(&denial(&reason))[0].code(), Denied);
    }
}

#[test]
fn a_log_line_is_read_only_as_far_as_it_goes() {
    let handshake = |error: &str| format!("http: TLS handshake error from 10.0.0.2:4711: {error}");
    for (line, expected) in [
        (handshake("EOF"), None),
        (handshake("tls: no certificates configured"), Some(TlsHandshakeFailed)),
        (handshake("tls: failed to verify certificate: x509: certificate has expired"), Some(ClientCertRequired)),
        ("Observed a panic in reconciler: runtime error".into(), None),
        ("ERROR admission Observed a panic".into(), Some(HandlerError)),
        ("curl: (7) Failed to connect to proxy.corp.example port 3128".into(), None),
        (r#""DIAL_RSP contains failure" err="dial tcp 10.4.0.9:9443: i/o timeout""#.into(), Some(ConnectTimeout)),
        (r#"conversion webhook for a.io/v1, Kind=AccessReview failed: no kind "AccessReview" is registered"#.into(), Some(ConversionFailed)),
    ] {
        let causes = PasteReader::new().unwrap().read(&line).causes;
        assert_eq!(causes.first().map(Cause::code), expected, "{line}");
    }
}
