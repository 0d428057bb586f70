//! Certificates, made afresh for each test.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::{
    ConfigBuilder, RootCertStore, ServerConfig, WantsVerifier,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
    sign::{CertifiedKey, SingleCertAndKey},
};
use time::OffsetDateTime;

/// A certificate with its key. For an unusual one, edit the result of `leaf_params` or `ca_params`
/// and pass it to `sign`.
#[derive(Clone)]
pub struct Cert {
    /// What a server presents: the certificate, then the intermediates that signed it.
    pub pem: String,
    pub key_pem: String,
    params: CertificateParams,
    is_root: bool,
}

/// That many days from now.
pub fn days(count: i64) -> OffsetDateTime {
    OffsetDateTime::now_utc() + time::Duration::days(count)
}

/// A server's or client's certificate for these DNS names or IP addresses, valid for a year.
pub fn leaf_params(names: &[&str]) -> CertificateParams {
    let mut params = params(names, names.first().unwrap_or(&"nameless"));
    params.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    params
}

pub fn ca_params(name: &str) -> CertificateParams {
    let mut params = params(&[], name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

fn params(names: &[&str], common_name: &str) -> CertificateParams {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (days(-1), days(365));
    params
}

impl Cert {
    pub fn ca(name: &str) -> Self {
        Self::self_signed(ca_params(name))
    }

    pub fn self_signed(params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        let pem = params.self_signed(&key).unwrap().pem();
        Self { pem, key_pem: key.serialize_pem(), params, is_root: true }
    }

    pub fn issue(&self, names: &[&str]) -> Self {
        self.sign(leaf_params(names))
    }

    pub fn sign(&self, params: CertificateParams) -> Self {
        self.sign_key(params, &KeyPair::generate().unwrap())
    }

    pub fn sign_key(&self, params: CertificateParams, key: &KeyPair) -> Self {
        let issuer = Issuer::from_params(&self.params, KeyPair::from_pem(&self.key_pem).unwrap());
        let intermediates = if self.is_root { "" } else { &self.pem };
        let pem = params.signed_by(key, &issuer).unwrap().pem() + intermediates;
        Self { pem, key_pem: key.serialize_pem(), params, is_root: false }
    }

    /// Writes NAME.crt and NAME.key into the isolated test's folder, and gives their paths.
    pub fn files(&self, name: &str) -> (String, String) {
        (
            super::file(&format!("{name}.crt"), &self.pem),
            super::file(&format!("{name}.key"), &self.key_pem),
        )
    }

    pub fn chain(&self) -> Vec<CertificateDer<'static>> {
        CertificateDer::pem_slice_iter(self.pem.as_bytes()).map(Result::unwrap).collect()
    }

    pub fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.chain());
        Arc::new(roots)
    }

    /// Presents the chain without checking it, so that tests can serve invalid certificates.
    pub fn resolver(&self) -> Arc<SingleCertAndKey> {
        let key = PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes()).unwrap();
        let key = aws_lc_rs::sign::any_supported_type(&key).unwrap();
        Arc::new(CertifiedKey::new(self.chain(), key).into())
    }

    pub fn server_config(&self) -> ServerConfig {
        server_builder().with_no_client_auth().with_cert_resolver(self.resolver())
    }

    /// A server that demands a client certificate from `client_ca`.
    pub fn mutual_server_config(&self, client_ca: &Self) -> ServerConfig {
        let verifier = WebPkiClientVerifier::builder_with_provider(client_ca.roots(), provider())
            .build()
            .unwrap();
        server_builder().with_client_cert_verifier(verifier).with_cert_resolver(self.resolver())
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn server_builder() -> ConfigBuilder<ServerConfig, WantsVerifier> {
    ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap()
}
