//! Verifies callers' client certificates. The proxy terminates TLS, so a webhook that requires a
//! client certificate can no longer check the API server's itself.

use std::{path::Path, sync::Arc};

use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, UnixTime},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};
use x509_parser::parse_x509_certificate;

use crate::tls::{self, FileError, Reloading};

#[derive(Debug)]
pub struct CallerVerifier {
    bundle: Reloading<Bundle>,
    /// The accepted common names. If the list is empty, any name is accepted.
    names: Vec<String>,
}

struct Bundle {
    certificates: Vec<CertificateDer<'static>>,
    verifier: Arc<dyn ClientCertVerifier>,
}

impl CallerVerifier {
    pub fn watch(ca_file: &Path, names: Vec<String>) -> Result<Self, FileError> {
        let path = ca_file.to_owned();
        let bundle = Reloading::watch([ca_file], move |[pem]| Bundle::parse(&path, pem))?;
        Ok(Self { bundle, names })
    }
}

impl Bundle {
    fn parse(path: &Path, pem: &str) -> Result<Self, FileError> {
        let certificates = tls::parse_certificates(path, pem)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        let provider = aws_lc_rs::default_provider().into();
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider)
            .build()
            .map_err(|_| FileError::new(path, "holds no valid X.509 certificate"))?;
        Ok(Self { certificates, verifier })
    }
}

impl ClientCertVerifier for CallerVerifier {
    /// We name no CAs, so that Go's client sends its certificate whichever CA issued it.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let (_, parsed) =
            parse_x509_certificate(leaf).map_err(|_| CertificateError::BadEncoding)?;
        let name = parsed.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
        if !self.names.is_empty() && !self.names.iter().any(|wanted| name == Some(wanted)) {
            return Err(CertificateError::ApplicationVerificationFailure.into());
        }
        let bundle = self.bundle.current();
        // Go accepts a client certificate that is itself in the bundle. webpki refuses it if it is
        // a CA certificate, so we check for this case first.
        if bundle.certificates.contains(leaf) && parsed.validity().is_valid() {
            return Ok(ClientCertVerified::assertion());
        }
        bundle.verifier.verify_client_cert(leaf, intermediates, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.bundle.current().verifier.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.bundle.current().verifier.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.bundle.current().verifier.supported_verify_schemes()
    }
}
