//! `--if-drained`: what the reports would be without the replicas on some nodes, and whether admission
//! would let those pods be created again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    matching::{self, Match, Request},
    model::{
        AdmissionWebhook, ApiResource, BackendReport, Code, Command, Finding, Fix, Link, LinkState,
        ObjectName, ObjectRef, Operation, Pod, ProbeResult, Severity, Snapshot, Status, Webhook,
        WebhookReport, text,
    },
    risks::{self, BackendPods},
    verdict::{self, PolicyEvidence},
};

struct Drain<'a> {
    nodes: &'a [String],
    snapshot: &'a Snapshot,
}

pub fn as_if_drained(reports: &mut [WebhookReport], nodes: &[String], snapshot: &Snapshot) {
    let drain = Drain { nodes, snapshot };
    reports.iter_mut().for_each(|report| drain.forget_broken_replicas(report));
    let obstacles = drain.obstacles(reports);
    for report in reports.iter_mut().filter(|report| drain.takes_down(report)) {
        let mut finding = drain.finding(report, &obstacles);
        finding.set_context(&snapshot.context);
        report.findings.insert(0, finding);
        if !drain.has_pinned_pod(&report.webhook) {
            (report.status, report.confirmed_by) = (Status::Failing, None);
            report.rests_on =
                "It rests on the nodes of its replicas, as if the drain had happened.".into();
            // An existing error would otherwise be listed as a cause of the outage that the drain
            // brings about.
            report
                .findings
                .iter_mut()
                .skip(1)
                .filter(|other| other.is_error())
                .for_each(lower_to_warning);
            for (link, state) in
                report.links.iter_mut().filter(|(link, _)| *link >= Link::Endpoints)
            {
                *state =
                    if *link == Link::Endpoints { LinkState::Broken } else { LinkState::Untested };
            }
        }
    }
}

impl<'a> Drain<'a> {
    fn has(&self, node: Option<&String>) -> bool {
        node.is_some_and(|node| self.nodes.contains(node))
    }

    fn remaining<'r>(&self, report: &'r WebhookReport) -> impl Iterator<Item = &'r BackendReport> {
        report.backends.iter().filter(|backend| !self.has(backend.node.as_ref()))
    }

    /// A webhook that is failing already keeps its own cause.
    fn takes_down(&self, report: &WebhookReport) -> bool {
        report.status != Status::Failing
            && report.webhook.why_never_called().is_none()
            && self.remaining(report).count() < report.backends.len()
            && self.remaining(report).all(|backend| backend.status == Status::Failing)
    }

    /// A node is often drained because the replica on it is the broken one.
    fn forget_broken_replicas(&self, report: &mut WebhookReport) {
        // These faults depend on the object, so they stay unless a probe saw them on a drained replica.
        let stays = |fault: &Finding| {
            [Code::MatchConditionFailed, Code::HandlerError, Code::ResponseInvalid]
                .contains(&fault.code)
                && report
                    .backends
                    .iter()
                    .all(|backend| backend.result != ProbeResult::Failed(fault.code))
        };
        let is_cured = report.status == Status::Degraded
            && !report.faults().any(stays)
            && report.backends.iter().any(|backend| backend.status == Status::Failing)
            && self.remaining(report).count() > 0
            && self.remaining(report).all(|backend| backend.status == Status::Healthy)
            && !self.pods(&report.webhook).any(is_pinned);
        if is_cured {
            report.status = Status::Healthy;
            for fault in report.findings.iter_mut().filter(|finding| finding.is_error()) {
                lower_to_warning(fault);
                fault.evidence.push("The drain removes every replica that fails.".into());
            }
        }
    }

    /// Its ready pods on the drained nodes.
    fn pods(&self, webhook: &Webhook) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.snapshot.pods_of(webhook).iter().filter(|pod| pod.ready && self.has(pod.node.as_ref()))
    }

    fn has_pinned_pod(&self, webhook: &Webhook) -> bool {
        self.pods(webhook).any(is_pinned)
    }

    /// The fail-closed webhooks that would not work after the drain. A webhook that the check left out
    /// has no report, so it is judged by its ready pods.
    fn down(&self, reports: &[WebhookReport]) -> Vec<AdmissionWebhook<'a>> {
        let reports: BTreeMap<_, _> = reports.iter().map(|report| (&report.id, report)).collect();
        let is_down = |webhook: &AdmissionWebhook| {
            let loses_all = match reports.get(&webhook.id) {
                Some(report) if report.status == Status::Failing => return true,
                Some(report) => self.takes_down(report),
                None => {
                    let ready =
                        self.snapshot.pods_of(webhook).iter().filter(|pod| pod.ready).count();
                    ready > 0 && self.pods(webhook).count() == ready
                }
            };
            loses_all && !self.has_pinned_pod(webhook)
        };
        self.snapshot
            .admission_webhooks()
            .filter(|webhook| webhook.fails_closed())
            .filter(is_down)
            .collect()
    }

    /// For each drained Service whose pods cannot be recreated, a webhook that refuses them. A webhook
    /// whose own pods can be recreated is down only briefly, so the search is repeated without it.
    fn obstacles(
        &self,
        reports: &[WebhookReport],
    ) -> BTreeMap<&'a ObjectRef, (AdmissionWebhook<'a>, Match)> {
        let drained = self.snapshot.callees().filter(|webhook| self.pods(webhook).next().is_some());
        let services: BTreeSet<_> = drained.filter_map(|webhook| webhook.service()).collect();
        let is_failing_now = |webhook: &Webhook| {
            reports.iter().any(|r| r.id == webhook.id && r.status == Status::Failing)
        };
        let mut down = self.down(reports);
        loop {
            let refuser = |&service: &&'a ObjectRef| {
                let each =
                    down.iter().map(|&webhook| (webhook, self.refuses_pods_of(service, webhook)));
                Some((
                    service,
                    each.max_by_key(|(_, certainty)| *certainty)
                        .filter(|(_, certainty)| *certainty != Match::No)?,
                ))
            };
            let obstacles: BTreeMap<_, _> = services.iter().filter_map(refuser).collect();
            let before = down.len();
            down.retain(|webhook| {
                let is_held =
                    webhook.service().is_some_and(|service| obstacles.contains_key(service));
                is_held || !self.has_controller(webhook) || is_failing_now(webhook)
            });
            if down.len() == before {
                return obstacles;
            }
        }
    }

    fn refuses_pods_of(&self, service: &ObjectRef, webhook: AdmissionWebhook<'_>) -> Match {
        let pods =
            self.snapshot.services.get(service).and_then(|state| BackendPods::new(service, state));
        let matches = |request: &_| matching::decide(webhook, request, self.snapshot).certainty();
        let of_creation = pods
            .filter(|_| risks::can_block_pods(webhook))
            .map_or(Match::No, |pods| pods.intercepted_by(webhook, matches));
        // The scheduler puts a pod on its node by creating this subresource.
        let binding = Request {
            subresource: "binding".into(),
            namespace: Some(service.namespace.clone()),
            ..Request::new(ApiResource::pods(), Operation::Create).with_labels(&Default::default())
        };
        of_creation.max(matches(&binding))
    }

    /// Returns the name of a broken binding that may refuse the webhook's new pods. Only the
    /// configuration is used, because the policy may not be part of this check.
    fn broken_policy_on_pods_of(&self, webhook: &Webhook) -> Option<&'a String> {
        let pod = self.pods(webhook).next()?;
        let request = Request {
            namespace: Some(pod.id.namespace.clone()),
            ..Request::new(ApiResource::pods(), Operation::Create).with_labels(&pod.labels)
        };
        let mut closed = self.snapshot.policies.iter().filter(|bound| bound.fails_closed());
        let broken = closed.find(|bound| {
            let evidence = PolicyEvidence { bound, test_writes: &[], refused_workload: None };
            let verdict = verdict::policy_verdict(&evidence, self.snapshot);
            verdict.status.is_broken()
                && matching::decide_for_policy(bound, &verdict.reach, &request, self.snapshot)
                    .may_call()
        });
        broken.map(|bound| &bound.binding.name)
    }

    fn has_controller(&self, webhook: &Webhook) -> bool {
        self.pods(webhook).any(|pod| pod.workload.is_some())
    }

    fn finding(
        &self,
        report: &WebhookReport,
        obstacles: &BTreeMap<&ObjectRef, (AdmissionWebhook<'_>, Match)>,
    ) -> Finding {
        let webhook = &*report.webhook;
        let nodes = report
            .backends
            .iter()
            .filter_map(|backend| backend.node.as_ref())
            .filter(|node| self.nodes.contains(node));
        let nodes: BTreeSet<_> = nodes.collect();
        let location = format!(
            "Every working replica of Service {} is on {}.",
            webhook.backend(),
            text::list(&nodes, 4)
        );
        if self.has_pinned_pod(webhook) {
            let message = format!(
                "{location} A drain leaves the pods of a DaemonSet and static pods running, but a restart of the node stops them."
            );
            return Finding::new(Code::DrainTakesDown, message, "Run it on another node too.")
                .with_severity(Severity::Warning);
        }
        let comeback = match webhook.service().and_then(|service| obstacles.get(service)) {
            _ if self.pods(webhook).next().is_none() => "Its pods could not be read, so it is not known whether they could come back.".into(),
            _ if !self.has_controller(webhook) => "Its pods would not come back, because no controller owns them.".into(),
            Some((refuser, certainty)) => format!(
                "Its pods {} not come back, because webhook {} would be down and {} new ones.",
                if *certainty == Match::Yes { "could" } else { "might" },
                refuser.id.name,
                certainty.intercepts()
            ),
            None => match self.broken_policy_on_pods_of(webhook) {
                Some(binding) => format!("Its pods might not come back, because policy binding {binding} cannot be evaluated and covers new ones."),
                None => "Its pods could come back on another node that has room, as no webhook would keep refusing them.".into(),
            },
        };
        let blocks_writes = webhook.fails_closed() && webhook.aggregates().is_none();
        Finding::new(
            Code::DrainTakesDown,
            format!("{location} {comeback}"),
            self.fix(webhook, &nodes),
        )
        .with_severity(if blocks_writes { Severity::Error } else { Severity::Warning })
        .with_evidence(
            self.stalls_drain(webhook)
                .then(|| "It intercepts evictions, so the drain itself may then get stuck.".into()),
        )
    }

    fn stalls_drain(&self, webhook: &Webhook) -> bool {
        let eviction = Request {
            subresource: "eviction".into(),
            ..Request::new(ApiResource::pods(), Operation::Create)
        };
        let admission = webhook.as_admission().filter(|webhook| webhook.fails_closed());
        admission
            .is_some_and(|webhook| matching::decide(webhook, &eviction, self.snapshot).may_call())
    }

    /// The fix scales the workload up. A restart would move the pods too, but some workloads stop the
    /// old pod first.
    fn fix(&self, webhook: &Webhook, nodes: &BTreeSet<&String>) -> Fix {
        let scalable = self.pods(webhook).find_map(|pod| {
            Some((
                pod,
                pod.workload.as_ref().filter(|w| w.is_built_in(&["Deployment", "StatefulSet"]))?,
            ))
        });
        let Some((pod, workload)) = scalable else { return Code::DrainTakesDown.advice().into() };
        let replicas = self
            .snapshot
            .pods_of(webhook)
            .iter()
            .filter(|other| other.workload == pod.workload && !other.has_ended)
            .count() as u32;
        let cordons = nodes
            .iter()
            .map(|node| Command::kubectl_on(&["cordon"], &ObjectName::new("", "Node", None, node)));
        let scale = Command::scale(
            &workload.object_name(&pod.id.namespace),
            replicas,
            replicas.saturating_add(1),
        );
        Fix::say("Before the drain, start a replica on another node, and wait until it is ready:")
            .then_run(cordons.chain([scale]).reduce(Command::and_then))
    }
}

fn lower_to_warning(fault: &mut Finding) {
    (fault.severity, fault.bypass, fault.blocks_despite_ignore) = (Severity::Warning, None, false);
}

/// Whether it is a DaemonSet's pod or a static pod. `kubectl drain` evicts neither.
fn is_pinned(pod: &Arc<Pod>) -> bool {
    pod.workload
        .as_ref()
        .is_some_and(|w| w.is_built_in(&["DaemonSet"]) || (w.group.is_empty() && w.kind == "Node"))
}
