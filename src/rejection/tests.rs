use kube::core::Status;
use serde_json::json;

use super::*;
use crate::model::Code;

const FAILED_CALL: &str = r#"Internal error occurred: failed calling webhook "a.example.com": failed to call webhook: Post "https://hook.policy.svc:443/?timeout=10s": EOF"#;

fn status(code: u16, message: &str) -> Status {
    Status::failure(message, "").with_code(code)
}

fn codes(rejection: &Rejection) -> Vec<Code> {
    rejection.findings(None).iter().map(|finding| finding.code).collect()
}

#[test]
fn a_status_and_its_pasted_text_mean_the_same() {
    let denial =
        |reason| format!(r#"admission webhook "b.example.com" denied the request: {reason}"#);
    let forbidden = |reason| format!(r#"pods "web" is forbidden: {reason}"#);
    let cases = [
        (500, FAILED_CALL.to_owned(), Code::ConnectionClosed, Stage::Webhook),
        (403, forbidden(FAILED_CALL), Code::ConnectionClosed, Stage::Webhook),
        (400, denial("no owner"), Code::Denied, Stage::Webhook),
        (500, denial(FAILED_CALL), Code::Denied, Stage::Webhook),
        (401, denial("Unauthorized"), Code::Denied, Stage::Webhook),
        (422, denial(r#"Pod "a" is invalid: spec: field is immutable"#), Code::Denied, Stage::Webhook),
        (
            422,
            forbidden("ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no"),
            Code::Denied,
            Stage::BuiltInAdmission,
        ),
        (403, forbidden("exceeded quota: pods"), Code::Denied, Stage::BuiltInAdmission),
        (403, forbidden(r#"User "ci" cannot create resource "pods""#), Code::Forbidden, Stage::Access),
        (
            403,
            forbidden("expression 'object.a' resulted in error: no such key: a"),
            Code::MatchConditionFailed,
            Stage::Webhook,
        ),
        (
            422,
            format!(r#"Service "web" is invalid: spec.type: Invalid value: {FAILED_CALL:?}"#),
            Code::InvalidObject,
            Stage::Validation,
        ),
        (
            500,
            r#"conversion webhook for example.com/v1, Kind=Widget failed: Post "https://a.b.svc:443/": service "a" not found"#.into(),
            Code::ServiceMissing,
            Stage::Webhook,
        ),
        (
            500,
            "Internal error occurred: add operation does not apply: doc is missing path".into(),
            Code::ResponseInvalid,
            Stage::Webhook,
        ),
        (404, r#"namespaces "shop" not found"#.into(), Code::NamespaceMissing, Stage::BuiltInAdmission),
        (
            504,
            "Timeout: request did not complete within requested timeout".into(),
            Code::RequestTimeout,
            Stage::Unknown,
        ),
    ];
    for (http_code, message, code, stage) in cases {
        let of_status = Rejection::from_status(&status(http_code, &message));
        assert_eq!((codes(&of_status), of_status.stage()), (vec![code], stage), "{message}");

        let pasted = format!("Error: UPGRADE FAILED: {message}");
        let found = find_all(&pasted, |_| pasted.len());
        let kinds: Vec<_> = found.iter().map(|found| &found.rejection.kind).collect();
        assert_eq!(kinds, [&of_status.kind], "{message}");
    }
}

#[test]
fn unknown_words_are_read_by_their_http_code_and_are_not_the_api_servers() {
    for (http_code, code) in [
        (400, Code::InvalidObject),
        (403, Code::Denied),
        (422, Code::InvalidObject),
        (503, Code::ProbeInconclusive),
        (504, Code::RequestTimeout),
    ] {
        let status = status(http_code, "something new");
        assert_eq!(codes(&Rejection::from_status(&status)), [code]);
        assert_eq!(Rejection::from_wording_of(&status), None);
    }
}

#[test]
fn a_failed_read_blocks_a_write_only_for_a_missing_right_or_a_conversion() {
    for (http_code, message, code) in [
        (500, "Internal error occurred: etcdserver: leader changed", Code::ProbeInconclusive),
        (405, "something new", Code::ProbeInconclusive),
        (403, "something new", Code::Forbidden),
        (500, "conversion webhook for a.io/v1, Kind=A failed: EOF", Code::ConnectionClosed),
    ] {
        let subject = Subject { object: &json!({}), stored: None };
        let found = Rejection::from_status(&status(http_code, message)).findings_of_read(&subject);
        assert_eq!(found[0].code, code, "{message}");
    }
}

#[test]
fn a_denial_is_no_existing_object_whatever_reason_it_gives() {
    let kind = |message| {
        Rejection::from_status(&Status::failure(message, "AlreadyExists").with_code(409)).kind
    };
    assert_eq!(kind(r#"pods "web" already exists"#), RejectionKind::AlreadyExists);
    let denied = kind(r#"admission webhook "a.b" denied the request: the host is taken"#);
    assert!(matches!(denied, RejectionKind::Denied { .. }), "{denied:?}");
}

#[test]
fn no_finding_shows_a_value_of_a_secret() {
    let secret = json!({"kind": "Secret", "stringData": {"key": "s3cret-".repeat(400)}});
    let value = secret["stringData"]["key"].as_str().unwrap();
    for message in [
        format!(r#"admission webhook "a.b" denied the request: got {value}"#),
        format!(r#"failed calling webhook "a.b": an error on the server ("{value}")"#),
        format!(r#"Secret "a" is invalid: data: Invalid value: "{value}": too long"#),
        format!("Internal error occurred: {value}"),
    ] {
        let subject = Subject { object: &secret, stored: None };
        let findings = Rejection::from_status(&status(500, &message)).findings(Some(&subject));
        let shown = serde_json::to_string(&findings).unwrap();
        assert!(shown.contains("[redacted]") && !shown.contains("s3cret"), "{shown:.300}");
    }
}

#[test]
fn the_default_account_is_recognised_only_by_whole_words() {
    for (reason, expected) in [
        ("container default-serviceaccount-x violates PodSecurity", false),
        ("image accounts:1 is not allowed in namespace default", false),
        ("the default service account may not run pods", true),
        ("spec.serviceAccountName must not be 'default'", true),
    ] {
        let denied = status(403, &format!(r#"pods "web" is forbidden: {reason}"#));
        assert_eq!(Rejection::from_status(&denied).denies_default_account(), expected, "{reason}");
    }
}
