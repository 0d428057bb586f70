//! A certificate chain with its private key: from files, reloading, or self-signed.

use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{
        ClientHello, NoClientAuth, NoServerSessionStorage, ResolvesServerCert,
        danger::ClientCertVerifier,
    },
    sign::CertifiedKey,
};
use x509_parser::parse_x509_certificate;

use super::{
    ciphers,
    reload::{FileError, Reloading, read_pem},
};

#[derive(Clone, Debug)]
pub struct KeyPair(Reloading<CertifiedKey>);

impl KeyPair {
    /// Reads the files once. The certificate and the key may be in the same file.
    pub fn load(cert: &Path, key: &Path) -> Result<Arc<CertifiedKey>, FileError> {
        parse_key_pair((cert, &read_pem(cert)?), (key, &read_pem(key)?)).map(Arc::new)
    }

    /// Reloads the files when they change. If they are half-written or do not match, the previous
    /// pair stays in use.
    pub fn watch(cert: &Path, key: &Path) -> Result<Self, FileError> {
        let (cert_path, key_path) = (cert.to_owned(), key.to_owned());
        Reloading::watch([cert, key], move |[cert, key]| {
            parse_key_pair((&cert_path, cert), (&key_path, key))
        })
        .map(Self)
    }

    pub fn fixed(pair: Arc<CertifiedKey>) -> Self {
        Self(Reloading::fixed(pair))
    }

    /// A fresh pair for the given DNS names and IP addresses, which never touches the disk.
    pub fn self_signed(names: &[&str]) -> Result<Self, rustls::Error> {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let made = rcgen::generate_simple_self_signed(names)
            .map_err(|error| rustls::Error::General(error.to_string()))?;
        let key = aws_lc_rs::sign::any_supported_type(&made.signing_key.into())?;
        Ok(Self::fixed(Arc::new(CertifiedKey::new(vec![made.cert.into()], key))))
    }

    pub fn current(&self) -> Arc<CertifiedKey> {
        self.0.current()
    }

    /// When the current leaf certificate expires.
    pub fn not_after(&self) -> Option<Timestamp> {
        expiry(self.current().cert.first()?)
    }

    /// Serves the current pair to any client.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>, rustls::Error> {
        self.server_config_for(Arc::new(NoClientAuth))
    }

    /// Serves the current pair to the clients that `clients` accepts.
    pub fn server_config_for(
        &self,
        clients: Arc<dyn ClientCertVerifier>,
    ) -> Result<Arc<ServerConfig>, rustls::Error> {
        let mut config = ServerConfig::builder_with_provider(ciphers::provider().into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        // A resumed session would outlive a replaced certificate or client CA.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        config.ignore_client_order = true;
        Ok(Arc::new(config))
    }
}

impl ResolvesServerCert for KeyPair {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}

/// When a certificate expires.
pub fn expiry(certificate: &[u8]) -> Option<Timestamp> {
    let (_, parsed) = parse_x509_certificate(certificate).ok()?;
    Timestamp::from_second(parsed.validity().not_after.timestamp()).ok()
}

/// Parses every certificate in a file. A file without any is an error.
pub fn parse_certificates(
    path: &Path,
    pem: &str,
) -> Result<Vec<CertificateDer<'static>>, FileError> {
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Err(_) => Err(FileError::new(path, "a PEM block is damaged or cut short")),
        Ok(none) if none.is_empty() => Err(FileError::new(path, "holds no PEM certificate")),
        Ok(certificates) => Ok(certificates),
    }
}

/// Each PEM text comes with the path that an error names for it.
pub fn parse_key_pair(
    (cert_path, cert_pem): (&Path, &str),
    (key_path, key_pem): (&Path, &str),
) -> Result<CertifiedKey, FileError> {
    let chain = parse_certificates(cert_path, cert_pem)?;
    let (_, leaf) = (chain.first().and_then(|leaf| parse_x509_certificate(leaf).ok()))
        .ok_or_else(|| FileError::new(cert_path, "the certificate is not valid X.509"))?;

    let bad_key = |reason: &str| FileError::new(key_path, reason);
    let key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes())
        .map_err(|_| bad_key("holds no complete, unencrypted PEM private key"))?;
    let key = aws_lc_rs::sign::any_supported_type(&key).map_err(|_| {
        bad_key("the key is not RSA of 2048 bits or more, ECDSA P-256, P-384 or P-521, or Ed25519")
    })?;
    // We compare the key with the certificate ourselves. rustls would use webpki for that, which
    // refuses some certificates that Go serves.
    if key.public_key().is_some_and(|public| public.as_ref() != leaf.public_key().raw) {
        let cert_path = cert_path.display();
        return Err(bad_key(&format!("is not the key of the first certificate in {cert_path}")));
    }
    Ok(CertifiedKey::new(chain, key))
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        os::unix::fs::symlink,
        time::{Duration, Instant},
    };

    use super::*;

    fn pem_pair() -> (String, String) {
        let made = rcgen::generate_simple_self_signed(["hook.svc".to_owned()]).unwrap();
        (made.cert.pem(), made.signing_key.serialize_pem())
    }

    fn load(cert: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<usize, String> {
        let folder = tempfile::tempdir().unwrap();
        let (cert_path, key_path) = (folder.path().join("tls.crt"), folder.path().join("tls.key"));
        fs::write(&cert_path, cert).unwrap();
        fs::write(&key_path, key).unwrap();
        KeyPair::load(&cert_path, &key_path).map(|pair| pair.cert.len()).map_err(|e| e.to_string())
    }

    #[test]
    fn files_load_as_users_save_them() {
        let (cert, key) = pem_pair();
        let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(load(windows(&cert), windows(&key)), Ok(1));
        assert_eq!(load(cert.trim_end(), key.trim_end()), Ok(1));
        let combined = format!("subject=hook\n{key}{cert}{}", pem_pair().0);
        assert_eq!(load(&combined, &combined), Ok(2));
    }

    #[test]
    fn a_bad_pair_names_the_file_and_the_cause() {
        let ((cert, key), (other_cert, other_key)) = (pem_pair(), pem_pair());
        for (cert, key, expected) in [
            ("", key.as_str(), "tls.crt: holds no PEM certificate"),
            (&format!("{cert}{}", &other_cert[..200]), &key, "tls.crt: a PEM block is damaged"),
            (&cert, &key[..100], "tls.key: holds no complete"),
            (&cert, &other_key, "tls.key: is not the key of"),
        ] {
            let error = load(cert, key).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn follows_the_kubelets_link_swap_past_a_mismatched_pair() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let mount = |version: &str, cert: &str, key: &str| {
            fs::create_dir(path(version)).unwrap();
            fs::write(path(version).join("tls.crt"), cert).unwrap();
            fs::write(path(version).join("tls.key"), key).unwrap();
            symlink(version, path("..next")).unwrap();
            fs::rename(path("..next"), path("..data")).unwrap();
        };
        let (old, new) = (pem_pair(), pem_pair());
        mount("one", &old.0, &old.1);
        let pair = KeyPair::watch(&path("..data/tls.crt"), &path("..data/tls.key")).unwrap();
        let serves = |pem: &str| {
            pair.current().cert == [CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()]
        };

        mount("two", &new.0, &old.1);
        std::thread::sleep(Duration::from_millis(2500));
        assert!(serves(&old.0));

        mount("three", &new.0, &new.1);
        let deadline = Instant::now() + Duration::from_secs(30);
        while !serves(&new.0) {
            assert!(Instant::now() < deadline, "the new pair was never loaded");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
