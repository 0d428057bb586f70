//! `--ignore-code`: takes warnings and notes out of a finished report.
//!
//! It comes after the statuses and the gate have been decided, so it can change neither.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    gate::{self, Filter, Strictness},
    model::{Code, Finding, Gate, Report, Severity, WebhookReport, text},
};

#[derive(Clone, Default)]
pub struct IgnoredCodes(pub Vec<Code>);

impl IgnoredCodes {
    /// It goes by the finding's own severity, because many codes are a warning in one case and an
    /// error in another.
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
        for webhook in report.webhooks.iter_mut().chain(of_causes).chain(of_bypasses) {
            self.drop_from_webhook(webhook);
        }
        let kept = report.webhooks.iter().flat_map(|webhook| &webhook.findings);
        let has_hidden_warning = report.webhooks.iter().any(|webhook| webhook.has_ignored_warning);
        report.notes.extend(self.notes(kept, has_hidden_warning, filter.strictness));
        if report.gate == Gate::Closed {
            // The reason may name a code that is gone.
            report.reason = gate::decide(report, filter).reason;
        }
    }

    fn drop_from_webhook(&self, webhook: &mut Arc<WebhookReport>) {
        // The gate reads from these findings that the webhook fails closed.
        let drops = |finding: &Finding| self.drops(finding) && !finding.blocks_despite_ignore;
        if webhook.findings.iter().any(drops) {
            let webhook = Arc::make_mut(webhook);
            for dropped in webhook.findings.extract_if(.., |finding| drops(finding)) {
                webhook.has_ignored_warning |= dropped.severity == Severity::Warning;
            }
        }
    }

    /// Says where the flag does less than the user may expect. `kept` are the findings that remain.
    pub fn notes<'a>(
        &self,
        kept: impl Iterator<Item = &'a Finding>,
        has_hidden_warning: bool,
        strictness: Strictness,
    ) -> Vec<String> {
        let errors = kept.filter(|finding| self.0.contains(&finding.code) && finding.is_error());
        let errors: BTreeSet<_> = errors.map(|finding| finding.code.as_str()).collect();
        let errors = (!errors.is_empty()).then(|| {
            let codes = text::list(errors, usize::MAX);
            format!("--ignore-code cannot drop an error, so the result still has {codes}.")
        });
        let strict = (has_hidden_warning && strictness == Strictness::Strict).then(|| {
            "--strict closes the gate even for a warning that --ignore-code drops.".into()
        });
        errors.into_iter().chain(strict).collect()
    }
}
