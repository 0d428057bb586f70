//! `--ignore-code`: takes warnings and notes out of a finished report.
//!
//! It comes after the statuses have been decided, so it changes none. A strict gate no longer closes
//! for a warning that was dropped.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    gate::{self, Filter},
    model::{Code, Finding, Report, WebhookReport, text},
};

#[derive(Clone, Default)]
pub struct IgnoredCodes(pub Vec<Code>);

impl IgnoredCodes {
    /// This uses the finding's own severity, because many codes are a warning in one case and an error
    /// in another.
    pub fn drops(&self, finding: &Finding) -> bool {
        self.0.contains(&finding.code) && !finding.is_error()
    }

    /// `filter` is the one that decided the report's gate.
    pub fn drop_from(&self, report: &mut Report, filter: &Filter) {
        if self.0.is_empty() {
            return;
        }
        report.bypasses.retain(|bypass| !self.drops(&bypass.finding));
        let of_causes = report.causes.iter_mut().flat_map(|cause| &mut cause.webhooks);
        let of_bypasses = report.bypasses.iter_mut().flat_map(|bypass| &mut bypass.webhooks);
        for policy in &mut report.policies {
            policy.findings.retain(|finding| !self.drops(finding));
        }
        for webhook in report
            .webhooks
            .iter_mut()
            .chain(&mut report.api_services)
            .chain(of_causes)
            .chain(of_bypasses)
        {
            self.drop_from_webhook(webhook);
        }
        let of_webhooks = report
            .webhooks
            .iter()
            .chain(&report.api_services)
            .flat_map(|webhook| &webhook.findings);
        let kept = of_webhooks.chain(report.policies.iter().flat_map(|policy| &policy.findings));
        report.notes.extend(self.note_on_errors(kept));
        let decision = gate::decide(report, filter);
        (report.gate, report.reason) = (decision.gate, decision.reason);
    }

    fn drop_from_webhook(&self, webhook: &mut Arc<WebhookReport>) {
        // A finding is always kept if it says why the webhook is broken, or that it blocks writes
        // despite `failurePolicy: Ignore`.
        let faults = webhook.faults().count();
        let drops = |finding: &Finding| self.drops(finding) && !finding.blocks_despite_ignore;
        if webhook.other_findings().any(drops) {
            Arc::make_mut(webhook)
                .findings
                .extract_if(faults.., |finding| drops(finding))
                .for_each(drop);
        }
    }

    /// Returns a note if an ignored code remains in the report because it is an error. `kept` are the
    /// findings that remain.
    pub fn note_on_errors<'a>(&self, kept: impl Iterator<Item = &'a Finding>) -> Option<String> {
        let errors = kept.filter(|finding| self.0.contains(&finding.code) && finding.is_error());
        let errors: BTreeSet<_> = errors.map(|finding| finding.code.as_str()).collect();
        (!errors.is_empty()).then(|| {
            let codes = text::list(errors, usize::MAX);
            format!("--ignore-code cannot drop an error, so the result still has {codes}.")
        })
    }
}
