//! Verifies certificates as the API server does, and loads the key pairs of our own listeners.
//!
//! In: a caBundle, the chain that a server presented, the expected host name and the current time.
//! Out: `Verified`, or a `RefusedCertificate` that says why.
//!
//! The API server uses Go's verifier, which accepts some certificates that rustls refuses and refuses
//! some that rustls accepts. To predict the API server's result we implement Go's rules, which
//! docs/reference/certificates.md lists. kubectl uses the same verifier, so we also apply them to the
//! API server's own certificate.
//!
//! ```text
//! caBundle ──▶ bundle ──▶ Trust ──┐
//!                                 ├──▶ Trust::verify ──▶ Verified or RefusedCertificate
//! client ──▶ served chain ────────┘    (certificate, names, chain, constraints, signature)
//!
//! PEM files ──▶ reload ──▶ KeyPair ──▶ our listeners and client certificates
//! ```

mod bundle;
mod certificate;
mod chain;
mod ciphers;
mod client;
mod constraints;
mod key_pair;
mod names;
mod reload;
mod signature;
mod trust;

pub use bundle::BundleError;
pub use certificate::CertInfo;
pub use client::{api_client_config, probe_client_config, unsupported_key};
pub use key_pair::{KeyPair, expiry, parse_certificates, parse_key_pair};
pub use reload::{FileError, Reloading, read_pem};
pub use trust::{RefusedCertificate, Trust, Verified};
