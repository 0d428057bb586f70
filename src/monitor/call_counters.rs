//! Turns the API servers' ever-growing counters into what happened within the last minute.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;
use tokio::{sync::mpsc, time::Instant};

use crate::{
    client::{Client, ClientError},
    counters::{self, CallCounts, Sample},
    model::Webhook,
};

/// The metrics are megabytes, so a short --interval does not read them more often than this.
const SHORTEST_PERIOD: Duration = Duration::from_secs(5);
/// This, `WINDOW_RETENTION` and the interval at which reports are rebuilt add up to less than a minute,
/// so a failure is forgotten within that time.
const LONGEST_PERIOD: Duration = Duration::from_secs(15);
const WINDOW_RETENTION: Duration = Duration::from_secs(38);
/// After a longer gap between two samples of a server, its new failures may be too old to count.
const BASELINE_RETENTION: Duration = Duration::from_secs(60);

pub struct Sampled {
    asked: Instant,
    pub sample: Result<Sample, ClientError>,
}

pub async fn sample(client: Client, interval: Duration, samples: mpsc::Sender<Sampled>) {
    loop {
        let asked = Instant::now();
        let sample = counters::read(&client).await;
        let refused = sample.as_ref().is_err_and(ClientError::is_access_denied);
        if let Err(error) = &sample {
            tracing::debug!(%error, "the API server's metrics could not be read");
        }
        if samples.send(Sampled { asked, sample }).await.is_err() {
            return;
        }
        let period = if refused {
            BASELINE_RETENTION
        } else {
            interval.clamp(SHORTEST_PERIOD, LONGEST_PERIOD)
        };
        tokio::time::sleep(period).await;
    }
}

#[derive(Default)]
pub struct RecentCalls {
    /// The last sample of each API server, by the time at which its process started.
    baselines: HashMap<Option<Timestamp>, (Instant, Sample)>,
    windows: VecDeque<Window>,
    /// The sum of all windows. It is cached because most webhooks need the same sum.
    total: Sample,
    read_error: Option<ClientError>,
}

/// What one server counted between two samples.
pub struct Window {
    pub from: Instant,
    to: Instant,
    pub counted: Sample,
}

impl RecentCalls {
    /// Stores a sample. Returns what was counted since the previous sample from the same API
    /// server, if there was one.
    pub fn add(&mut self, Sampled { asked, sample }: Sampled) -> Option<&Window> {
        self.baselines.retain(|_, (at, _)| at.elapsed() <= BASELINE_RETENTION);
        self.read_error = sample.as_ref().err().cloned();
        if let Ok(sample) = sample {
            if let Some((from, before)) = self.baselines.get(&sample.server_started) {
                match sample.since(before) {
                    Some(counted) => {
                        self.windows.push_back(Window { from: *from, to: asked, counted })
                    }
                    // Two servers have the same start time. Their samples have been mixed, and no
                    // window can be trusted.
                    None => self.windows.clear(),
                }
            }
            self.baselines.insert(sample.server_started, (asked, sample));
        }
        self.forget_old_windows();
        self.windows.back().filter(|window| window.to == asked)
    }

    pub fn forget_old_windows(&mut self) {
        self.windows.retain(|window| window.to.elapsed() <= WINDOW_RETENTION);
        self.total = self.sum_since(None);
    }

    fn sum_since(&self, since: Option<Instant>) -> Sample {
        let windows = || self.windows.iter().filter(|window| Some(window.from) >= since);
        let mut sum = Sample::default();
        windows().for_each(|window| sum.add(&window.counted));
        // The windows of several servers overlap.
        sum.over = windows().map(|window| window.from.elapsed()).max().unwrap_or_default();
        sum
    }

    pub fn metrics_error_note(&self) -> Option<String> {
        self.read_error.as_ref().map(|error| {
            format!(
                "Failures of real calls are not monitored, because the API server's /metrics cannot be used: {error}"
            )
        })
    }

    /// The recent calls of a webhook, leaving out the windows that began before `since`.
    pub fn counts_for(&self, webhook: &Webhook, since: Option<Instant>) -> Option<CallCounts> {
        let total_counts = self.total.counts_for(webhook)?;
        match self.windows.iter().all(|window| Some(window.from) >= since) {
            true => Some(total_counts),
            false => self.sum_since(since).counts_for(webhook),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    async fn failures_after(
        calls: &mut RecentCalls,
        since: Instant,
        server: u32,
        total: u32,
    ) -> f64 {
        tokio::time::advance(Duration::from_secs(10)).await;
        let mut sample = Sample::default();
        sample.add_line(format!("process_start_time_seconds {server}").as_bytes());
        let series = r#"apiserver_admission_webhook_fail_open_count{name="a",type="validating"}"#;
        sample.add_line(format!("{series} {total}").as_bytes());
        calls.add(Sampled { asked: Instant::now(), sample: Ok(sample) });
        let webhook = fixture::webhook("a", &json!({"failurePolicy": "Ignore"}));
        calls.counts_for(&webhook, Some(since)).map_or(0.0, |counted| counted.failed)
    }

    #[tokio::test(start_paused = true)]
    async fn servers_are_never_subtracted_from_each_other_and_failures_are_forgotten() {
        let (mut calls, start) = (RecentCalls::default(), Instant::now());
        let mut seen = Vec::new();
        for (server, total) in
            [(1, 5), (2, 900), (1, 5), (2, 904), (3, 2), (2, 904), (1, 5), (1, 5)]
        {
            seen.push(failures_after(&mut calls, start, server, total).await);
        }
        assert_eq!(seen, [0.0, 0.0, 0.0, 4.0, 4.0, 4.0, 4.0, 0.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn failures_from_before_a_repair_do_not_count() {
        let (mut calls, start) = (RecentCalls::default(), Instant::now());
        failures_after(&mut calls, start, 1, 0).await;
        let repaired = Instant::now() + Duration::from_secs(5);
        assert_eq!(failures_after(&mut calls, repaired, 1, 7).await, 0.0);
        assert_eq!(failures_after(&mut calls, repaired, 1, 9).await, 2.0);
    }
}
