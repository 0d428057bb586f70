//! Each write of a release together with what its dry run has shown, for `trace`.

use serde_json::Value;

use super::{
    after_dry_run::dry_run_findings, before_dry_run::lookup_findings, caused::WriteRole,
    tried_object::TriedObject,
};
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

impl TriedObject<'_> {
    /// The object's own write, and then that of its pod if that was tried.
    pub fn writes(&self) -> Vec<TriedWrite<'_>> {
        let each = self.all().filter_map(|attempted| {
            let (sent, write) = (self.sent(attempted), &attempted.write);
            let mut findings = match attempted.role {
                WriteRole::Own => lookup_findings(self.plan, write),
                _ => sent.map(|_| Vec::new())?,
            };
            findings.extend(dry_run_findings(self.plan, attempted));
            let used_default = attempted.attempts.dry_runs().is_some_and(|made| made.used_default_account);
            let note = "Its ServiceAccount comes in the same input, so it was tried under the default one.";
            Some(TriedWrite {
                object: &write.object.value,
                is_update: write.to_be_updated().is_some(),
                sent,
                workload: self.workload_of(attempted),
                findings: findings.into_iter().map(|finding| finding.at(write.object.location.clone())).collect(),
                notes: used_default.then(|| note.into()).into_iter().collect(),
            })
        });
        each.collect()
    }
}
