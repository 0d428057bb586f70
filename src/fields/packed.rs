//! An object that is kept compressed until it is needed.

use std::io::Write;

use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use serde_json::Value;

/// Compressed JSON. A parsed object takes about fifteen times the memory of its text.
#[derive(Clone, Debug)]
pub struct Packed {
    bytes: Box<[u8]>,
    json_bytes: usize,
}

impl Packed {
    pub fn new(value: &Value) -> Self {
        let json = value.to_string();
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        // Writing to memory cannot fail.
        let bytes =
            encoder.write_all(json.as_bytes()).and_then(|()| encoder.finish()).unwrap_or_default();
        Self { bytes: bytes.as_slice().into(), json_bytes: json.len() }
    }

    pub fn unpack(&self) -> Value {
        serde_json::from_reader(std::io::BufReader::new(DeflateDecoder::new(&*self.bytes)))
            .unwrap_or_default()
    }

    pub fn json_bytes(&self) -> usize {
        self.json_bytes
    }
}
