//! Which links of a call were seen to work, and which were seen to be broken.

use super::{
    api_server_calls::Proof,
    conclusion::Verdict,
    evidence::Evidence,
    probe::{PathResult, ProbeVerdict},
};
use crate::{
    model::{Link, LinkState},
    probe::{Observation, Routes},
};

/// A link is marked as working only if it was seen to work for every replica. Reaching a later link
/// does not prove an earlier one. For example, `pods/proxy` delivers an answer without checking the
/// certificate.
pub fn states(evidence: &Evidence<'_>, verdict: &Verdict) -> Vec<(Link, LinkState)> {
    let (plan, replicas) = (evidence.plan, &verdict.replicas);
    let wiring_error = plan.wiring_finding.as_ref();
    let wiring_error = wiring_error.filter(|f| f.is_error() || verdict.confirms_wiring_warning);
    let failures: Vec<_> = (replicas.iter().flatten().filter(|_| verdict.working.is_none()))
        .filter_map(|replica| replica.failure()?.code.link())
        .collect();
    // The wiring or a probe names the link more exactly than an error of the API server does.
    let broken_by_real_calls = (verdict.failing.as_ref())
        .filter(|failing| {
            failing.status.is_broken() && wiring_error.is_none() && failures.is_empty()
        })
        .and_then(|failing| failing.fault.code.link());
    let call_works = verdict.working.as_ref().is_some_and(|working| working.proof > Proof::Weak);
    let broken: Vec<Link> = (wiring_error
        .map(|finding| finding.code.link().unwrap_or(Link::Configuration)))
    .into_iter()
    .chain(failures)
    .chain(broken_by_real_calls)
    .collect();

    let for_every_replica = |holds: fn(&Observation, &ProbeVerdict) -> bool| {
        let mut each = evidence.replicas.iter().zip(replicas);
        !replicas.is_empty()
            && each.all(|(replica, verdict)| {
                replica.latest().zip(verdict.as_ref()).is_some_and(|(o, v)| holds(o, v))
            })
    };
    let works = |link| match link {
        Link::Configuration | Link::Service | Link::Port | Link::Endpoints => {
            plan.links_passed.contains(&link)
        }
        Link::Network => call_works || for_every_replica(has_connected),
        Link::Tls => for_every_replica(|probe, _| probe.details.verified.is_some()),
        Link::Answer => call_works || for_every_replica(|_, verdict| verdict.is_answered()),
    };
    let state = |link| match link {
        _ if broken.contains(&link) => LinkState::Broken,
        _ if works(link) => LinkState::Works,
        _ => LinkState::Untested,
    };
    let has_service = plan.webhook.service().is_some();
    let links = Link::ALL
        .into_iter()
        .filter(|link| has_service || !(Link::Service..=Link::Endpoints).contains(link));
    links.map(|link| (link, state(link))).collect()
}

/// A port-forward does not count, because it does not use the pod network.
fn has_connected(probe: &Observation, verdict: &ProbeVerdict) -> bool {
    let began_handshake = probe.details.timings.tls.is_some();
    verdict.path == PathResult::Works
        || (matches!(probe.routes, Routes::Direct { .. }) && began_handshake)
}
