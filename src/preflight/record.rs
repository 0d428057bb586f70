//! The Secret, or the ConfigMap, in which Helm records one revision of a release.

use std::io::{Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::Deserialize;
use serde_json::Value;

use super::helm::Method;
use crate::model::{Code, Finding, Severity, json::text_at};

/// The API server's limit for the data of a Secret or a ConfigMap.
const MAX_RECORD_BYTES: usize = 1 << 20;
/// Our gzip is not Go's, and the release gains a few fields before it is stored.
const UNCERTAIN_BYTES: usize = MAX_RECORD_BYTES / 100;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

/// What a revision has applied.
#[derive(Deserialize)]
pub struct RecordedRelease {
    #[serde(default)]
    pub manifest: String,
    /// The values that the user has given.
    #[serde(default)]
    pub config: Value,
    apply_method: Option<String>,
}

impl RecordedRelease {
    /// `None` if the record holds no release.
    pub fn read(record: &Value) -> Option<Self> {
        let mut bytes = BASE64_STANDARD.decode(text_at(record, "/data/release")).ok()?;
        if record["kind"] == "Secret" {
            bytes = BASE64_STANDARD.decode(bytes).ok()?;
        }
        let json = GzDecoder::new(bytes.as_slice()).take(MAX_UNPACKED_BYTES);
        serde_json::from_reader(std::io::BufReader::new(json)).ok()
    }

    /// Helm 4 goes on with the method of the last revision, unless it is told otherwise.
    pub fn method(&self) -> Method {
        Method::of_release(self.apply_method.as_deref())
    }
}

/// How large the record of this release would be: its JSON, gzipped and in base64.
pub fn size_of(release_json: &[u8]) -> Option<usize> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(release_json).ok()?;
    base64::encoded_len(encoder.finish().ok()?.len(), true)
}

pub fn too_large(bytes: usize) -> Option<Finding> {
    let is_certain = bytes > MAX_RECORD_BYTES + UNCERTAIN_BYTES;
    let message = format!(
        "Helm stores the release with all the chart's files, and that takes about {} KiB. The limit is {} KiB.",
        bytes >> 10,
        MAX_RECORD_BYTES >> 10
    );
    let finding = Finding::with_advice(Code::ReleaseTooLarge, message);
    (bytes > MAX_RECORD_BYTES - UNCERTAIN_BYTES).then(|| {
        finding.with_severity(if is_certain { Severity::Error } else { Severity::Warning })
    })
}
