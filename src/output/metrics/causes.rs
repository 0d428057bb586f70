//! The series for each cause and each bypass. The alerts take their words from these labels.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use prometheus_client::encoding::DescriptorEncoder;

use super::encoding::{backend_labels, gauge, label_value};
use crate::model::{ActiveBypass, BackendName, Command, RootCause, WebhookReport};

const RESOURCES_SHOWN: usize = 5;
/// With more configurations than this, the command checks the whole cluster.
const CONFIGURATIONS_NAMED: usize = 4;

pub fn encode_causes(encoder: &mut DescriptorEncoder, causes: &[RootCause]) -> fmt::Result {
    // Two names can be the same once they are cut short, and Prometheus does not allow duplicate
    // series.
    let mut seen = BTreeSet::new();
    let distinct: Vec<_> = causes.iter().filter(|cause| seen.insert(identity(cause))).collect();

    let mut series = gauge(encoder, "cause", "1 while this fault breaks the Service or URL host.")?;
    for cause in &distinct {
        series.encode_family(&identity(cause))?.encode_gauge(&1_i64)?;
    }

    // A Service alerts once, so its command has to show all of its causes.
    let mut broken_webhooks = BTreeMap::<&BackendName, Vec<_>>::new();
    for cause in causes {
        broken_webhooks.entry(&cause.backend).or_default().extend(&cause.webhooks);
    }
    let mut series = gauge(encoder, "cause_rank", "The order in which to fix the causes, from 1.")?;
    for (cause, rank) in distinct.into_iter().zip(1_i64..) {
        let webhooks = broken_webhooks.get(&cause.backend).into_iter().flatten().copied();
        let details = [
            ("status", cause.status.as_str().to_owned()),
            ("effect", label_value(&cause.effect(RESOURCES_SHOWN))),
            ("command", command_to_check(webhooks)),
        ];
        series.encode_family(&(identity(cause), details))?.encode_gauge(&rank)?;
    }
    Ok(())
}

pub fn encode_bypasses(encoder: &mut DescriptorEncoder, bypasses: &[ActiveBypass]) -> fmt::Result {
    let mut by_backend = BTreeMap::<_, Vec<_>>::new();
    for bypass in bypasses {
        by_backend.entry(backend_labels(&bypass.backend)).or_default().push(bypass);
    }
    let mut series = gauge(
        encoder,
        "bypass_start_timestamp_seconds",
        "When a bypass that has not been undone was applied, or 0 if that is not known.",
    )?;
    for (backend, bypasses) in by_backend {
        let start = bypasses.iter().filter_map(|bypass| bypass.since).min();
        let command = command_to_check(bypasses.iter().flat_map(|bypass| &bypass.webhooks));
        series
            .encode_family(&(backend, [("command", command)]))?
            .encode_gauge(&start.map_or(0, |start| start.as_second().max(0)))?;
    }
    Ok(())
}

fn identity(cause: &RootCause) -> [(&'static str, String); 4] {
    let [namespace, service] = backend_labels(&cause.backend);
    let code = ("code", cause.finding.code.as_str().to_owned());
    [namespace, service, code, ("failure_policy", cause.failure_policy.as_str().to_owned())]
}

/// An alert does not hold the fix or the undo itself. It may be read hours later, and it cannot know
/// the reader's context. This command changes nothing, and prints them for the cluster as it is then.
fn command_to_check<'a>(webhooks: impl Iterator<Item = &'a Arc<WebhookReport>>) -> String {
    let mut names: BTreeSet<_> = webhooks.map(|webhook| &webhook.id.configuration).collect();
    if names.len() > CONFIGURATIONS_NAMED {
        names.clear();
    }
    names.into_iter().fold(Command::admitwatch(&["check"]), Command::arg).to_string()
}
