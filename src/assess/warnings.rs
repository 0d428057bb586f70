//! Warnings about a webhook that still works: slow answers, and certificates that expire soon.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{case::Case, fixes};
use crate::{
    model::{Code, Finding, Fix, Status, text},
    tls::CertInfo,
};

/// An answer counts as slow if it takes at least this fraction of the timeout.
const NEAR_TIMEOUT: f64 = 0.8;
/// A warning is given only if at least this fraction of the real calls is slow.
const MIN_SLOW_CALL_FRACTION: f64 = 0.1;
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

pub fn findings(case: &Case) -> Vec<Finding> {
    let slow = slow_probe(case).or_else(|| slow_real_calls(case));
    let verified =
        || case.replicas.iter().filter_map(|replica| Some((replica, replica.verified()?)));
    let is_verified = case.webhook.aggregates().is_none_or(|api| !api.skips_tls_verification);
    let leaves =
        verified().filter(|_| is_verified).map(|(replica, verified)| (replica, &verified.leaf));
    let leaf = first_to_expire(leaves, case.now).map(|(replica, leaf)| {
        let holder = replica
            .target
            .pod
            .as_ref()
            .map_or(replica.target.address.to_string(), |pod| format!("pod {pod}"));
        let advice = Code::CertExpiring.advice();
        let fix = match fixes::restart(replica) {
            Some(restart) => Fix::say(format!("{advice} If they do not:")).then_run(restart),
            None => Fix::say(advice),
        };
        let message = format!("The certificate of {holder} {}.", expires(leaf, case.now));
        Finding::new(Code::CertExpiring, message, fix)
    });
    let issuers = verified()
        .flat_map(|(replica, verified)| verified.issuers.iter().map(move |ca| (replica, ca)));
    let ca = first_to_expire(issuers, case.now).map(|(_, ca)| {
        let message = format!("The CA \"{}\" {}.", text::excerpt(&ca.subject, 120), expires(ca, case.now));
        let fix = "Add a new CA to the caBundle beside the old one, then issue the serving certificate from it.";
        Finding::new(Code::CertExpiring, message, fix)
    });
    [slow, leaf, ca].into_iter().flatten().collect()
}

fn slow_probe(case: &Case) -> Option<Finding> {
    let timeout = case.webhook.timeout();
    let working = case.replicas.iter().filter(|replica| replica.status() == Status::Healthy);
    let timed = working.map(|replica| (replica.timings.total(), replica.target));
    let (took, target) = timed
        .max_by_key(|(took, _)| *took)
        .filter(|(took, _)| *took >= timeout.mul_f64(NEAR_TIMEOUT))?;
    let message = format!(
        "{} answers in {}, and the timeout is {}.",
        target.address,
        text::duration(took),
        text::duration(timeout)
    );
    Some(Finding::with_advice(Code::LatencyNearTimeout, message))
}

fn slow_real_calls(case: &Case) -> Option<Finding> {
    let counted =
        Some(&case.evidence.counted).filter(|counted| !counted.may_belong_to_another_webhook)?;
    let counts = counted.since_start.as_ref().or(counted.recent.as_ref())?;
    let timeout = case.webhook.timeout().as_secs_f64();
    // The histogram also holds the calls that failed open. Each is taken to have used its whole timeout.
    let failed = if case.webhook.fails_closed() { 0.0 } else { counts.failed };
    let answered = counts.latency.calls() - failed;
    let each_bound = counts.latency.slow_calls().filter(|(slow, _)| *slow > failed);
    let (slow, seconds) = each_bound
        .map(|(slow, seconds)| {
            (slow - failed, (slow * seconds - failed * timeout) / (slow - failed))
        })
        .find(|(slow, seconds)| {
            *slow >= answered * MIN_SLOW_CALL_FRACTION && *seconds >= timeout * NEAR_TIMEOUT
        })?;
    let message = format!(
        "Of the API server's {answered} calls in the last {}, {slow} took {seconds:.1} s or more on \
         average, and the timeout is {timeout} s.",
        text::duration(Duration::from_secs(counts.over.as_secs().max(1)))
    );
    Some(Finding::with_advice(Code::LatencyNearTimeout, message))
}

/// Of the certificates that are near the end of their lifetime, the first to expire.
fn first_to_expire<'a, T>(
    certificates: impl Iterator<Item = (T, &'a CertInfo)>,
    now: Timestamp,
) -> Option<(T, &'a CertInfo)> {
    let expiring = certificates.filter(|(_, certificate)| {
        let left = certificate.not_after.duration_since(now);
        left < EXPIRY_NOTICE
            && left < certificate.not_after.duration_since(certificate.not_before) / 10
    });
    expiring.min_by_key(|(_, certificate)| certificate.not_after)
}

fn expires(certificate: &CertInfo, now: Timestamp) -> String {
    let left = Duration::try_from(certificate.not_after.duration_since(now)).unwrap_or_default();
    format!("expires in {}, at {}", text::duration(left), certificate.not_after)
}
