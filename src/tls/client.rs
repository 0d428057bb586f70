//! The TLS client configurations for connecting to a webhook and to the API server.

use std::sync::Arc;

use jiff::Timestamp;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, SignatureScheme,
    client::{
        Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, ServerName, UnixTime},
    sign::{CertifiedKey, SingleCertAndKey},
};
use x509_parser::{certificate::X509CertificateParser, nom::Parser};

use super::{
    ciphers,
    reload::Reloading,
    signature::{Algorithm, Hash, KeyKind, PublicKey, SignatureError},
    trust::{RefusedCertificate, Trust},
};
use crate::model::{Code, text};

/// In the order in which Go offers them.
const SCHEMES: [(SignatureScheme, Algorithm); 10] = [
    (SignatureScheme::RSA_PSS_SHA256, Algorithm::RsaPss(Hash::Sha256)),
    (SignatureScheme::ECDSA_NISTP256_SHA256, Algorithm::Ecdsa(Hash::Sha256)),
    (SignatureScheme::ED25519, Algorithm::Ed25519),
    (SignatureScheme::RSA_PSS_SHA384, Algorithm::RsaPss(Hash::Sha384)),
    (SignatureScheme::RSA_PSS_SHA512, Algorithm::RsaPss(Hash::Sha512)),
    (SignatureScheme::RSA_PKCS1_SHA256, Algorithm::RsaPkcs1(Hash::Sha256)),
    (SignatureScheme::RSA_PKCS1_SHA384, Algorithm::RsaPkcs1(Hash::Sha384)),
    (SignatureScheme::RSA_PKCS1_SHA512, Algorithm::RsaPkcs1(Hash::Sha512)),
    (SignatureScheme::ECDSA_NISTP384_SHA384, Algorithm::Ecdsa(Hash::Sha384)),
    (SignatureScheme::ECDSA_NISTP521_SHA512, Algorithm::Ecdsa(Hash::Sha512)),
];

/// A client whose handshake checks only that the server holds its certificate's private key.
///
/// The caller must pass `peer_certificates()` to `Trust::verify` before it sends anything. That way
/// one handshake can be checked against several caBundles, and a refused certificate can be
/// described.
pub fn probe_client_config(
    identity: Option<Arc<CertifiedKey>>,
) -> Result<Arc<ClientConfig>, Error> {
    let mut config = client_config(Verifier { trust: None, name: None }, identity)?;
    // A resumed session shows no certificate.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

/// A client that verifies the API server's certificate as kubectl does. Without `trust`, it accepts any
/// certificate. `name` replaces the host as the name that the certificate must have.
pub fn api_client_config(
    trust: Option<Reloading<Trust>>,
    name: Option<String>,
    identity: Option<Arc<CertifiedKey>>,
) -> Result<ClientConfig, Error> {
    client_config(Verifier { trust, name }, identity)
}

fn client_config(
    verifier: Verifier,
    identity: Option<Arc<CertifiedKey>>,
) -> Result<ClientConfig, Error> {
    use aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
    let kx_groups = vec![X25519MLKEM768, X25519, SECP256R1, SECP384R1];
    let provider = CryptoProvider { kx_groups, ..ciphers::provider() };
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(config)
}

/// Whether a handshake failed only because we cannot verify a key that Go could.
pub fn unsupported_key(error: &Error) -> bool {
    matches!(error, Error::Other(OtherError(inner))
        if matches!(inner.downcast_ref(), Some(SignatureError::Unsupported(_))))
}

/// Verifies the handshake's signature, and the chain if there is a `trust`. rustls's own helpers parse
/// the certificate with webpki, which refuses some certificates that Go accepts.
#[derive(Debug)]
struct Verifier {
    trust: Option<Reloading<Trust>>,
    name: Option<String>,
}

/// Why an API server's certificate is refused.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NotTheApiServer(String);

impl NotTheApiServer {
    /// The details of these two problems speak of a webhook and its caBundle, so they are reworded.
    fn new(RefusedCertificate { problem, leaf }: RefusedCertificate, name: &str) -> Self {
        Self(match leaf {
            Some(leaf) if problem.is(Code::CertNameMismatch) => format!(
                "its certificate is not for {name}, but for [{}]",
                text::list(&leaf.names, 6)
            ),
            Some(leaf) if problem.is(Code::CertUntrusted) => format!(
                "its certificate, issued by \"{}\", has no valid chain to a trusted \
                 certificate-authority",
                leaf.issuer
            ),
            _ => format!("its certificate is refused. {}", problem.detail().trim_end_matches('.')),
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(trust) = &self.trust {
            let chain = [std::slice::from_ref(leaf), intermediates].concat();
            let name = self.name.clone().unwrap_or_else(|| host.to_str().into_owned());
            let verified = trust.current().verify(&chain, &name, Timestamp::now());
            verified
                .map_err(|refused| OtherError(Arc::new(NotTheApiServer::new(refused, &name))))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify(&public_key(leaf)?, algorithm(signed)?, message, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        use {Algorithm::*, Hash::*, KeyKind::*};
        let (key, algorithm) = (public_key(leaf)?, algorithm(signed)?);
        // TLS 1.3 has no PKCS #1, and ties each curve to one hash.
        match (algorithm, key.kind) {
            (RsaPss(_) | Algorithm::Ed25519, _)
            | (Ecdsa(Sha256), P256)
            | (Ecdsa(Sha384), P384)
            | (Ecdsa(Sha512), P521) => verify(&key, algorithm, message, signed),
            _ => Err(CertificateError::BadSignature.into()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        SCHEMES.map(|(scheme, _)| scheme).into()
    }
}

fn public_key(leaf: &[u8]) -> Result<PublicKey, CertificateError> {
    let mut parser = X509CertificateParser::new().with_deep_parse_extensions(false);
    let (_, parsed) = parser.parse(leaf).map_err(|_| CertificateError::BadEncoding)?;
    PublicKey::parse(parsed.public_key()).map_err(|_| CertificateError::BadEncoding)
}

fn algorithm(signed: &DigitallySignedStruct) -> Result<Algorithm, CertificateError> {
    let offered = SCHEMES.into_iter().find(|(scheme, _)| *scheme == signed.scheme);
    offered.map(|(_, algorithm)| algorithm).ok_or(CertificateError::BadSignature)
}

fn verify(
    key: &PublicKey,
    algorithm: Algorithm,
    message: &[u8],
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    match key.verify(algorithm, message, signed.signature()) {
        Ok(()) => Ok(HandshakeSignatureValid::assertion()),
        Err(SignatureError::Mismatch) => Err(CertificateError::BadSignature.into()),
        Err(other) => Err(OtherError(Arc::new(other)).into()),
    }
}
