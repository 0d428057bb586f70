//! Reads the API server's own counters of its calls to webhooks, from its metrics.

use std::collections::HashMap;

use crate::{
    client::{Client, ClientError},
    model::Kind,
};

const PREFIX: &str = "apiserver_admission_webhook_";

/// One API server's counters at one moment.
#[derive(Debug, Default)]
pub struct Sample {
    /// When the API server's process started. It tells apart several servers behind one address, and
    /// one server before and after a restart.
    pub server: Option<String>,
    /// The metrics do not name the configuration, so webhooks of one kind and name are counted as one.
    pub webhooks: HashMap<(Kind, String), Counters>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counters {
    pub failed_closed: f64,
    pub failed_open: f64,
    /// Answers that the API server could not use, such as a patch that does not apply.
    pub unusable: f64,
    pub calls: f64,
    pub seconds: f64,
    /// Upper bounds in seconds, each with the number of calls that took no longer.
    pub buckets: Vec<(f64, f64)>,
}

pub async fn sample(client: &Client) -> Result<Sample, ClientError> {
    let mut sample = Sample::default();
    client.read_metrics(|line| sample.add(line).unwrap_or_default()).await?;
    Ok(sample)
}

impl Sample {
    /// `None` for a line that is no webhook's counter.
    fn add(&mut self, line: &[u8]) -> Option<()> {
        if let Some(started) = line.strip_prefix(b"process_start_time_seconds ") {
            self.server = Some(String::from_utf8_lossy(started).trim().to_owned());
        }
        let line = str::from_utf8(line.strip_prefix(PREFIX.as_bytes())?).ok()?;
        let (metric, rest) = line.split_once('{')?;
        let (labels, value) = rest.rsplit_once("} ")?;
        let value: f64 = value.trim().parse().ok()?;
        // Webhook names are DNS names, and no other value here holds a comma or a quote.
        let label = |name: &str| {
            let mut pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.trim_matches('"'))
        };
        let kind = if label("type")? == "admit" { Kind::Mutating } else { Kind::Validating };
        let counters = self.webhooks.entry((kind, label("name")?.to_owned())).or_default();
        match (metric, label("error_type")) {
            ("rejection_count", Some("calling_webhook_error")) => counters.failed_closed += value,
            ("rejection_count", Some("apiserver_internal_error")) => counters.unusable += value,
            ("fail_open_count", _) => counters.failed_open += value,
            ("admission_duration_seconds_count", _) => counters.calls += value,
            ("admission_duration_seconds_sum", _) => counters.seconds += value,
            ("admission_duration_seconds_bucket", _) => {
                let bound: f64 = label("le")?.parse().ok()?;
                match counters.buckets.iter_mut().find(|(known, _)| *known == bound) {
                    Some((_, calls)) => *calls += value,
                    None => counters.buckets.push((bound, value)),
                }
            }
            _ => {}
        }
        Some(())
    }
}

impl Counters {
    /// What was added since `earlier`. `None` if a counter went down, which means that the two samples
    /// are from different servers.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let added = self.combined(earlier, -1.0);
        let counts = [added.failed_closed, added.failed_open, added.unusable, added.calls];
        counts.iter().all(|count| *count >= 0.0).then_some(added)
    }

    pub fn plus(&self, more: &Self) -> Self {
        self.combined(more, 1.0)
    }

    fn combined(&self, other: &Self, sign: f64) -> Self {
        let theirs =
            |bound: f64| other.buckets.iter().find(|(b, _)| *b == bound).map_or(0.0, |b| b.1);
        Self {
            failed_closed: self.failed_closed + sign * other.failed_closed,
            failed_open: self.failed_open + sign * other.failed_open,
            unusable: self.unusable + sign * other.unusable,
            calls: self.calls + sign * other.calls,
            seconds: self.seconds + sign * other.seconds,
            buckets: self
                .buckets
                .iter()
                .map(|&(bound, calls)| (bound, calls + sign * theirs(bound)))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_up_operations_and_leaves_denials_out() {
        let mut sample = Sample::default();
        for line in [
            r#"rejection_count{error_type="calling_webhook_error",name="a.io",operation="CREATE",type="admit"} 2"#,
            r#"rejection_count{error_type="calling_webhook_error",name="a.io",operation="UPDATE",type="admit"} 1e+01"#,
            r#"rejection_count{error_type="no_error",name="a.io",operation="CREATE",type="admit"} 50"#,
            r#"fail_open_count{name="a.io",type="validating"} 4"#,
        ] {
            sample.add(format!("{PREFIX}{line}\n").as_bytes());
        }
        sample.add(b"process_start_time_seconds 1.7e+09\n");
        let of = |kind| &sample.webhooks[&(kind, "a.io".to_owned())];
        assert_eq!((of(Kind::Mutating).failed_closed, of(Kind::Mutating).failed_open), (12.0, 0.0));
        assert_eq!(of(Kind::Validating).failed_open, 4.0);
        assert_eq!(sample.server.as_deref(), Some("1.7e+09"));
    }
}
