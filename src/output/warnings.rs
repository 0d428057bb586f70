//! The warnings of a cluster's webhooks, a line each.

use std::collections::BTreeMap;

use super::{
    layout::{Layout, YELLOW},
    webhooks,
};
use crate::model::{Code, Report, Severity, WebhookReport};

#[derive(Clone, Copy)]
pub enum LinePer {
    Message,
    /// For a report that is too long otherwise.
    Code,
}

pub fn lines(report: &Report, line_per: LinePer, layout: Layout) -> String {
    let mut groups = BTreeMap::<_, Vec<&WebhookReport>>::new();
    for entry in &report.webhooks {
        let others = entry.other_findings();
        for finding in
            others.filter(|f| f.severity != Severity::Info && f.code != Code::BypassActive)
        {
            let message = match line_per {
                LinePer::Message => format!(": {}", finding.message),
                LinePer::Code => String::new(),
            };
            groups.entry((finding.code, message)).or_default().push(entry);
        }
    }
    let lines = groups.into_iter().map(|((code, message), group)| {
        let lead = format!("{YELLOW}! {}{YELLOW:#}  ", code.as_str());
        layout.cut_to_one_line(&lead, &(webhooks::names(group, 1) + &message))
    });
    lines.collect()
}
