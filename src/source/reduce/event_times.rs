//! When an Event occurred. Which fields say so depends on the API that wrote it.

use jiff::Timestamp;
use serde::Deserialize;

use super::metadata::time;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EventTimes {
    #[serde(deserialize_with = "time")]
    first_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "time")]
    last_timestamp: Option<Timestamp>,
    /// An Event that was written through `events.k8s.io` has these two instead.
    #[serde(deserialize_with = "time")]
    event_time: Option<Timestamp>,
    series: Option<EventSeries>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EventSeries {
    #[serde(deserialize_with = "time")]
    last_observed_time: Option<Timestamp>,
}

impl EventTimes {
    pub fn first(&self) -> Option<Timestamp> {
        self.first_timestamp.or(self.event_time)
    }

    pub fn last(&self) -> Option<Timestamp> {
        let of_series = self.series.as_ref().and_then(|series| series.last_observed_time);
        self.last_timestamp.max(of_series).max(self.event_time)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::source::reduce::{Object, ObjectKind, reduce};

    #[test]
    fn a_pods_warning_has_a_time_whichever_api_wrote_it() {
        let (early, late) = ("2030-01-01T00:00:00.000000Z", "2030-01-02T00:00:00.000000Z");
        for event in [
            json!({"firstTimestamp": early, "lastTimestamp": late, "eventTime": null}),
            json!({"lastTimestamp": null, "eventTime": late}),
            json!({"eventTime": early, "series": {"count": 2, "lastObservedTime": late}}),
        ] {
            let Ok(Object::PodWarning(warning)) =
                reduce(ObjectKind::PodWarning, &event.to_string(), None)
            else {
                panic!("{event}")
            };
            assert_eq!(warning.last_seen, Some(late.parse().unwrap()), "{event}");
        }
    }
}
