//! Fills in when a cause began from the monitor's own history, if nothing in the cluster shows it.

use jiff::Timestamp;

use crate::model::{History, RootCause};

pub fn fill_in(causes: &mut [RootCause]) {
    for cause in causes.iter_mut().filter(|cause| cause.since.is_none()) {
        cause.since =
            cause.webhooks.iter().filter_map(|webhook| broken_since(&webhook.history)).min();
    }
}

/// A change between failing and degraded does not end an outage.
fn broken_since(history: &History) -> Option<Timestamp> {
    let outage = history.changes.iter().rev().take_while(|(_, status)| status.is_broken());
    Timestamp::from_second(outage.last()?.0.as_second()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Status::{self, *};

    fn after(statuses: &[Status]) -> Option<i64> {
        let mut history = History::default();
        for (second, &status) in (0..).zip(statuses) {
            history.record_change(Timestamp::from_second(second).unwrap(), status);
        }
        broken_since(&history).map(|since| since.as_second())
    }

    #[test]
    fn only_the_outage_that_still_lasts_counts() {
        assert_eq!(after(&[Failing, Healthy, Degraded, Failing]), Some(2));
        assert_eq!(after(&[Failing, Unknown, Failing]), Some(2));
        assert_eq!(after(&[Failing]), Some(0));
        assert_eq!(after(&[Failing, Healthy]), None);
    }
}
