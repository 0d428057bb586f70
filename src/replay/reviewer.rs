//! Sends a review of a real object to one webhook, if that is safe.

use std::{
    collections::HashSet,
    num::NonZeroU32,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use crate::{
    admission::{
        answer::Answer,
        review::{AdmissionRequest, Question, Review, ReviewVersion},
    },
    assess,
    model::{
        AdmissionWebhook, ApiResource, Command, Fault, Finding, Fix, Problem, Snapshot, Webhook,
        WebhookId,
    },
    once_map::OnceMap,
    probe::{
        AskError, CallResult, Observation, PathTest, Ping, PortForwardResult, Prober, ReviewRoute,
        Routes,
    },
    resolve::{Plan, ProbePolicy, Resolver, Target},
    verdict::{Evidence, ProbeVerdict, ReplicaEvidence},
};

/// A large rollout calls a webhook at about this rate.
pub const DEFAULT_REVIEWS_PER_SECOND: NonZeroU32 = NonZeroU32::new(50).unwrap();
/// After this many failed calls in a row, a webhook counts as down and gets no more reviews.
const MAX_FAILURES_IN_A_ROW: u32 = 3;

#[derive(Clone)]
pub enum Reply {
    Answered(Answer),
    /// The API server's own call would fail too.
    Failed(Vec<Finding>),
    /// No review was sent, or its answer was not seen. The text says why.
    Untried(String),
}

pub struct Reviewer<'a> {
    pub snapshot: &'a Snapshot,
    prober: Prober,
    policy: ProbePolicy,
    /// For each webhook, the replica that gets its reviews, or what to reply if there is none.
    replicas: OnceMap<WebhookId, Result<Arc<Replica>, Reply>>,
    time_between_reviews: Duration,
    next_turn: Mutex<Instant>,
}

struct Replica {
    target: Arc<Target>,
    route: ReviewRoute,
    certificate_is_verified: bool,
    failures_in_a_row: AtomicU32,
    last_failure: Mutex<Option<Reply>>,
}

impl<'a> Reviewer<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        prober: Prober,
        policy: ProbePolicy,
        reviews_per_second: NonZeroU32,
    ) -> Self {
        Self {
            snapshot,
            prober,
            policy,
            replicas: OnceMap::default(),
            time_between_reviews: Duration::from_secs(1) / reviews_per_second.get(),
            next_turn: Mutex::new(Instant::now()),
        }
    }

    /// The reply, and how long the webhook took for it. The caller makes sure that the API server
    /// would send this object to this webhook.
    pub async fn ask(
        &self,
        webhook: AdmissionWebhook<'_>,
        resource: &ApiResource,
        request: AdmissionRequest,
    ) -> (Reply, Option<Duration>) {
        let untried = |reason: &str| (Reply::Untried(reason.into()), None);
        if webhook.id.is_among(&self.policy.excluded_from_reviews()) {
            return untried("--ignore or --handshake-only names it");
        }
        if !webhook.admission.supports_dry_run {
            return untried("it does not declare that a dry run has no side effects");
        }
        let Some(version) = ReviewVersion::choose(&webhook.review_versions) else {
            return untried("it takes no version of AdmissionReview that admitwatch knows");
        };
        let replica = match self.replicas.get(webhook.id.clone(), self.find_replica(&webhook)).await
        {
            Ok(replica) => replica,
            Err(reply) => return (reply, None),
        };
        if resource.is_secrets() && !replica.certificate_is_verified {
            return untried("its certificate could not be checked, so it is not sent a Secret");
        }
        if replica.failures_in_a_row.load(Ordering::Relaxed) >= MAX_FAILURES_IN_A_ROW
            && let Some(failure) = lock(&replica.last_failure).clone()
        {
            return (failure, None);
        }

        self.wait_for_turn().await;
        let (kind, question) = (webhook.id.kind, Question::Admit(request));
        let review = Review {
            kind,
            version,
            resource: resource.clone(),
            question,
            realistic: true,
            padded: false,
        };
        let (answer, took) = self.prober.ask(&replica.target, replica.route, &review).await;
        let is_down = matches!(&answer, Err(AskError::Failed(problem))
            if !problem.as_fault().is_some_and(|fault| fault.blocks_despite_ignore));
        let reply = reply(answer, &webhook, resource);
        if is_down {
            replica.failures_in_a_row.fetch_add(1, Ordering::Relaxed);
            *lock(&replica.last_failure) = Some(reply.clone());
        } else {
            replica.failures_in_a_row.store(0, Ordering::Relaxed);
        }
        (reply, took)
    }

    pub async fn wait_for_turn(&self) {
        let turn = {
            let mut next_turn = lock(&self.next_turn);
            let turn = Instant::now().max(*next_turn);
            *next_turn = turn + self.time_between_reviews;
            turn
        };
        sleep_until(turn).await;
    }

    /// The first replica with which a handshake works. No review is sent for that.
    async fn find_replica(&self, webhook: &Webhook) -> Result<Arc<Replica>, Reply> {
        let is_it = |other: &Webhook| other.id == webhook.id;
        let plans = Resolver::new(self.policy.clone()).plans(self.snapshot, is_it, &HashSet::new());
        let plan = plans.first().ok_or_else(|| Reply::Untried("it is gone".into()))?;
        let mut probes: FuturesUnordered<_> = (plan.targets.iter().enumerate())
            .map(async |(position, target)| {
                (position, target, self.prober.probe(target, None, PathTest::Own).await)
            })
            .collect();
        let mut failed = Vec::new();
        while let Some((position, target, observation)) = probes.next().await {
            if let Some((route, certificate_is_verified)) = working_route(&observation, target) {
                let (target, (failures_in_a_row, last_failure)) =
                    (target.clone(), Default::default());
                let replica = Replica {
                    target,
                    route,
                    certificate_is_verified,
                    failures_in_a_row,
                    last_failure,
                };
                return Ok(replica.into());
            }
            failed.push((position, ReplicaEvidence::from_one_probe(observation, &target.call)));
        }
        failed.sort_by_key(|(position, _)| *position);
        Err(self.diagnose(plan, failed.iter().map(|(_, evidence)| evidence).collect()))
    }

    /// What `check` would say of a webhook that has no working replica.
    fn diagnose(&self, plan: &Plan, replicas: Vec<&ReplicaEvidence>) -> Reply {
        let evidence = Evidence::from_probes(plan, replicas);
        let mut findings =
            assess::webhook(&evidence, self.snapshot, Vec::new(), Timestamp::now()).findings;
        if findings.iter().any(Finding::is_error) {
            findings.retain(Finding::is_error);
            return Reply::Failed(findings);
        }
        let why = findings.iter().find(|finding| finding.is_unknown());
        let why = why.map(|finding| format!(". {} {}", finding.message, first_line(&finding.fix)));
        Reply::Untried(format!("admitwatch cannot reach it{}", why.unwrap_or_default()))
    }
}

fn first_line(fix: &Fix) -> String {
    fix.to_string().lines().next().unwrap_or_default().into()
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The route, and whether the certificate was verified on it.
fn working_route(observation: &Observation, target: &Target) -> Option<(ReviewRoute, bool)> {
    if ProbeVerdict::from_observation(observation, &target.call).failure().is_some() {
        return None;
    }
    match &observation.routes {
        Routes::Direct { call: CallResult::HandshakeOnly, .. } => Some((ReviewRoute::Direct, true)),
        Routes::ThroughApiServer { port_forward: PortForwardResult::Refused(_), .. } => None,
        Routes::ThroughApiServer { port_forward, ping: Ping::Reached | Ping::Cut, .. } => Some((
            ReviewRoute::PodProxy,
            matches!(port_forward, PortForwardResult::Verified { .. }),
        )),
        Routes::None(_) | Routes::Direct { .. } | Routes::ThroughApiServer { .. } => None,
    }
}

fn reply(answer: Result<Answer, AskError>, webhook: &Webhook, resource: &ApiResource) -> Reply {
    match answer {
        Ok(answer) => Reply::Answered(answer),
        Err(AskError::Unauthorized(_)) => {
            Reply::Untried("it wants credentials, which only the API server may have".into())
        }
        Err(AskError::Failed(Problem::Unknown(unknown))) => {
            Reply::Untried(format!("its answer could not be seen. {}", unknown.detail))
        }
        Err(AskError::ObjectRejected(fault) | AskError::Failed(Problem::Fault(fault))) => {
            Reply::Failed(vec![failure(fault, webhook, resource)])
        }
    }
}

fn failure(fault: Fault, webhook: &Webhook, resource: &ApiResource) -> Finding {
    let Fault { code, detail, blocks_despite_ignore, .. } = fault;
    // A detail can end in the middle of a value that the webhook echoes, where redacting would miss it.
    let message = if resource.is_secrets() { format!("{}.", code.title()) } else { detail };
    let name = Some(webhook.id.name.as_str()).filter(|name| !name.starts_with('-'));
    let fix =
        Fix::say(code.advice()).then_run(Command::admitwatch(&["check"]).args(name.as_slice()));
    Finding { blocks_despite_ignore, ..Finding::new(code, message, fix) }
}
