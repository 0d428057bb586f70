//! What `explain --offline` says of errors as tools print them.

use super::example::Example;
use crate::{
    explain::{Cause, Explanation, PasteReader},
    model::Code::{self, *},
    output::{self, Layout},
};

/// What follows the URL in the API server's error for a failed call.
const FAILED_CALLS: &[(Code, &str)] = &[
    (ServiceMissing, r#"service "hook" not found"#),
    (ServicePortMissing, r#"no service port 443 found for service "hook""#),
    (ServiceTypeUnsupported, r#"cannot route to service with ClusterIP "None""#),
    (NoEndpoints, r#"no endpoints available for service "hook""#),
    (ConnectionRefused, "dial tcp 10.96.0.7:443: connect: connection refused"),
    (ConnectionClosed, "EOF"),
    (CertUntrusted, "x509: certificate signed by unknown authority"),
    (ClientCertRequired, "remote error: tls: certificate required"),
    (CallTimeout, "context deadline exceeded"),
    (PodNetworkUnroutable, "Address is not allowed"),
    (TunnelUnavailable, "No agent available"),
    (HttpProxyInPath, "Bad Gateway"),
    (RealCallsFailing, "a cause that no version of Go has printed"),
];

const OTHER_ERRORS: &[(Code, &str)] = &[
    (
        ResponseTimeout,
        r#"failed calling webhook "check.example.com": admitwatch: the webhook at https://127.0.0.1:9443/admit timed out: no answer within 2 s"#,
    ),
    (
        ConnectionClosed,
        r#"conversion webhook for example.com/v1, Kind=Widget failed: Post "https://convert.widgets.svc:443/?timeout=30s": EOF"#,
    ),
    (
        ResponseInvalid,
        "Internal error occurred: error in remove for path: '/x': Unable to remove nonexistent key: x",
    ),
    (Denied, r#"admission webhook "check.example.com" denied the request: no owner label"#),
    (
        Denied,
        r#"deployments.apps "web" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: too many replicas"#,
    ),
    (Denied, r#"pods "web" is forbidden: violates PodSecurity "restricted:latest": privileged"#),
    (
        HandlerError,
        r#"admission webhook "check.example.com" denied the request: panic: assignment to entry in nil map [recovered]"#,
    ),
    (HandlerError, "http: panic serving 10.0.0.2:41234: runtime error: index out of range"),
    (
        DryRunUnsupported,
        r#"admission webhook "check.example.com" denied the request: dry runs are not supported"#,
    ),
    (
        ConversionFailed,
        "conversion webhook for example.com/v1, Kind=Widget failed: unknown version v2",
    ),
    (
        PolicyBroken,
        r#"pods "web" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: failed to configure policy: no paramKind"#,
    ),
    (
        PolicyBroken,
        r#"pods "web" is forbidden: policy 'p' with binding 'b' denied request: expression 'object.a' resulted in error: no such key: a"#,
    ),
    (
        ReleaseTooLarge,
        "Error: INSTALLATION FAILED: create: failed to create: Request entity too large: limit is 3145728",
    ),
    (
        ReleaseUnreadable,
        "Error: UPGRADE FAILED: current release manifest contains removed kubernetes api(s) for this kubernetes version",
    ),
    (CrdMissing, "create not allowed while custom resource definition is terminating"),
    (
        CertUntrusted,
        "http: TLS handshake error from 10.0.0.2:41234: remote error: tls: unknown certificate authority",
    ),
    (
        ConnectionRefused,
        r#"level=error msg="Sending HTTP/1.1 502 response to 127.0.0.1:40022: dial tcp 10.42.0.9:9443: connect: connection refused""#,
    ),
    (
        ConnectTimeout,
        r#"client.go:413] "error dialing backend" error="dial tcp 10.4.0.9:9443: i/o timeout" dialID=7"#,
    ),
    (
        TunnelUnavailable,
        r#"clientset.go:156] "cannot connect once" err="rpc error: code = Unavailable""#,
    ),
    (DryRunUnsupported, r#"admission webhook "check.example.com" does not support dry run"#),
    (
        MatchConditionFailed,
        r#"configmaps "a" is forbidden: expression 'object.data.b == 1' resulted in error: no such key: b"#,
    ),
    (
        ImmutableField,
        r#"Deployment.apps "web" is invalid: spec.selector: Invalid value: {"a":"b"}: field is immutable"#,
    ),
    (
        InvalidObject,
        r#"Service "web" is invalid: spec.ports[0].port: Invalid value: 0: must be between 1 and 65535"#,
    ),
    (
        InvalidObject,
        r#"Pod in version "v1" cannot be handled as a Pod: strict decoding error: unknown field "a""#,
    ),
    (
        TimeoutOutOfRange,
        r#"ValidatingWebhookConfiguration.admissionregistration.k8s.io "a" is invalid: webhooks[0].timeoutSeconds: Invalid value: 60: the timeout value must be between 1 and 30 seconds"#,
    ),
    (
        CaBundleInvalid,
        r#"ValidatingWebhookConfiguration in version "v1" cannot be handled as a ValidatingWebhookConfiguration: illegal base64 data at input byte 4"#,
    ),
    (CrdMissing, r#"no matches for kind "Widget" in version "example.com/v1""#),
    (CrdMissing, "the server could not find the requested resource"),
    (NamespaceMissing, r#"namespaces "shop" not found"#),
    (
        NamespaceMissing,
        r#"secrets "a" is forbidden: unable to create new content in namespace shop because it is being terminated"#,
    ),
    (
        Forbidden,
        r#"secrets is forbidden: User "ci" cannot list resource "secrets" in API group """#,
    ),
    (Forbidden, "error: You must be logged in to the server (Unauthorized)"),
    (FieldConflict, r#"Apply failed with 1 conflict: conflict with "hpa": .spec.replicas"#),
    (
        FieldConflict,
        r#"Service "a" in namespace "b" exists and cannot be imported into the current release: invalid ownership metadata"#,
    ),
    (ReleasePending, "another operation (install/upgrade/rollback) is in progress"),
    (RequestTimeout, "Timeout: request did not complete within allowed duration"),
    (
        AggregatedApiUnavailable,
        "couldn't get resource list for metrics.k8s.io/v1beta1: the server is currently unable to handle the request",
    ),
    (AggregatedApiUnavailable, "the server is currently unable to handle the request"),
    (ApiServerUnreachable, "Unable to connect to the server: dial tcp 10.0.0.1:6443: i/o timeout"),
];

pub fn examples() -> Vec<Example> {
    let reader = PasteReader::new().unwrap();
    let failed_calls = FAILED_CALLS.iter().map(|&(code, cause)| {
        let call = r#"failed calling webhook "check.example.com": failed to call webhook"#;
        (code, format!(r#"{call}: Post "https://hook.policy.svc:443/admit?timeout=10s": {cause}"#))
    });
    let others = OTHER_ERRORS.iter().map(|&(code, error)| (code, error.to_owned()));
    let explain = |(code, error): (Code, String)| example(code, &error, &reader.read(&error));
    failed_calls.chain(others).map(explain).collect()
}

/// `explain CODE`.
pub fn documentation(code: Code) -> Example {
    example(code, code.as_str(), &Explanation::new(vec![Cause::from_code(code)]))
}

fn example(code: Code, argument: &str, explanation: &Explanation) -> Example {
    let text = output::explanation::text(explanation, Layout::default());
    Example::new(code, &format!("explain: {argument}"), &text, explanation)
}
