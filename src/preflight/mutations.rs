//! Replays the writes whose dry runs suggest that a mutating webhook does harm, to name that webhook.
//!
//! A release that goes through as it is written costs no review beyond its dry runs.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    caused::WriteRole,
    helm,
    tried_object::{AttemptedWrite, TriedObject},
};
use crate::{
    check::Checker,
    client::Wait,
    fields::{pattern, workload},
    model::{Finding, Kind, Snapshot},
    rejection::Rejection,
    replay::{self, Blame, DEFAULT_REVIEWS_PER_SECOND, Loss, Replayer, SentWrite},
};

/// This bounds the number of reviews. If more writes are affected, the cause is most likely the same for all.
const MAX_REPLAYS: usize = 200;

#[derive(Default)]
pub struct Harm {
    pub blame: Blame,
    pub warnings: Vec<Finding>,
    /// The refusal must not be quoted.
    pub may_quote_secret: bool,
}

pub struct HarmFinder<'a> {
    checker: &'a Checker,
    cluster: &'a Snapshot,
    /// It is made when it is first needed, because that takes requests.
    replayer: OnceCell<Replayer<'a>>,
    suspicions: AtomicUsize,
}

/// A write that is worth a replay.
#[derive(Clone, Copy)]
struct Suspicion<'a> {
    write: SentWrite<'a>,
    workload: Option<SentWrite<'a>>,
    /// It belongs to a hook's Job or Pod, which Helm waits for. An injected container can keep that from finishing.
    must_end: bool,
}

impl<'a> HarmFinder<'a> {
    pub fn new(checker: &'a Checker, cluster: &'a Snapshot) -> Self {
        Self { checker, cluster, replayer: OnceCell::new(), suspicions: AtomicUsize::new(0) }
    }

    /// One for each write of the `TriedObject`.
    pub async fn find(&self, tried_object: &TriedObject<'_>) -> Vec<Harm> {
        let mut harms = Vec::new();
        for attempted in tried_object.all() {
            // The limit does not apply to Secrets, because the replay decides whether a refusal may be quoted.
            let has_room = |own: &Suspicion| {
                own.write.resource.is_secrets()
                    || self.suspicions.fetch_add(1, Ordering::Relaxed) < MAX_REPLAYS
            };
            harms.push(match suspicion(tried_object, attempted).filter(has_room) {
                None => Harm::default(),
                Some(suspicion) => {
                    let make =
                        || Replayer::new(self.checker, self.cluster, DEFAULT_REVIEWS_PER_SECOND);
                    Box::pin(async {
                        suspicion.examine(self.replayer.get_or_init(make).await).await
                    })
                    .await
                }
            });
        }
        harms
    }

    pub fn note(&self) -> Option<String> {
        let all = self.suspicions.load(Ordering::Relaxed);
        (all > MAX_REPLAYS).then(|| {
            format!(
                "The mutating webhooks were examined for {MAX_REPLAYS} of the {all} writes that they may harm. \
                 admitwatch trace shows any other."
            )
        })
    }
}

fn suspicion<'a>(
    tried_object: &'a TriedObject,
    attempted: &'a AttemptedWrite,
) -> Option<Suspicion<'a>> {
    let own = &tried_object.own;
    let has_mutator = own
        .chain
        .iter()
        .chain(&attempted.chain)
        .any(|entry| entry.webhook.id.kind == Kind::Mutating);
    // After a brief wait, a broken webhook is already known to block the write.
    let was_awaited = attempted.attempts.dry_runs().is_some_and(|made| made.wait == Wait::Full);
    let is_from_input = attempted.role == WriteRole::Own || attempted.role.is_by_controller();
    let must_end =
        helm::is_hook(&own.write.object.value) && matches!(own.write.object.kind(), "Job" | "Pod");
    let write =
        tried_object.sent(attempted).filter(|_| has_mutator && was_awaited && is_from_input)?;
    Some(Suspicion { write, workload: tried_object.workload_of(attempted), must_end })
        .filter(Suspicion::holds)
}

impl Suspicion<'_> {
    fn holds(&self) -> bool {
        let SentWrite { object, outcome, .. } = self.write;
        let is_refused = outcome.rejection().is_some_and(Rejection::may_come_from_a_patch);
        let result = outcome.dry_run_object();
        // A hook that exists already gives no result to look at.
        let may_gain_container = result.map_or(outcome.rejection().is_none(), |result| {
            containers(result) > containers(object)
        });
        is_refused
            || (self.must_end && may_gain_container)
            || result.is_some_and(|result| {
                replay::lacks_a_written_value(&self.write.input.object(), result)
            })
    }

    async fn examine(self, replayer: &Replayer<'_>) -> Harm {
        let replay = replayer.replay(self.write).await;
        let mut warnings = replay.overwritten(Loss::DroppedFromInput);
        warnings.extend(replay.injected_containers().into_iter().filter(|_| self.must_end));
        let warnings = warnings.into_iter().map(|own| own.finding).collect();
        let may_quote_secret = replay.refusal_may_quote_unknown_secret();
        Harm { blame: replay.blame(self.workload).await, warnings, may_quote_secret }
    }
}

fn containers(object: &Value) -> usize {
    workload::pod_spec(object).map_or(0, |spec| pattern::all(spec, "containers/*").len())
}
