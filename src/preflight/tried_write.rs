//! Each write of a rehearsal together with what its dry run has shown, for `trace`.

use serde_json::Value;

use super::{attempts::Attempts, judge, rehearsal::Rehearsal};
use crate::{model::Finding, replay::SentWrite};

/// The write of an object, or of a workload's pod, after its dry run.
pub struct TriedWrite<'a> {
    pub object: &'a Value,
    pub is_update: bool,
    /// `None` if it cannot be replayed. The findings then say why.
    pub sent: Option<SentWrite<'a>>,
    /// For a pod, the write of the workload that it is made from.
    pub workload: Option<SentWrite<'a>>,
    /// What the dry run alone shows.
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
}

impl Rehearsal {
    /// In the order of the input. A workload is followed by its pod, if that was tried.
    pub fn writes(&self) -> Vec<TriedWrite<'_>> {
        let each = self.plan.writes.iter().zip(&self.plan.chains).zip(&self.attempts);
        let both = each.flat_map(|((write, chain), attempts)| {
            let (sent, sent_pod) = self.sent(write, attempts);
            let mut findings = judge::lookup_findings(&self.plan, write);
            findings.extend(judge::dry_run_findings(&self.plan, write, &chain.iter().collect::<Vec<_>>(), &attempts.of_object));
            let findings = findings.into_iter().map(|finding| finding.at(write.object.location.clone())).collect();
            let is_update = sent.map_or(write.stored(), |sent| sent.method.stored()).is_some();
            let own = TriedWrite { object: &write.object.value, is_update, sent, workload: None, findings, notes: Vec::new() };
            let pod = attempts.of_pod.as_ref().zip(sent_pod).map(|(of_pod, sent_pod)| {
                let used_default = matches!(&of_pod.attempts, Attempts::Made(made) if made.used_default_account);
                let note = "Its ServiceAccount comes in the same input, so it was tried under the default one.";
                TriedWrite {
                    object: sent_pod.object,
                    is_update: false,
                    sent: Some(sent_pod),
                    workload: sent,
                    findings: judge::dry_run_findings(&self.plan, &of_pod.pod, &[], &of_pod.attempts),
                    notes: used_default.then(|| note.into()).into_iter().collect(),
                }
            });
            [Some(own), pod]
        });
        both.flatten().collect()
    }
}
