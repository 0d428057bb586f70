//! The parsers that we wrote, each as a function of any bytes, for `scripts/fuzz`.
//!
//! Each returns whether the input got past the parser's first checks. The tests use that to show that
//! the seeds lead somewhere.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use serde_json::json;

use crate::{
    admission::{
        answer,
        review::{AdmissionRequest, Question, Review, ReviewVersion},
    },
    counters::Sample,
    explain::PasteReader,
    model::{ApiResource, BypassRecord, Kind, Operation},
    source::files::{self, Collector},
    tls::Trust,
    webhook_http::{AnswerRules, read_from_memory},
};

pub type FuzzTarget = fn(&[u8]) -> bool;

pub const TARGETS: [(&str, FuzzTarget); 7] = [
    ("error-text", error_text),
    ("manifests", manifests),
    ("metrics-page", metrics_page),
    ("certificates", certificates),
    ("http", http_answer),
    ("answer", webhook_answer),
    ("bypass-annotation", bypass_annotation),
];

fn error_text(input: &[u8]) -> bool {
    static READER: LazyLock<Option<PasteReader>> = LazyLock::new(|| PasteReader::new().ok());
    READER
        .as_ref()
        .is_some_and(|reader| !reader.read(&String::from_utf8_lossy(input)).causes.is_empty())
}

fn manifests(input: &[u8]) -> bool {
    let mut collector = Collector::default();
    let read = files::read_rendered("input", input, |manifest| {
        drop(collector.add(&manifest.pack().unpack(), "default"))
    });
    read.is_ok() && !collector.finish().webhooks.is_empty()
}

fn metrics_page(input: &[u8]) -> bool {
    let mut sample = Sample::default();
    let understood =
        input.split(|byte| *byte == b'\n').filter_map(|line| sample.add_line(line)).count();
    sample.since(&sample).is_some() && understood > 0
}

/// The input is certificates in DER, with eight dashes between them. The last is the caBundle.
fn certificates(input: &[u8]) -> bool {
    let _ = Trust::from_bundle(input);
    let (mut chain, mut rest) = (Vec::new(), input);
    while let Some(end) = rest.windows(8).position(|window| window == b"--------") {
        chain.push(CertificateDer::from(&rest[..end]));
        rest = &rest[end + 8..];
    }
    let bundle = format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        BASE64_STANDARD.encode(rest)
    );
    let in_2030 = Timestamp::constant(1_893_456_000, 0);
    Trust::from_bundle(bundle.as_bytes())
        .is_ok_and(|trust| trust.verify(&chain, "hook.shop.svc", in_2030).is_ok())
}

/// The result must not depend on how the network splits the bytes, and the sidecar must read every
/// answer that a probe reads.
fn http_answer(input: &[u8]) -> bool {
    let [for_a_probe, for_the_sidecar] =
        [AnswerRules::Current, AnswerRules::AnyVersion].map(|rules| {
            let body = |piece| {
                let read = read_from_memory(Method::POST, rules, input, piece);
                read.ok().map(|(answer, _)| answer.into_body())
            };
            let whole = body(usize::MAX);
            assert_eq!(whole, body(3));
            whole
        });
    assert!(for_a_probe.is_none() || for_a_probe == for_the_sidecar);
    for_the_sidecar.is_some()
}

/// The input is tried as a whole answer, and as the patch of one, which base64 would hide from the fuzzer.
fn webhook_answer(input: &[u8]) -> bool {
    let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a"}]}});
    let admit = Question::Admit(AdmissionRequest::of_probe(Operation::Create, object.clone()));
    let convert = Question::Convert { object, desired_api_version: "v2".into() };
    let response = json!({"uid": "1", "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(input)});
    let with_patch = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string();
    let tries = [
        (Kind::Mutating, ReviewVersion::V1, admit.clone(), with_patch.as_bytes()),
        (Kind::Mutating, ReviewVersion::V1, admit.clone(), input),
        (Kind::Validating, ReviewVersion::V1beta1, admit, input),
        (Kind::Conversion, ReviewVersion::V1, convert, input),
    ];
    let results = tries.map(|(kind, version, question, body)| {
        let review = Review {
            kind,
            version,
            resource: ApiResource::pods(),
            question,
            realistic: true,
            padded: false,
        };
        answer::read(&review, "1", "application/json", body).is_ok()
    });
    results.contains(&true)
}

fn bypass_annotation(input: &[u8]) -> bool {
    let read = BypassRecord::from_annotation(&String::from_utf8_lossy(input));
    read.is_ok_and(|record| {
        assert_eq!(BypassRecord::from_annotation(&record.to_annotation()), Ok(record));
        true
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A seed whose name starts with `valid` must parse. The others are regression inputs, which must
    /// not make their parser panic, hang or take too much memory.
    #[test]
    fn every_seed_is_survived_and_the_valid_ones_are_understood() {
        for (name, target) in TARGETS {
            let folder = format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let is_understood = target(&fs::read(entry.path()).unwrap());
                assert!(
                    is_understood || !entry.file_name().to_string_lossy().starts_with("valid"),
                    "{entry:?}"
                );
            }
        }
    }
}
