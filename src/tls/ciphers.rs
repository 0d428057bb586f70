//! The ciphers of every TLS connection, as a client and as a server.

use rustls::crypto::{
    CryptoProvider,
    aws_lc_rs::{cipher_suite::TLS13_AES_128_GCM_SHA256, default_provider},
};

/// It prefers AES-128 as Go does, which also takes less CPU than rustls's own first choice.
pub fn provider() -> CryptoProvider {
    let mut provider = default_provider();
    provider.cipher_suites.sort_by_key(|suite| *suite != TLS13_AES_128_GCM_SHA256);
    provider
}
