use base64::{Engine, prelude::BASE64_STANDARD};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::{
    admission::sample,
    model::{ApiResource, Operation, User},
};

fn config_map() -> (ApiResource, Value) {
    let resource = ApiResource::new("", "v1", "configmaps", "ConfigMap", true);
    let object = sample::object(&resource, "default", Default::default(), &Default::default());
    (resource, object)
}

fn review(kind: Kind, version: ReviewVersion) -> Review {
    let (resource, object) = config_map();
    Review {
        kind,
        version,
        resource,
        question: Question::Admit(AdmissionRequest::of_probe(Operation::Create, object)),
        realistic: true,
        padded: false,
    }
}

fn answer(review: &Review, mut response: Value) -> Result<Answer, BadAnswer> {
    response["uid"] = "u".into();
    let (api_version, kind) = review.envelope();
    let body = json!({"apiVersion": api_version, "kind": kind, "response": response});
    read(review, "u", "text/plain; charset=utf-8", body.to_string().as_bytes())
}

fn plain(kind: AnswerKind) -> Result<Answer, BadAnswer> {
    Ok(Answer { kind, patch: Vec::new(), warnings: Vec::new() })
}

fn patched(operations: Value) -> Value {
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(operations.to_string())})
}

#[test]
fn mutating_replies_follow_the_api_servers_rules() {
    let cases = [
        (json!({"allowed": true, "status": null, "extra": 1}), true),
        (json!({}), true),
        (json!({"allowed": "true"}), false),
        (json!({"allowed": true, "patchType": "JSONPatch"}), false),
        (json!({"allowed": false, "patch": "W10="}), false),
        (json!({"allowed": true, "patch": "W10=", "patchType": "Merge"}), true),
        (json!({"allowed": true, "patch": [91, 93], "patchType": "JSONPatch"}), true),
        (json!({"allowed": true, "patch": "[]", "patchType": "JSONPatch"}), false),
        (json!({"allowed": true, "warnings": ["admitwatch-probe has no owner"]}), true),
        (json!({"allowed": true, "warnings": ["admitwatch proxy: no answer"]}), false),
        (patched(json!({"op": "add"})), false),
        (patched(json!([{"op": "replace", "path": "/data/new", "value": "x"}])), true),
        (patched(json!([{"op": "add", "path": "/spec/a/b", "value": "x"}])), false),
        (patched(json!([{"op": "remove", "path": "/data/absent"}])), false),
        (patched(json!([{"op": "merge", "path": "/data"}])), false),
        (patched(json!([{"op": "add", "path": "/metadata/labels", "value": 5}])), false),
    ];
    for (response, works) in cases {
        let judged = answer(&review(Kind::Mutating, ReviewVersion::V1), response.clone());
        assert_eq!(judged.is_ok(), works, "{response}: {judged:?}");
    }
}

#[test]
fn an_answer_keeps_its_patch_and_its_warnings() {
    let operations = json!([{"op": "add", "path": "/data/new", "value": "x"}]);
    let mut response = patched(operations.clone());
    response["warnings"] = json!(["deprecated"]);
    let answer = answer(&review(Kind::Mutating, ReviewVersion::V1), response).unwrap();
    assert_eq!(answer.patch, operations.to_string().as_bytes());
    assert_eq!(answer.warnings, ["deprecated"]);
}

#[test]
fn a_review_carries_its_own_user_and_old_object() {
    let request = AdmissionRequest {
        old_object: Some(json!({"data": {"was": "here"}})),
        user: User::new("ci", &["deployers"]),
        ..AdmissionRequest::of_probe(Operation::Update, config_map().1)
    };
    let review =
        Review { question: Question::Admit(request), ..review(Kind::Mutating, ReviewVersion::V1) };
    let sent: Value = serde_json::from_slice(&review.body("u")).unwrap();
    let groups = ["deployers", "system:authenticated"];
    assert_eq!(sent["request"]["userInfo"], json!({"username": "ci", "groups": groups}));
    assert_eq!(sent["request"]["oldObject"], json!({"data": {"was": "here"}}));
    assert_eq!(sent["request"]["object"], config_map().1);
}

#[test]
fn only_v1_checks_the_envelope_and_a_validators_patch() {
    let bare = br#"{"response": {"allowed": true}}"#;
    let [v1, beta] =
        [ReviewVersion::V1, ReviewVersion::V1beta1].map(|v| review(Kind::Validating, v));
    assert!(read(&v1, "", "", bare).is_err());
    assert_eq!(read(&beta, "u", "", bare), plain(AnswerKind::Allowed));
    assert_eq!(read(&beta, "u", "", b"response:\n  allowed: true\n"), plain(AnswerKind::Allowed));
    assert!(read(&beta, "u", "application/json; utf-8", bare).is_err());
    assert!(read(&beta, "u", "", br#"{"Response": {"allowed": true}}"#).is_err());
    assert!(answer(&v1, patched(json!([]))).is_err());
    assert_eq!(answer(&beta, patched(json!([]))), plain(AnswerKind::Allowed));
}

#[test]
fn a_patch_that_needs_more_than_a_minimal_object_has_is_no_fault() {
    let minimal = Review { realistic: false, ..review(Kind::Mutating, ReviewVersion::V1) };
    let judged =
        answer(&minimal, patched(json!([{"op": "add", "path": "/spec/volumes/-", "value": {}}])));
    assert!(matches!(judged, Err(BadAnswer::ObjectRejected(_))), "{judged:?}");
}

#[test]
fn a_conversion_must_return_the_same_object_in_the_new_version() {
    let review = Review {
        question: Question::Convert { object: config_map().1, desired_api_version: "v2".into() },
        ..review(Kind::Conversion, ReviewVersion::V1)
    };
    let returning = |object: &Value| {
        answer(&review, json!({"result": {"status": "Success"}, "convertedObjects": [object]}))
    };
    let mut object = config_map().1;
    assert!(returning(&object).is_err());
    object["apiVersion"] = "v2".into();
    assert_eq!(returning(&object), plain(AnswerKind::Converted));
    object["metadata"]["name"] = "other".into();
    assert!(returning(&object).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn noise_is_never_an_answer(body in "[-{}\\[\\]\":,&*!|>? \nresponal0-9\\x00-\\x1f]{0,80}") {
        prop_assert!(read(&review(Kind::Mutating, ReviewVersion::V1), "uid-9", "", body.as_bytes()).is_err());
    }
}
