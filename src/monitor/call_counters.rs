//! Turns the API servers' ever-growing counters into what happened within the last minute.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use tokio::{sync::mpsc, time::Instant};

use super::webhook_state::WebhookState;
use crate::{
    client::{Client, ClientError},
    model::Kind,
    source::cluster::call_counters::{self, Counters, Sample},
    verdict::RealCalls,
};

/// The metrics are megabytes, so a short --interval does not read them more often than this.
const SHORTEST_PERIOD: Duration = Duration::from_secs(5);
/// With `REMEMBERED` and the refresh of reports, a failure is forgotten within a minute.
const LONGEST_PERIOD: Duration = Duration::from_secs(15);
const REMEMBERED: Duration = Duration::from_secs(38);
/// After a longer gap between two samples of a server, its new failures may be too old to count.
const BASELINE_KEPT: Duration = Duration::from_secs(60);

type Name = (Kind, String);

pub struct Sampled {
    asked: Instant,
    sample: Result<Sample, ClientError>,
}

pub async fn sample(client: Client, interval: Duration, samples: mpsc::Sender<Sampled>) {
    loop {
        let asked = Instant::now();
        let sample = call_counters::sample(&client).await;
        let refused = sample.as_ref().is_err_and(ClientError::is_access_denied);
        if let Err(error) = &sample {
            tracing::debug!(%error, "the API server's metrics could not be read");
        }
        if samples.send(Sampled { asked, sample }).await.is_err() {
            return;
        }
        let period =
            if refused { BASELINE_KEPT } else { interval.clamp(SHORTEST_PERIOD, LONGEST_PERIOD) };
        tokio::time::sleep(period).await;
    }
}

#[derive(Default)]
pub struct RecentCalls {
    /// The last sample of each API server process.
    baselines: HashMap<String, (Instant, HashMap<Name, Counters>)>,
    windows: VecDeque<Window>,
    unread: Option<String>,
}

/// What one server counted between two samples.
struct Window {
    from: Instant,
    to: Instant,
    added: HashMap<Name, Counters>,
}

impl RecentCalls {
    pub fn add(&mut self, Sampled { asked, sample }: Sampled) {
        self.baselines.retain(|_, (at, _)| at.elapsed() <= BASELINE_KEPT);
        self.windows.retain(|window| window.to.elapsed() <= REMEMBERED);
        let (server, counters) = match sample {
            Ok(Sample { server: Some(server), webhooks }) => (server, webhooks),
            Ok(_) => return self.unread = Some("they do not say when the process started".into()),
            Err(error) => return self.unread = Some(error.to_string()),
        };
        self.unread = None;
        if let Some((from, before)) = self.baselines.get(&server) {
            let added = counters.iter().map(|(name, now)| {
                Some((name.clone(), now.since(before.get(name).unwrap_or(&Counters::default()))?))
            });
            match added.collect::<Option<HashMap<_, _>>>() {
                Some(mut added) => {
                    added.retain(|_, counters| {
                        counters.calls > 0.0
                            || counters.failed_open > 0.0
                            || counters.failed_closed > 0.0
                    });
                    self.windows.push_back(Window { from: *from, to: asked, added });
                }
                // A counter went down, so two servers have the same start time. Their samples have
                // been mixed, and no window can be trusted.
                None => self.windows.clear(),
            }
        }
        self.baselines.insert(server, (asked, counters));
    }

    pub fn note(&self) -> Option<String> {
        self.unread.as_ref().map(|reason| {
            format!(
                "Real calls are not watched, as the API server's /metrics cannot be used: {reason}"
            )
        })
    }

    /// The recent calls of each entry that had any, by its index.
    pub fn of(&self, entries: &[WebhookState]) -> HashMap<usize, RealCalls> {
        if self.windows.iter().all(|window| window.added.is_empty()) {
            return HashMap::new();
        }
        let mut by_name = HashMap::<Name, Vec<(usize, &WebhookState)>>::new();
        for (index, entry) in entries.iter().enumerate() {
            let id = &entry.plan.webhook.id;
            by_name.entry((id.kind, id.name.clone())).or_default().push((index, entry));
        }
        let mut calls = HashMap::new();
        for (name, sharing) in &by_name {
            for &(index, entry) in sharing {
                // A webhook of the same name with the other failure policy has a counter of its own.
                let policy = entry.plan.webhook.failure_policy();
                let same_counters: Vec<_> = sharing
                    .iter()
                    .filter(|(i, e)| *i != index && e.plan.webhook.failure_policy() == policy)
                    .collect();
                // The failures are those of the webhook that is known to be broken.
                if !entry.is_broken() && same_counters.iter().any(|(_, other)| other.is_broken()) {
                    continue;
                }
                let since = same_counters
                    .iter()
                    .map(|(_, other)| other.healthy_since)
                    .fold(entry.healthy_since, Option::max);
                calls.extend(self.counted(name, since).map(|counted| {
                    (index, RealCalls { counted, ambiguous: !same_counters.is_empty() })
                }));
            }
        }
        calls
    }

    fn counted(&self, name: &Name, since: Option<Instant>) -> Option<Counters> {
        let recent = self
            .windows
            .iter()
            .filter(|window| Some(window.from) >= since && window.to.elapsed() <= REMEMBERED);
        recent
            .filter_map(|window| window.added.get(name).cloned())
            .reduce(|sum, more| sum.plus(&more))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name() -> Name {
        (Kind::Validating, "a.example.com".into())
    }

    async fn failures_after(
        recent_calls: &mut RecentCalls,
        since: Instant,
        server: &str,
        total: f64,
    ) -> f64 {
        tokio::time::advance(Duration::from_secs(10)).await;
        let webhooks =
            HashMap::from([(name(), Counters { failed_open: total, ..Counters::default() })]);
        recent_calls.add(Sampled {
            asked: Instant::now(),
            sample: Ok(Sample { server: Some(server.into()), webhooks }),
        });
        recent_calls.counted(&name(), Some(since)).map_or(0.0, |counted| counted.failed_open)
    }

    #[tokio::test(start_paused = true)]
    async fn servers_are_never_subtracted_from_each_other_and_failures_are_forgotten() {
        let (mut recent_calls, start) = (RecentCalls::default(), Instant::now());
        let mut seen = Vec::new();
        for (server, total) in [
            ("a", 5.0),
            ("b", 900.0),
            ("a", 5.0),
            ("b", 904.0),
            ("restarted", 2.0),
            ("b", 904.0),
            ("a", 5.0),
            ("a", 5.0),
        ] {
            seen.push(failures_after(&mut recent_calls, start, server, total).await);
        }
        assert_eq!(seen, [0.0, 0.0, 0.0, 4.0, 4.0, 4.0, 4.0, 0.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn failures_from_before_a_repair_do_not_count() {
        let (mut recent_calls, start) = (RecentCalls::default(), Instant::now());
        failures_after(&mut recent_calls, start, "a", 0.0).await;
        let repaired = Instant::now() + Duration::from_secs(5);
        assert_eq!(failures_after(&mut recent_calls, repaired, "a", 7.0).await, 0.0);
        assert_eq!(failures_after(&mut recent_calls, repaired, "a", 9.0).await, 2.0);
    }
}
