//! Whether the API server would accept a served chain, checked in Go's order.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use rustls::pki_types::CertificateDer;

use super::{
    bundle::{self, BundleError},
    certificate::{CertInfo, Certificate},
    chain::{self, GoodSignatures, Search, unsupported, untrusted},
    signature::{KeyKind, MAX_RSA_BITS},
};
use crate::model::{Code, Problem, text};

static SYSTEM: LazyLock<Trust> = LazyLock::new(|| {
    let roots = rustls_native_certs::load_native_certs().certs;
    Trust::new(roots.iter().filter_map(|der| Certificate::parse(der).ok()).collect(), true)
});

/// The trusted certificates of one caBundle. Clones share them and the cache of valid signatures.
#[derive(Clone, Debug)]
pub struct Trust {
    anchors: Arc<[Certificate]>,
    is_system: bool,
    accepts_any: bool,
    signatures: Arc<GoodSignatures>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verified {
    pub leaf: CertInfo,
    /// The issuers from the leaf up to the anchor. Empty if the leaf itself is in the bundle.
    pub issuers: Vec<CertInfo>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RefusedCertificate {
    pub problem: Problem,
    pub leaf: Option<Box<CertInfo>>,
}

impl Trust {
    /// An empty bundle stands for the system's roots.
    pub fn from_bundle(pem: &[u8]) -> Result<Self, BundleError> {
        if pem.is_empty() {
            return Ok(SYSTEM.clone());
        }
        Ok(Self::new(bundle::read(pem)?, false))
    }

    fn new(anchors: Vec<Certificate>, is_system: bool) -> Self {
        Self { anchors: anchors.into(), is_system, accepts_any: false, signatures: Arc::default() }
    }

    /// For `insecureSkipTLSVerify`, under which any certificate will do that can be parsed.
    pub fn without_verification() -> Self {
        Self { accepts_any: true, ..Self::new(Vec::new(), false) }
    }

    /// The bundle's certificates; none for the system's roots.
    pub fn anchors(&self) -> Vec<CertInfo> {
        self.anchors.iter().filter(|_| !self.is_system).map(|a| a.info.clone()).collect()
    }

    pub fn verify(
        &self,
        chain: &[CertificateDer<'_>],
        host: &str,
        now: Timestamp,
    ) -> Result<Verified, RefusedCertificate> {
        let reject = |problem, leaf: Option<&Certificate>| RefusedCertificate {
            problem,
            leaf: leaf.map(|leaf| Box::new(leaf.info.clone())),
        };
        let served = parse_served(chain).map_err(|problem| reject(problem, None))?;
        let Some((leaf, intermediates)) = served.split_first() else {
            return Err(reject(untrusted("The server sent no certificate.".into()), None));
        };
        if self.accepts_any {
            return Ok(Verified { leaf: leaf.info.clone(), issuers: Vec::new() });
        }
        let path = chain::check_validity(leaf, "serving", now)
            .and_then(|()| check_host(leaf, host))
            .and_then(|()| {
                Search::new(&self.anchors, intermediates, &self.signatures, now).run(leaf).map_err(
                    |f| f.unwrap_or_else(|| self.unknown_issuer(leaf, intermediates, host)),
                )
            })
            .map_err(|problem| reject(problem, Some(leaf)))?;
        let issuers = path.iter().skip(1).map(|issuer| issuer.info.clone()).collect();
        Ok(Verified { leaf: leaf.info.clone(), issuers })
    }

    fn unknown_issuer(&self, leaf: &Certificate, served: &[Certificate], host: &str) -> Problem {
        let top = served.iter().fold(leaf, |child, next| {
            if next.raw_subject == child.raw_issuer { next } else { child }
        });
        let issued = format!("The served certificate chains to \"{}\"", top.info.issuer);
        // No public CA issues certificates for a Service's name, so a `.svc` host is untrusted even
        // if we have no system roots to try.
        if self.anchors.is_empty() && !host.ends_with(".svc") {
            return unsupported(format!(
                "{issued}. The caBundle is empty, and admitwatch has no system roots to try."
            ));
        }
        let of_same_name = self.anchors.iter().find(|anchor| anchor.raw_subject == top.raw_issuer);
        untrusted(match of_same_name {
            _ if self.is_system => {
                format!("{issued}, which is not a public CA, and the caBundle is empty.")
            }
            Some(anchor) => format!(
                "{issued}, but the caBundle's CA of that name, valid from {}, has another key.",
                anchor.info.not_before
            ),
            None => {
                let subjects = self.anchors.iter().map(|a| format!("\"{}\"", a.info.subject));
                format!("{issued}, but the caBundle holds only {}.", text::list(subjects, 3))
            }
        })
    }
}

/// Go fails the handshake if it cannot parse any one of the served certificates, even one that the
/// chain does not need.
fn parse_served(chain: &[CertificateDer<'_>]) -> Result<Vec<Certificate>, Problem> {
    let parse = |der: &[u8]| {
        let certificate = Certificate::parse(der)?;
        match certificate.key.kind {
            KeyKind::Rsa { bits } if bits > MAX_RSA_BITS => Err("its RSA key is too large"),
            _ => Ok(certificate),
        }
    };
    let fault = |position: usize, why| {
        Problem::fault(
            Code::TlsHandshakeFailed,
            format!(
                "The API server cannot parse certificate {position} of the served chain: {why}."
            ),
        )
    };
    chain.iter().zip(1..).map(|(der, n)| parse(der).map_err(|why| fault(n, why))).collect()
}

fn check_host(leaf: &Certificate, host: &str) -> Result<(), Problem> {
    if leaf.extensions.names.iter().any(|name| name.covers(host)) {
        return Ok(());
    }
    let has = match leaf.info.names.as_slice() {
        [] => format!(
            "has no subject alternative names, and its subject \"{}\" does not count",
            leaf.info.subject
        ),
        names if names.iter().any(|name| name == host) => {
            "lists it as the wrong kind of name: DNS for an IP address, or the reverse".to_owned()
        }
        names => format!("is valid only for {}", text::list(names, 6)),
    };
    let reason = format!("The API server asks for {host}, but the certificate {has}.");
    Err(Problem::fault(Code::CertNameMismatch, reason))
}

// Chains are compared with a real API server in tests/it/certificates.
#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
    };

    use super::*;

    const HOST: &str = "hook.shop.svc";

    fn ca(name: &str, last_year: i32) -> CertifiedIssuer<'static, KeyPair> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_after = date_time_ymd(last_year, 1, 1);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    fn leaf(ca: &CertifiedIssuer<'_, KeyPair>) -> Vec<u8> {
        let mut params = CertificateParams::new([HOST.into()]).unwrap();
        params.not_after = date_time_ymd(2040, 1, 1);
        params.signed_by(&KeyPair::generate().unwrap(), ca).unwrap().der().to_vec()
    }

    fn verify(
        trust: &Trust,
        leaf: &[u8],
        host: &str,
        year: i32,
    ) -> Result<Verified, RefusedCertificate> {
        trust.verify(&[leaf.into()], host, format!("{year}-06-01T00:00:00Z").parse().unwrap())
    }

    #[test]
    fn a_remembered_signature_excuses_nothing_else() {
        let ca = ca("ca", 2030);
        let (trust, leaf) = (Trust::from_bundle(ca.pem().as_bytes()).unwrap(), leaf(&ca));
        assert_eq!(verify(&trust, &leaf, HOST, 2029).unwrap().issuers, trust.anchors());

        let reason =
            |host, year| verify(&trust, &leaf, host, year).unwrap_err().problem.detail().to_owned();
        assert_eq!(
            reason(HOST, 2030),
            "The CA certificate \"CN=ca\" expired at 2030-01-01T00:00:00Z."
        );
        assert!(reason(HOST, 2040).starts_with("The serving certificate"));
        assert!(reason("other.svc", 2029).ends_with("is valid only for hook.shop.svc."));
        for (position, flip) in (0..leaf.len()).flat_map(|p| [(p, 0x01), (p, 0x80)]) {
            let mut damaged = leaf.clone();
            damaged[position] ^= flip;
            assert!(verify(&trust, &damaged, HOST, 2029).is_err(), "byte {position} ^ {flip}");
        }
    }

    #[test]
    fn an_unknown_issuer_is_told_from_a_regenerated_one() {
        let leaf = leaf(&ca("ca", 2030));
        let bundled = |name| Trust::from_bundle(ca(name, 2030).pem().as_bytes()).unwrap();
        for (trust, words) in [
            (bundled("ca"), "has another key"),
            (bundled("other"), "\"CN=ca\", but the caBundle holds only \"CN=other\""),
            (Trust::new(Vec::new(), true), "the caBundle is empty"),
        ] {
            let rejection = verify(&trust, &leaf, HOST, 2029).unwrap_err();
            assert!(
                rejection.problem.is(Code::CertUntrusted)
                    && rejection.problem.detail().contains(words),
                "{rejection:?}"
            );
        }
    }
}
