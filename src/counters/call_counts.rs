//! Extracts the call counts of one webhook from a sample of the API server's metrics.

use std::{collections::HashMap, time::Duration};

use super::{
    latency::Latency,
    sample::{Counter, Counts, Sample},
};
use crate::model::{Admission, ConvertedResource, FailurePolicy, Kind, Role, Snapshot, Webhook};

/// The two counters of one request are not read at the same instant, so under load they differ a little.
const ALLOWANCE_FOR_LAG: f64 = 1.25;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallCounts {
    pub over: Duration,
    /// For a conversion webhook, these are the conversions that worked.
    pub allowed: f64,
    pub denied: f64,
    /// The denials with a 5xx code, which may be the handler's own failures.
    pub denied_with_server_error: f64,
    /// The calls that failed, under either failure policy.
    pub failed: f64,
    /// The calls that failed open after an HTTP error that the object may have caused.
    pub failed_with_http_error: f64,
    /// Answers that the API server could not use, such as a patch that does not apply.
    pub unusable_answers: f64,
    /// A lower bound on the writes for which a match condition ended in an error, and which no
    /// other condition excluded.
    pub condition_errors: f64,
    /// Writes to the webhook's resources that timed out. Any client can cause that with a short
    /// `?timeout=`, so it may not be the webhook's fault.
    pub callers_timed_out: f64,
    pub dry_runs: DryRunCounts,
    pub latency: Latency,
}

/// The dry runs on the webhook's resources. They may be test writes from this or another instance
/// of admitwatch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DryRunCounts {
    all: f64,
    forbidden: f64,
    with_server_error: f64,
}

impl CallCounts {
    pub fn calls(&self) -> f64 {
        self.answered() + self.failed + self.unusable_answers
    }

    pub fn answered(&self) -> f64 {
        self.allowed + self.denied + self.denied_with_server_error
    }

    /// Leaves out the failures that a caller's own timeout may have caused.
    pub fn without_timeouts_of_callers(&self) -> Self {
        Self {
            failed: subtract_with_lag_allowance(self.failed, self.callers_timed_out),
            ..self.clone()
        }
    }

    /// Leaves out the failures that test writes or a caller's own timeout may have caused.
    pub fn without_test_writes_or_caller_timeouts(&self, policy: FailurePolicy) -> Self {
        let DryRunCounts { all, forbidden, with_server_error } = self.dry_runs;
        // When a webhook fails open, the dry run still succeeds. So any dry run may have caused one
        // of its failures.
        let suspected_dry_runs =
            |refused| if policy == FailurePolicy::Ignore { all } else { refused };
        Self {
            failed: subtract_with_lag_allowance(
                self.failed,
                self.callers_timed_out + suspected_dry_runs(with_server_error),
            ),
            denied_with_server_error: subtract_with_lag_allowance(
                self.denied_with_server_error,
                with_server_error,
            ),
            denied: subtract_with_lag_allowance(self.denied, all),
            unusable_answers: subtract_with_lag_allowance(self.unusable_answers, with_server_error),
            condition_errors: subtract_with_lag_allowance(
                self.condition_errors,
                suspected_dry_runs(forbidden),
            ),
            ..self.clone()
        }
    }
}

fn subtract_with_lag_allowance(count: f64, by: f64) -> f64 {
    (count - (by * ALLOWANCE_FOR_LAG).round()).max(0.0)
}

fn count(counts: &Counts, counter: Counter) -> f64 {
    counts.get(&counter).copied().unwrap_or_default()
}

impl Sample {
    /// `None` if nothing was counted for it.
    pub fn counts_for(&self, webhook: &Webhook) -> Option<CallCounts> {
        let counts = match &webhook.role {
            Role::Admission(admission) => self.admission_counts(webhook, admission)?,
            Role::Conversion(crd) => self.conversion_counts(&webhook.id.name, crd)?,
            Role::AggregatedApi(_) => return None,
        };
        Some(CallCounts { over: self.over, ..counts })
    }

    fn admission_counts(&self, webhook: &Webhook, admission: &Admission) -> Option<CallCounts> {
        let own = self.webhooks.get(&(webhook.id.kind, webhook.id.name.clone()))?;
        let covered = self.requests.iter().filter(|([group, resource, subresource], _)| {
            let mut rules = admission.rules.iter();
            rules
                .any(|rule| rule.covers_group(group) && rule.covers_resource(resource, subresource))
        });
        let covered: Vec<_> = covered.map(|(_, counts)| counts).collect();
        let sum_over_requests =
            |counter| covered.iter().map(|counts| count(counts, counter)).sum::<f64>();
        let buckets = own.iter().filter_map(|(counter, calls)| match counter {
            Counter::EndedWithin(u32::MAX) => Some((f64::INFINITY, *calls)),
            Counter::EndedWithin(milliseconds) => Some((f64::from(*milliseconds) / 1000.0, *calls)),
            _ => None,
        });
        // An error is counted for each condition, and also where another condition excludes the write.
        let conditions = admission.match_conditions.len().max(1) as f64;
        let harmless_errors = count(own, Counter::ConditionExclusions) * (conditions - 1.0);
        let failed =
            if webhook.fails_closed() { Counter::FailedClosed } else { Counter::FailedOpen };
        Some(CallCounts {
            over: self.over,
            allowed: count(own, Counter::Allowed),
            denied: count(own, Counter::Denied),
            denied_with_server_error: count(own, Counter::DeniedWithServerError),
            failed: count(own, failed),
            failed_with_http_error: count(own, Counter::FailedOpenWithHttpError),
            // For a webhook with side effects, this counter also counts each dry run that is refused.
            unusable_answers: match admission.supports_dry_run {
                true => count(own, Counter::UnusableAnswers),
                false => 0.0,
            },
            condition_errors: match admission.match_conditions.is_empty() {
                true => 0.0,
                false => ((count(own, Counter::ConditionErrors) - harmless_errors) / conditions)
                    .ceil()
                    .max(0.0),
            },
            callers_timed_out: sum_over_requests(Counter::Terminated)
                .max(sum_over_requests(Counter::AnsweredWithTimeout)),
            dry_runs: DryRunCounts {
                all: sum_over_requests(Counter::DryRuns),
                forbidden: sum_over_requests(Counter::DryRunsForbidden),
                with_server_error: sum_over_requests(Counter::DryRunsWithServerError),
            },
            latency: Latency { seconds: count(own, Counter::Seconds), buckets: buckets.collect() },
        })
    }

    /// The API server also converts to versions that it does not serve, and those failures do no harm.
    fn conversion_counts(&self, name: &str, crd: &ConvertedResource) -> Option<CallCounts> {
        let needed = crd.versions_in_use.iter().filter(|version| {
            crd.served_versions.contains(version) || **version == crd.stored_version
        });
        let each: Vec<_> = needed
            .filter_map(|version| self.conversions.get(&(name.into(), version.clone())))
            .collect();
        let sum = |counter| each.iter().map(|counts| count(counts, counter)).sum();
        let requests = self.requests.iter();
        let with_server_error = requests
            .filter(|([group, resource, _], _)| *group == crd.group && *resource == crd.plural)
            .map(|(_, counts)| count(counts, Counter::DryRunsWithServerError))
            .sum();
        (!each.is_empty()).then(|| CallCounts {
            dry_runs: DryRunCounts { with_server_error, ..DryRunCounts::default() },
            allowed: sum(Counter::Allowed),
            failed: sum(Counter::FailedClosed),
            ..CallCounts::default()
        })
    }
}

/// The webhooks that have the same kind and name as another. The API server's metrics count them
/// together.
pub struct NameSharing<'a>(HashMap<(Kind, &'a str), Vec<&'a Webhook>>);

impl<'a> NameSharing<'a> {
    pub fn in_cluster(snapshot: &'a Snapshot) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for webhook in &snapshot.webhooks {
            by_name.entry((webhook.id.kind, &*webhook.id.name)).or_default().push(&**webhook);
        }
        by_name.retain(|_, webhooks| webhooks.len() > 1);
        Self(by_name)
    }

    /// Returns the other webhooks of this kind and name. Their successful calls share its metrics.
    pub fn others(&self, webhook: &'a Webhook) -> impl Iterator<Item = &'a Webhook> {
        let sharing = self.0.get(&(webhook.id.kind, &webhook.id.name)).into_iter().flatten();
        sharing.copied().filter(|other| other.id != webhook.id)
    }

    /// Returns the other webhooks whose failed calls share its metrics. Each failure policy has a
    /// separate counter.
    pub fn others_with_same_failure_policy(
        &self,
        webhook: &'a Webhook,
    ) -> impl Iterator<Item = &'a Webhook> {
        self.others(webhook).filter(|other| other.failure_policy() == webhook.failure_policy())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    fn sample(lines: &[&str]) -> Sample {
        let mut sample = Sample::default();
        lines.iter().for_each(|line| sample.add_line(line.as_bytes()).unwrap_or_default());
        sample
    }

    fn failures(count: u32) -> String {
        format!(
            r#"apiserver_admission_webhook_rejection_count{{error_type="calling_webhook_error",name="a",type="validating"}} {count}"#
        )
    }

    #[test]
    fn timeouts_of_callers_and_test_writes_are_not_held_against_a_webhook() {
        let request =
            |metric: &str, labels: &str| format!("apiserver_request_{metric}{{{labels}}} 1e+01");
        let failed_with = |request: String| {
            let counts =
                sample(&[&failures(10), &request]).counts_for(&fixture::webhook("a", &json!({})));
            counts.unwrap().without_test_writes_or_caller_timeouts(FailurePolicy::Fail).failed
        };
        for (metric, labels, expected) in [
            ("terminations_total", r#"code="504",resource="pods",verb="POST""#, 0.0),
            ("terminations_total", r#"code="504",resource="secrets",verb="POST""#, 10.0),
            ("terminations_total", r#"code="429",resource="pods",verb="POST""#, 10.0),
            ("total", r#"code="500",dry_run="All",resource="pods",verb="POST""#, 0.0),
            ("total", r#"code="500",dry_run="All",resource="pods",verb="APPLY""#, 10.0),
            ("total", r#"code="500",dry_run="",resource="pods",verb="POST""#, 10.0),
        ] {
            assert_eq!(failed_with(request(metric, labels)), expected, "{metric} {labels}");
        }
    }

    #[test]
    fn only_samples_of_one_server_are_subtracted() {
        let at = |started: &str, count| {
            sample(&[&format!("process_start_time_seconds {started}"), &failures(count)])
        };
        let failed = |later: Sample| {
            Some(
                later
                    .since(&at("1.7e+09", 5))?
                    .counts_for(&fixture::webhook("a", &json!({})))?
                    .failed,
            )
        };
        assert_eq!(failed(at("1.7e+09", 7)), Some(2.0));
        assert_eq!(failed(at("1.8e+09", 7)), None);
        assert_eq!(failed(at("1.7e+09", 4)), None);
    }

    #[test]
    fn a_condition_error_is_harmless_if_another_condition_may_have_excluded_the_write() {
        let errors = |conditions: usize| {
            let line = |metric| {
                format!(
                    r#"apiserver_admission_match_condition_{metric}_total{{kind="webhook",name="a",type="validating"}} 6"#
                )
            };
            let conditions = vec![json!({"name": "c", "expression": "true"}); conditions];
            let webhook = fixture::webhook("a", &json!({"matchConditions": conditions}));
            let counted = sample(&[&line("evaluation_errors"), &line("exclusions")]);
            counted.counts_for(&webhook).unwrap().condition_errors
        };
        assert_eq!([errors(1), errors(2)], [6.0, 0.0]);
    }
}
