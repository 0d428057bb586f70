//! Turns the API servers' ever-growing counters into what happened within the last minute.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use kube::Client;
use tokio::{sync::mpsc, time::Instant};

use super::entry::Entry;
use crate::{
    assess::RealCalls,
    model::Kind,
    source::cluster::{
        ClusterError,
        traffic::{self, Counters, Sample},
    },
};

/// The metrics are megabytes, so a short --interval does not read them more often than this.
const SHORTEST_PERIOD: Duration = Duration::from_secs(5);
/// With `REMEMBERED` and the board's refresh, a failure is forgotten within a minute.
const LONGEST_PERIOD: Duration = Duration::from_secs(15);
const REMEMBERED: Duration = Duration::from_secs(38);
/// A server that was last seen longer ago cannot say when its calls failed.
const BASELINE_KEPT: Duration = Duration::from_secs(60);

type Name = (Kind, String);

pub struct Sampled {
    asked: Instant,
    sample: Result<Sample, ClusterError>,
}

pub async fn sample(client: Client, interval: Duration, samples: mpsc::Sender<Sampled>) {
    loop {
        let asked = Instant::now();
        let sample = traffic::sample(&client).await;
        let refused = matches!(sample, Err(ClusterError::Refused(_)));
        if samples.send(Sampled { asked, sample }).await.is_err() {
            return;
        }
        let period =
            if refused { BASELINE_KEPT } else { interval.clamp(SHORTEST_PERIOD, LONGEST_PERIOD) };
        tokio::time::sleep(period).await;
    }
}

#[derive(Default)]
pub struct Traffic {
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

impl Traffic {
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
                // Two servers started in the same instant, and nothing derived from them holds.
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
    pub fn of(&self, entries: &[Entry]) -> HashMap<usize, RealCalls> {
        if self.windows.iter().all(|window| window.added.is_empty()) {
            return HashMap::new();
        }
        let mut namesakes = HashMap::<Name, Vec<(usize, &Entry)>>::new();
        for (index, entry) in entries.iter().enumerate() {
            let id = &entry.plan.webhook.id;
            namesakes.entry((id.kind, id.name.clone())).or_default().push((index, entry));
        }
        let mut calls = HashMap::new();
        for (name, sharing) in &namesakes {
            for &(index, entry) in sharing {
                // A namesake with the other policy shows in the other counter.
                let policy = entry.plan.webhook.failure_policy;
                let rivals: Vec<_> = sharing
                    .iter()
                    .filter(|(i, e)| *i != index && e.plan.webhook.failure_policy == policy)
                    .collect();
                if !entry.is_broken() && rivals.iter().any(|(_, rival)| rival.is_broken()) {
                    continue;
                }
                let since = rivals
                    .iter()
                    .map(|(_, rival)| rival.sound_since)
                    .fold(entry.sound_since, Option::max);
                calls.extend(
                    self.counted(name, since).map(|counted| {
                        (index, RealCalls { counted, ambiguous: !rivals.is_empty() })
                    }),
                );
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
        traffic: &mut Traffic,
        since: Instant,
        server: &str,
        total: f64,
    ) -> f64 {
        tokio::time::advance(Duration::from_secs(10)).await;
        let webhooks =
            HashMap::from([(name(), Counters { failed_open: total, ..Counters::default() })]);
        traffic.add(Sampled {
            asked: Instant::now(),
            sample: Ok(Sample { server: Some(server.into()), webhooks }),
        });
        traffic.counted(&name(), Some(since)).map_or(0.0, |counted| counted.failed_open)
    }

    #[tokio::test(start_paused = true)]
    async fn servers_are_never_subtracted_from_each_other_and_failures_are_forgotten() {
        let (mut traffic, start) = (Traffic::default(), Instant::now());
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
            seen.push(failures_after(&mut traffic, start, server, total).await);
        }
        assert_eq!(seen, [0.0, 0.0, 0.0, 4.0, 4.0, 4.0, 4.0, 0.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn failures_from_before_a_repair_do_not_count() {
        let (mut traffic, start) = (Traffic::default(), Instant::now());
        failures_after(&mut traffic, start, "a", 0.0).await;
        let repaired = Instant::now() + Duration::from_secs(5);
        assert_eq!(failures_after(&mut traffic, repaired, "a", 7.0).await, 0.0);
        assert_eq!(failures_after(&mut traffic, repaired, "a", 9.0).await, 2.0);
    }
}
