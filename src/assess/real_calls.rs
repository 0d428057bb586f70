//! Evidence from the API server's own calls: its counters, and requests of ours that a webhook failed.

use std::collections::{BTreeMap, HashSet};

use super::{Case, warnings::NEAR_TIMEOUT};
use crate::{
    admission::call_error,
    model::{Code, Finding, Link, Severity, Snapshot, Status, Webhook, WebhookId, text},
    probe::Outcome,
    resolve::{Target, proxy_interceptors},
    source::cluster::traffic::Counters,
};

/// Fewer failures than this are lone ones.
const AGAIN_AND_AGAIN: f64 = 3.0;
/// The share of calls that has to be slow, where their mean is not.
const SLOW_SHARE: f64 = 0.1;

/// What the API servers counted for one webhook within the last minute.
#[derive(Clone, Debug, PartialEq)]
pub struct RealCalls {
    pub counted: Counters,
    /// Another webhook of the same name and policy may be the one that fails.
    pub ambiguous: bool,
}

impl RealCalls {
    fn failures(&self, webhook: &Webhook) -> f64 {
        // The same counter takes every dry run that is refused for a webhook's side effects.
        let unusable = if webhook.supports_dry_run { self.counted.unusable } else { 0.0 };
        unusable
            + if webhook.fails_closed() {
                self.counted.failed_closed
            } else {
                self.counted.failed_open
            }
    }

    pub(super) fn slow(&self, webhook: &Webhook) -> Option<Finding> {
        let Counters { calls, seconds, buckets, .. } = &self.counted;
        if *calls < 1.0 || self.failures(webhook) > 0.0 {
            return None;
        }
        let near = webhook.timeout().as_secs_f64() * NEAR_TIMEOUT;
        let beyond = buckets
            .iter()
            .filter(|(bound, _)| *bound >= near)
            .map(|(bound, quick)| (*bound, calls - quick));
        let slow = beyond
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .filter(|(_, slow)| slow / calls >= SLOW_SHARE);
        let how = match slow {
            _ if seconds / calls >= near => format!("took {:.1} s on average", seconds / calls),
            Some((bound, slow)) => format!("include {slow} that took over {bound} s"),
            None => return None,
        };
        let message = format!(
            "The API server's last {calls} calls {how}, and the timeout is {} s.",
            webhook.timeout_seconds
        );
        Some(Finding::generic(Code::LatencyNearTimeout, message))
    }
}

/// The webhooks that kept path tests from passing, each with the API server's words for why.
#[derive(Default, PartialEq)]
pub struct Refusals(BTreeMap<WebhookId, String>);

impl Refusals {
    pub fn among<'a>(
        probed: impl Iterator<Item = (&'a Target, &'a Outcome)>,
        snapshot: &Snapshot,
    ) -> Self {
        let (mut causes, mut seen) = (BTreeMap::new(), HashSet::new());
        for (target, outcome) in probed {
            if let (Some(pod), Some(refusal)) = (&target.pod, &outcome.observed.refusal)
                && let Some(cause) = &refusal.cause
                && seen.insert((&pod.namespace, &refusal.webhook))
            {
                let named = proxy_interceptors(pod, snapshot)
                    .filter(|w| w.id.name == refusal.webhook && w.fails_closed());
                causes.extend(named.map(|webhook| (webhook.id.clone(), cause.clone())));
            }
        }
        Self(causes)
    }
}

pub(super) fn weigh(case: &Case, status: &mut Status, findings: &mut Vec<Finding>) {
    if let Some(cause) = case.refusals.0.get(&case.plan.webhook.id) {
        refusal(case, cause, status, findings);
    }
    let webhook = &case.plan.webhook;
    let Some((real, failures)) = case
        .real_calls
        .as_ref()
        .map(|real| (real, real.failures(webhook)))
        .filter(|(_, n)| *n > 0.0)
    else {
        return;
    };
    let fatal = webhook.supports_dry_run && real.counted.unusable >= AGAIN_AND_AGAIN;
    let effect = if fatal || webhook.fails_closed() {
        "refused those writes"
    } else {
        "let those writes pass unchecked"
    };
    let mut message = format!(
        "Within the last minute, {failures} of the API server's calls failed, and it {effect}."
    );
    if let Some(known) = findings.iter_mut().find(|finding| finding.severity == Severity::Error) {
        known.evidence.push(message);
        return;
    }
    let repeated = failures >= AGAIN_AND_AGAIN;
    if real.ambiguous {
        message.push_str(" Another configuration has a webhook of this name, and the counters do not say which it was.");
    }
    let severity = if repeated && !real.ambiguous { Severity::Error } else { Severity::Warning };
    if repeated {
        *status = if real.ambiguous { Status::Unknown } else { Status::Degraded };
    }
    let pod = case.plan.targets.iter().find_map(|target| target.pod.as_ref());
    let log = pod.map(|pod| {
        format!(
            "\n  {} logs {} --all-containers --since=5m",
            pod.kubectl(),
            text::shell_word(&pod.name)
        )
    });
    let fix = format!("{}{}", Code::RealCallsFailing.advice(), log.unwrap_or_default());
    findings.push(Finding {
        fatal,
        severity,
        ..Finding::new(Code::RealCallsFailing, message, fix)
    });
}

fn refusal(case: &Case, cause: &str, status: &mut Status, findings: &mut Vec<Finding>) {
    let said = format!(
        "The API server failed a request of ours on this webhook: \"{}\".",
        text::excerpt(cause, 400)
    );
    if let Some(known) = findings.iter_mut().find(|finding| finding.severity == Severity::Error) {
        known.evidence.push(said);
        return;
    }
    let answers_us =
        case.outcomes.iter().flatten().any(|outcome| outcome.verdict.status() == Status::Healthy);
    let code = match call_error::classify(cause).unwrap_or(Code::HttpError) {
        Code::CallTimeout | Code::ConnectTimeout | Code::ConnectionRefused if answers_us => {
            Code::ControlPlaneUnreachable
        }
        code => code,
    };
    // A handler that answers our review may stumble only over a CONNECT.
    *status =
        if answers_us && code.link() == Link::Answer { Status::Degraded } else { Status::Failing };
    let fix = match case.plan.targets.first() {
        Some(target) if code == Code::ControlPlaneUnreachable => {
            super::firewall::fix(case.snapshot, target)
        }
        _ => code.advice().to_owned(),
    };
    findings.retain(|finding| finding.code != Code::ProbeInconclusive);
    findings.push(Finding::new(code, said, fix).with_severity(Severity::Error));
}
