//! What probes show of trouble to come.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Case, Replica, fixes};
use crate::{
    model::{Code, Finding, Status, text},
    tls::CertInfo,
};

pub(super) const NEAR_TIMEOUT: f64 = 0.8;
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

pub(super) fn findings(case: &Case, replicas: &[Replica]) -> Vec<Finding> {
    let slow =
        slow_probe(case, replicas).or_else(|| case.real_calls.as_ref()?.slow(&case.plan.webhook));
    let verified =
        || replicas.iter().filter_map(|r| Some((r, r.outcome?.observed.verified.as_ref()?)));
    let leaves = verified().map(|(replica, verified)| (replica, &verified.leaf));
    let leaf = soonest(leaves, case.now).map(|(replica, leaf)| {
        let holder = replica
            .target
            .pod
            .as_ref()
            .map_or(replica.target.address.to_string(), |pod| format!("pod {pod}"));
        let restart =
            fixes::restart(replica).map(|command| format!(" If they do not:\n  {command}"));
        let message = format!("The certificate of {holder} {}.", expires(leaf, case.now));
        Finding::new(
            Code::CertExpiring,
            message,
            format!("{}{}", Code::CertExpiring.advice(), restart.unwrap_or_default()),
        )
    });
    let issuers = verified()
        .flat_map(|(replica, verified)| verified.issuers.iter().map(move |ca| (replica, ca)));
    let ca = soonest(issuers, case.now).map(|(_, ca)| {
        let message = format!("The CA \"{}\" {}.", text::excerpt(&ca.subject, 120), expires(ca, case.now));
        let fix = "Add a new CA to the caBundle beside the old one, then issue the serving certificate from it.";
        Finding::new(Code::CertExpiring, message, fix)
    });
    [slow, leaf, ca].into_iter().flatten().collect()
}

fn slow_probe(case: &Case, replicas: &[Replica]) -> Option<Finding> {
    let timeout = case.plan.webhook.timeout();
    let working = replicas.iter().filter(|replica| replica.status == Status::Healthy);
    let timed = working
        .filter_map(|replica| Some((replica.outcome?.observed.phases.total(), replica.target)));
    let (took, target) = timed
        .max_by_key(|(took, _)| *took)
        .filter(|(took, _)| *took >= timeout.mul_f64(NEAR_TIMEOUT))?;
    let message = format!(
        "{} answers in {}, and the timeout is {}.",
        target.address,
        text::duration(took),
        text::duration(timeout)
    );
    Some(Finding::generic(Code::LatencyNearTimeout, message))
}

fn soonest<'a, T>(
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
