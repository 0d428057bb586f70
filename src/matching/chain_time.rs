//! How long the webhooks of one request can take together.

use std::time::Duration;

use crate::model::{AdmissionWebhook, Kind};

/// The webhooks whose timeouts add up, each with the number of its calls. `chain` is in the order of
/// the calls. Mutating webhooks run one after another. Validating ones run together, so only the one
/// with the longest timeout counts.
pub fn calls_in_series<'a>(
    chain: &[AdmissionWebhook<'a>],
) -> impl Iterator<Item = (AdmissionWebhook<'a>, u32)> {
    let of_kind = |kind| chain.iter().copied().filter(move |webhook| webhook.id.kind == kind);
    let mutating = of_kind(Kind::Mutating).count();
    let reinvoked = of_kind(Kind::Mutating).filter(|webhook| webhook.admission.reinvoked).count();
    let in_series = of_kind(Kind::Mutating).zip(1..).map(move |(webhook, number)| {
        // A webhook is reinvoked only if the object changes after its first call. Either a later
        // webhook or the reinvocation of another one can change it.
        let twice = webhook.admission.reinvoked && (number < mutating || reinvoked > 1);
        (webhook, 1 + u32::from(twice))
    });
    let slowest = of_kind(Kind::Validating).rev().max_by_key(|webhook| webhook.timeout());
    in_series.chain(slowest.map(|webhook| (webhook, 1)))
}

/// The time that passes if every webhook of `chain` takes its whole timeout. No subset of the chain
/// can take longer.
pub fn longest_wait(chain: &[AdmissionWebhook<'_>]) -> Duration {
    calls_in_series(chain).map(|(webhook, calls)| webhook.timeout() * calls).sum()
}
