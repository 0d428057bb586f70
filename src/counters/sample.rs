//! Reads the series that we need from the API server's metrics.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    client::{Client, ClientError},
    model::Kind,
};

/// What one API server has counted over some time.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// When the API server's process started. It tells apart several servers behind one address, and
    /// one server before and after a restart.
    pub server_started: Option<Timestamp>,
    pub over: Duration,
    /// The metrics do not name the configuration, so webhooks of one kind and name are counted as one.
    pub(super) webhooks: HashMap<(Kind, String), Counts>,
    /// By API group, resource and subresource.
    pub(super) requests: HashMap<[String; 3], Counts>,
    /// By CRD and the version that was converted to.
    pub(super) conversions: HashMap<(String, String), Counts>,
}

pub(super) type Counts = BTreeMap<Counter, f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Counter {
    Allowed,
    Denied,
    DeniedWithServerError,
    FailedClosed,
    FailedOpen,
    /// Calls that failed open after an HTTP status which the object may have caused.
    FailedOpenWithHttpError,
    UnusableAnswers,
    ConditionErrors,
    ConditionExclusions,
    Seconds,
    /// Calls that took at most this many milliseconds.
    EndedWithin(u32),

    /// Requests that the API server cut off, because their caller's time was up.
    Terminated,
    AnsweredWithTimeout,
    DryRuns,
    DryRunsForbidden,
    DryRunsWithServerError,
}

/// The sample covers the time since the API server started.
pub async fn read(client: &Client) -> Result<Sample, ClientError> {
    let mut sample = Sample::default();
    client.read_metrics(|line| sample.add_line(line).unwrap_or_default()).await?;
    let started = sample.server_started.ok_or_else(|| {
        ClientError::Unusable("its metrics do not say when the process started".into())
    })?;
    sample.over = Timestamp::now().duration_since(started).try_into().unwrap_or_default();
    Ok(sample)
}

/// One line of the metrics.
struct Series<'a> {
    labels: &'a str,
    value: f64,
}

impl<'a> Series<'a> {
    /// No value of the labels that we read can hold a comma or a quote.
    fn label(&self, name: &str) -> &'a str {
        let mut pairs = self.labels.split(',').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| *key == name).map_or("", |(_, value)| value.trim_matches('"'))
    }
}

impl Sample {
    /// `None` for a line that we do not need.
    pub fn add_line(&mut self, line: &[u8]) -> Option<()> {
        let line = str::from_utf8(line).ok()?.trim_end();
        if let Some(seconds) = line.strip_prefix("process_start_time_seconds ") {
            let milliseconds = seconds.parse::<f64>().ok()? * 1000.0;
            self.server_started = Timestamp::from_millisecond(milliseconds as i64).ok();
        }
        let (metric, rest) = line.strip_prefix("apiserver_")?.split_once('{')?;
        let (labels, value) = rest.rsplit_once("} ")?;
        let series = Series { labels, value: value.parse().ok().filter(|value| *value > 0.0)? };
        let owned = |name| series.label(name).to_owned();
        let (counts, counters) = if let Some(metric) = metric.strip_prefix("admission_") {
            let counter = admission_counter(metric, &series)?;
            let is_mutating = series.label("type") == "admit";
            let kind = if is_mutating { Kind::Mutating } else { Kind::Validating };
            (self.webhooks.entry((kind, owned("name"))).or_default(), [Some(counter), None])
        } else if metric == "crd_conversion_webhook_duration_seconds_count" {
            let counter = conversion_counter(&series)?;
            let key = (owned("crd_name"), owned("to_version"));
            (self.conversions.entry(key).or_default(), [Some(counter), None])
        } else {
            let counters = request_counters(metric, &series)?;
            let key = ["group", "resource", "subresource"].map(owned);
            (self.requests.entry(key).or_default(), counters)
        };
        for counter in counters.into_iter().flatten() {
            *counts.entry(counter).or_default() += series.value;
        }
        Some(())
    }

    /// What was counted since `earlier`. `None` if the two samples are from different servers.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let mut added = self.clone();
        added.add_scaled(earlier, -1.0);
        added.over = self.over.saturating_sub(earlier.over);
        let all = added.webhooks.values().chain(added.requests.values());
        let mut values = all.chain(added.conversions.values()).flat_map(Counts::values);
        // Two servers can have started at the same time. Then a counter can seem to go down.
        let is_same_server =
            self.server_started == earlier.server_started && values.all(|v| *v > 0.0);
        is_same_server.then_some(added)
    }

    pub fn add(&mut self, more: &Self) {
        self.add_scaled(more, 1.0);
    }

    fn add_scaled(&mut self, other: &Self, factor: f64) {
        add_counts(&mut self.webhooks, &other.webhooks, factor);
        add_counts(&mut self.requests, &other.requests, factor);
        add_counts(&mut self.conversions, &other.conversions, factor);
    }
}

/// Counts that come to zero are dropped, so the difference of two samples takes little memory.
fn add_counts<Key>(sum: &mut HashMap<Key, Counts>, more: &HashMap<Key, Counts>, factor: f64)
where
    Key: Clone + Eq + std::hash::Hash,
{
    for (key, counts) in more {
        let own = sum.entry(key.clone()).or_default();
        for (counter, value) in counts {
            *own.entry(*counter).or_default() += factor * value;
        }
        own.retain(|_, value| value.abs() > 1e-6);
    }
    sum.retain(|_, counts| !counts.is_empty());
    sum.shrink_to_fit();
}

fn admission_counter(metric: &str, series: &Series) -> Option<Counter> {
    let not_rejected = series.label("rejected") == "false";
    Some(match (metric, series.label("error_type")) {
        ("webhook_request_total", _) if not_rejected => match series.label("code") {
            "200" => Counter::Allowed,
            "400" | "422" | "500" => Counter::FailedOpenWithHttpError,
            _ => return None,
        },
        ("webhook_rejection_count", "no_error") => match series.label("rejection_code") >= "500" {
            true => Counter::DeniedWithServerError,
            false => Counter::Denied,
        },
        ("webhook_rejection_count", "calling_webhook_error") => Counter::FailedClosed,
        ("webhook_rejection_count", "apiserver_internal_error") => Counter::UnusableAnswers,
        ("webhook_fail_open_count", _) => Counter::FailedOpen,
        // Rejected calls are left out, because those that timed out would look like slow answers.
        ("webhook_admission_duration_seconds_sum", _) if not_rejected => Counter::Seconds,
        ("webhook_admission_duration_seconds_bucket", _) if not_rejected => {
            Counter::EndedWithin((series.label("le").parse::<f64>().ok()? * 1000.0).round() as u32)
        }
        _ if series.label("kind") != "webhook" => return None,
        ("match_condition_evaluation_errors_total", _) => Counter::ConditionErrors,
        ("match_condition_exclusions_total", _) => Counter::ConditionExclusions,
        _ => return None,
    })
}

fn conversion_counter(series: &Series) -> Option<Counter> {
    // A conversion to the same version is counted too, although the webhook may not have been called.
    let changes_version = series.label("from_version") != series.label("to_version");
    match series.label("succeeded") {
        "true" => changes_version.then_some(Counter::Allowed),
        _ => Some(Counter::FailedClosed),
    }
}

fn request_counters(metric: &str, series: &Series) -> Option<[Option<Counter>; 2]> {
    let is_total = match metric {
        "request_total" => true,
        "request_terminations_total" => false,
        _ => return None,
    };
    let (verb, code) = (series.label("verb"), series.label("code"));
    if matches!(verb, "GET" | "LIST" | "WATCH") {
        return None;
    }
    // Flux and Argo CD try each change as a dry run of an apply, and their failures are real ones.
    let may_be_test_write = series.label("dry_run") == "All" && matches!(verb, "POST" | "PATCH");
    Some(match code {
        "504" if is_total => [Some(Counter::AnsweredWithTimeout), None],
        "504" => [Some(Counter::Terminated), None],
        _ if !may_be_test_write => return None,
        "403" => [Some(Counter::DryRuns), Some(Counter::DryRunsForbidden)],
        _ if code >= "500" => [Some(Counter::DryRuns), Some(Counter::DryRunsWithServerError)],
        _ => [Some(Counter::DryRuns), None],
    })
}
