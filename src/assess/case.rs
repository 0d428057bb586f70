//! The data from which the findings about one webhook are built.

use jiff::Timestamp;

use crate::{
    model::{Mesh, Pod, Snapshot, Status, Timings, Webhook},
    probe::ProbeDetails,
    resolve::Target,
    resolve::network_policy::{self, PolicyEffect},
    tls::{CertInfo, Verified},
    verdict::{Evidence, ProbeVerdict, Verdict},
};

pub struct Case<'a> {
    pub webhook: &'a Webhook,
    pub evidence: &'a Evidence<'a>,
    pub verdict: &'a Verdict,
    pub replicas: Vec<Replica<'a>>,
    pub snapshot: &'a Snapshot,
    pub now: Timestamp,
}

pub struct Replica<'a> {
    pub target: &'a Target,
    pub pod: Option<&'a Pod>,
    /// `details` and `verdict` are `None` until the replica's first probe has ended.
    pub details: Option<&'a ProbeDetails>,
    pub verdict: Option<&'a ProbeVerdict>,
    /// The timings of the latest probe that sent a review, because a handshake alone is much
    /// quicker.
    pub timings: Timings,
}

impl<'a> Case<'a> {
    pub fn new(
        evidence: &'a Evidence<'a>,
        verdict: &'a Verdict,
        snapshot: &'a Snapshot,
        now: Timestamp,
    ) -> Self {
        let webhook = &*evidence.plan.webhook;
        let pods = snapshot.pods_of(webhook);
        let each = evidence.plan.targets.iter().zip(&evidence.replicas).zip(&verdict.replicas);
        let replicas = each.map(|((target, evidence), verdict)| Replica {
            target,
            pod: pods.iter().find(|pod| Some(&pod.id) == target.pod.as_ref()).map(|pod| &**pod),
            details: evidence.latest().map(|probe| &probe.details),
            verdict: verdict.as_ref(),
            timings: evidence
                .latest_review()
                .map(|probe| probe.details.timings)
                .unwrap_or_default(),
        });
        Self { webhook, evidence, verdict, replicas: replicas.collect(), snapshot, now }
    }

    /// The verdicts of the replicas that have been probed.
    pub fn probes(&self) -> Vec<ProbeVerdict> {
        self.verdict.replicas.iter().flatten().cloned().collect()
    }
}

impl<'a> Replica<'a> {
    pub fn status(&self) -> Status {
        self.verdict.map_or(Status::Unknown, ProbeVerdict::status)
    }

    pub fn mesh(&self) -> Option<&'a Mesh> {
        self.pod?.mesh_on(self.target.address.port)
    }

    pub fn verified(&self) -> Option<&'a Verified> {
        self.details?.verified.as_deref()
    }

    pub fn refused_certificate(&self) -> Option<&'a CertInfo> {
        self.details?.refused_certificate.as_deref()
    }
}

impl<'a> Case<'a> {
    /// `None` if no NetworkPolicy stands in the way of a call to this replica.
    pub fn policy_effect(&self, replica: &Replica<'a>) -> Option<PolicyEffect<'a>> {
        let state = self.snapshot.service_of(self.webhook)?;
        network_policy::effect(state, replica.pod?, replica.target.address.port, self.snapshot)
    }
}
