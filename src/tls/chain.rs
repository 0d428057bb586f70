//! Searches for a chain from the serving certificate to an anchor, which is a certificate in the
//! caBundle, and applies Go's rules to each link.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
};

use aws_lc_rs::digest;
use jiff::Timestamp;

use super::{
    certificate::{Certificate, RefusedAlgorithm},
    signature::SignatureError,
};
use crate::model::{Code, Problem, UnknownReason, text};

/// Go's limits on one verification. The first also bounds the depth of the search.
const MAX_SIGNATURE_CHECKS: usize = 100;
const MAX_NAME_COMPARISONS: usize = 250_000;

pub fn untrusted(reason: String) -> Problem {
    Problem::fault(Code::CertUntrusted, reason)
}

/// For a certificate that Go can verify and we cannot.
pub fn unsupported(reason: String) -> Problem {
    Problem::unknown(UnknownReason::Unsupported, reason)
}

/// Caches digests of the (certificate, issuer) pairs whose signature is valid, because every probe
/// of a backend sees the same pairs.
#[derive(Debug, Default)]
pub struct GoodSignatures(Mutex<HashSet<Vec<u8>>>);

impl GoodSignatures {
    const CAPACITY: usize = 4096;

    /// Returns whether `issuer` signed `child`.
    fn check(&self, child: &Certificate, issuer: &Certificate) -> Result<bool, Problem> {
        let pair = [child, issuer].map(|c| c.info.fingerprint.as_str()).concat();
        let pair = digest::digest(&digest::SHA256, pair.as_bytes());
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.contains(pair.as_ref()) {
            return Ok(true);
        }
        let signed = is_signed_by(child, issuer)?;
        if signed {
            if known.len() >= Self::CAPACITY {
                known.clear();
            }
            known.insert(pair.as_ref().into());
        }
        Ok(signed)
    }
}

fn is_signed_by(child: &Certificate, issuer: &Certificate) -> Result<bool, Problem> {
    let subject = &child.info.subject;
    let algorithm = child.algorithm.as_ref().map_err(|RefusedAlgorithm(name)| {
        untrusted(format!(
            "The certificate \"{subject}\" is signed with {name}, which the API server refuses."
        ))
    })?;
    let because = |e| {
        format!("The certificate \"{subject}\" is signed by \"{}\", but {e}.", issuer.info.subject)
    };
    match issuer.key.verify(*algorithm, &child.signed_part, &child.signature) {
        Ok(()) => Ok(true),
        Err(SignatureError::Mismatch) => Ok(false),
        Err(error @ SignatureError::WeakKey(_)) => Err(untrusted(because(error))),
        Err(error @ SignatureError::Unsupported(_)) => Err(unsupported(because(error))),
    }
}

pub struct Search<'a> {
    anchors: &'a [Certificate],
    intermediates: &'a [Certificate],
    signatures: &'a GoodSignatures,
    now: Timestamp,
    checks_left: usize,
    problem: Option<Problem>,
}

impl<'a> Search<'a> {
    pub fn new(
        anchors: &'a [Certificate],
        intermediates: &'a [Certificate],
        signatures: &'a GoodSignatures,
        now: Timestamp,
    ) -> Self {
        let checks_left = MAX_SIGNATURE_CHECKS;
        Self { anchors, intermediates, signatures, now, checks_left, problem: None }
    }

    /// A chain that starts with `leaf`. The error is `None` where no issuer was found at all.
    pub fn run(mut self, leaf: &'a Certificate) -> Result<Vec<&'a Certificate>, Option<Problem>> {
        if self.anchors.iter().any(|anchor| anchor.info.fingerprint == leaf.info.fingerprint) {
            return check_chain(&[leaf]).map(|()| vec![leaf]).map_err(Some);
        }
        self.extend(&[leaf]).ok_or(self.problem)
    }

    fn extend(&mut self, chain: &[&'a Certificate]) -> Option<Vec<&'a Certificate>> {
        let child = *chain.last()?;
        let anchors = self.anchors.iter().map(|anchor| (anchor, true));
        let mut candidates: Vec<_> = anchors
            .chain(self.intermediates.iter().map(|intermediate| (intermediate, false)))
            .filter(|(issuer, _)| issuer.raw_subject == child.raw_issuer)
            .filter(|(issuer, _)| !chain.iter().any(|link| is_same_party(link, issuer)))
            .collect();
        // If a CA and its renewal both match, we try the renewal first, so that the old one's
        // expiry raises no warning.
        candidates.sort_by_key(|(c, is_anchor)| std::cmp::Reverse((*is_anchor, c.info.not_after)));
        for (issuer, is_anchor) in candidates {
            self.checks_left = self.checks_left.checked_sub(1)?;
            match self.try_issuer(chain, child, issuer, is_anchor) {
                Ok(Some(complete)) => return Some(complete),
                Ok(None) => {}
                // A chain that we could not verify may be the one that the API server accepts, so
                // this problem replaces any other.
                Err(unknown @ Problem::Unknown(_)) => self.problem = Some(unknown),
                Err(fault) => self.problem = self.problem.take().or(Some(fault)),
            }
        }
        None
    }

    fn try_issuer(
        &mut self,
        chain: &[&'a Certificate],
        child: &Certificate,
        issuer: &'a Certificate,
        is_anchor: bool,
    ) -> Result<Option<Vec<&'a Certificate>>, Problem> {
        if !self.signatures.check(child, issuer)? {
            return Ok(None);
        }
        check_validity(issuer, if is_anchor { "CA" } else { "intermediate" }, self.now)?;
        check_authority(issuer, is_anchor, chain)?;
        let longer = [chain, &[issuer]].concat();
        if is_anchor {
            check_chain(&longer).map(|()| Some(longer))
        } else {
            Ok(self.extend(&longer))
        }
    }
}

/// Cross-signed copies count as one, which keeps the search out of loops.
fn is_same_party(a: &Certificate, b: &Certificate) -> bool {
    a.raw_subject == b.raw_subject && a.key == b.key && a.extensions.names == b.extensions.names
}

/// The checks that every certificate of a chain must pass. `role` is its name in a finding.
pub fn check_validity(
    certificate: &Certificate,
    role: &str,
    now: Timestamp,
) -> Result<(), Problem> {
    let info = &certificate.info;
    let (code, problem) = if let Some(oid) = &certificate.extensions.unhandled {
        (
            Code::CertUntrusted,
            format!("has a critical extension, {oid}, that the API server does not handle"),
        )
    } else if now < info.not_before {
        (Code::CertNotYetValid, format!("is valid only from {}", info.not_before))
    } else if now > info.not_after {
        (Code::CertExpired, format!("expired at {}", info.not_after))
    } else {
        return Ok(());
    };
    Err(Problem::fault(code, format!("The {role} certificate \"{}\" {problem}.", info.subject)))
}

/// Whether `issuer` is allowed to sign the certificates below it in the chain.
fn check_authority(
    issuer: &Certificate,
    is_anchor: bool,
    below: &[&Certificate],
) -> Result<(), Problem> {
    let extensions = &issuer.extensions;
    let intermediates = below.len().saturating_sub(1);
    let mut names = below.iter().flat_map(|certificate| &certificate.extensions.names);
    let problem = if !(extensions.is_ca || (is_anchor && issuer.predates_extensions)) {
        "is not a CA: it lacks basicConstraints CA:TRUE".to_owned()
    } else if extensions.key_usage_bars_signing {
        "lacks keyCertSign in its keyUsage".to_owned()
    } else if let Some(max) = extensions.max_intermediates.filter(|m| intermediates > *m as usize) {
        format!("has a pathlen of {max}, and the chain needs {intermediates}")
    } else if names.clone().count() * extensions.constraints.len() > MAX_NAME_COMPARISONS {
        "has too many name constraints".to_owned()
    } else if let Some(name) = names.find(|name| !extensions.constraints.allow(name)) {
        let name = text::excerpt(&name.to_string(), 253);
        format!("has name constraints that rule out {name}")
    } else {
        return Ok(());
    };
    Err(untrusted(format!("The issuer \"{}\" {problem}.", issuer.info.subject)))
}

/// The rules for a complete chain, leaf first.
fn check_chain(chain: &[&Certificate]) -> Result<(), Problem> {
    if let Some(link) = chain.iter().find(|link| link.extensions.usage_bars_servers) {
        return Err(untrusted(format!(
            "The certificate \"{}\" lacks serverAuth in its extendedKeyUsage.",
            link.info.subject
        )));
    }
    match chain.iter().rev().skip(1).find(|link| link.extensions.requires_policy) {
        Some(link) => Err(unsupported(format!(
            "The certificate \"{}\" requires explicit policies, which admitwatch does not evaluate.",
            link.info.subject
        ))),
        None => Ok(()),
    }
}
