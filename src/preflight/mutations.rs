//! Replays the writes whose dry runs suggest that a mutating webhook does harm, to name that webhook.
//!
//! A release that goes through as it is written costs no review beyond its dry runs.

use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{attempts::Attempts, helm, lookup::MAX_CONCURRENT_REQUESTS, rehearsal::Rehearsal};
use crate::{
    check::Checker,
    client::Wait,
    fields::{pattern, workload},
    model::{Finding, Kind},
    rejection::Rejection,
    replay::{self, Blame, DEFAULT_REVIEWS_PER_SECOND, Loss, Replayer, SentWrite},
};

/// A webhook that harms more objects than this harms them all in the same way.
const MAX_OBJECTS_REPLAYED: usize = 100;

#[derive(Default)]
pub struct Mutations {
    /// One for each of the plan's writes.
    pub of_writes: Vec<WriteMutations>,
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct WriteMutations {
    pub of_object: Harm,
    pub of_pod: Harm,
}

#[derive(Default)]
pub struct Harm {
    pub blame: Blame,
    pub warnings: Vec<Finding>,
    /// The refusal must not be quoted.
    pub may_quote_secret: bool,
}

/// A write that is worth a replay.
#[derive(Clone, Copy)]
struct Suspicion<'a> {
    write: SentWrite<'a>,
    workload: Option<SentWrite<'a>>,
    /// Helm waits for it to end.
    must_end: bool,
}

pub async fn find(checker: &Checker, rehearsal: &Rehearsal) -> Mutations {
    let Rehearsal { plan, attempts } = rehearsal;
    let (mut suspicions, mut objects) = (Vec::new(), 0);
    for ((write, chain), attempts) in plan.writes.iter().zip(&plan.chains).zip(attempts) {
        let (sent, sent_pod) = rehearsal.sent(write, attempts);
        let has_mutator = chain.iter().any(|entry| entry.webhook.id.kind == Kind::Mutating);
        let must_end =
            helm::is_hook(&write.object.value) && matches!(write.object.kind(), "Job" | "Pod");
        let suspect = |write: Option<_>, workload, attempts: Option<&Attempts>| {
            // After a brief wait, a broken webhook is already known to block the write.
            let was_awaited =
                matches!(attempts, Some(Attempts::Made(made)) if made.wait == Wait::Full);
            let suspicion = Suspicion { write: write?, workload, must_end };
            (has_mutator && was_awaited && suspicion.holds()).then_some(suspicion)
        };
        let of_pod = attempts.of_pod.as_ref().map(|pod| &pod.attempts);
        let both =
            [suspect(sent, None, Some(&attempts.of_object)), suspect(sent_pod, sent, of_pod)];
        objects += usize::from(both.iter().any(Option::is_some));
        suspicions
            .push(both.map(|suspicion| suspicion.filter(|_| objects <= MAX_OBJECTS_REPLAYED)));
    }

    let replayer = OnceCell::new();
    let harm = async |suspicion: Option<Suspicion<'_>>| {
        let Some(suspicion) = suspicion else { return Harm::default() };
        let make = || Replayer::new(checker, &plan.cluster, DEFAULT_REVIEWS_PER_SECOND);
        // Boxed, so that the many writes that need no replay take little memory.
        Box::pin(suspicion.examine(replayer.get_or_init(make).await)).await
    };
    let each = stream::iter(suspicions).map(async |[object, pod]| WriteMutations {
        of_object: harm(object).await,
        of_pod: harm(pod).await,
    });
    let of_writes = each.buffered(MAX_CONCURRENT_REQUESTS).collect().await;
    let left_out = (objects > MAX_OBJECTS_REPLAYED).then(|| {
        format!(
            "The mutating webhooks were examined for the first {MAX_OBJECTS_REPLAYED} of {objects} objects that \
             they may harm. admitwatch trace shows any other."
        )
    });
    Mutations { of_writes, notes: left_out.into_iter().collect() }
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
