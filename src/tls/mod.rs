//! Certificates judged by Go's rules, which differ from rustls's in both directions, and the key
//! pairs of our own listeners. docs/certificates.md lists the rules.

mod bundle;
mod certificate;
mod chain;
mod client;
mod constraints;
mod key_pair;
mod names;
mod reload;
mod signature;
mod trust;

pub use certificate::CertInfo;
pub use client::{probe_client_config, unsupported_key};
pub use key_pair::{KeyPair, parse_certificates};
pub use reload::{FileError, Reloading, read_pem};
pub use trust::{Rejection, Trust, Verified};
