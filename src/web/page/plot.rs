//! Plots the latency of recent probes as dots, below a line that marks the timeout.

use std::time::Duration;

use super::latency::format_latency;
use crate::model::{History, text};

// The plot's area within the SVG viewBox in webhook.html.
const LEFT: f32 = 48.0;
const WIDTH: f32 = 304.0;
const FLOOR: f32 = 90.0;
const HEIGHT: f32 = 80.0;

pub struct Plot {
    /// An SVG path of zero-length lines, which round line caps turn into dots.
    pub dots: String,
    /// The time between the oldest probe, at the left edge, and the newest.
    pub span: String,
    pub caption: String,
}

impl Plot {
    pub fn new(history: &History, timeout: Duration) -> Option<Self> {
        let probes = &history.latencies;
        let times = probes.iter().map(|&(at, _)| at);
        let newest = times.clone().max()?;
        let span = newest.abs_diff(times.min()?).max(1);
        let dot = |&(at, seconds): &(i64, f32)| {
            let x = LEFT + WIDTH * (1.0 - newest.abs_diff(at) as f32 / span as f32);
            let y = FLOOR - HEIGHT * (seconds / timeout.as_secs_f32()).min(1.0);
            format!("M{x:.0} {y:.0}h0")
        };
        let slowest = probes.iter().map(|&(_, seconds)| seconds).fold(0.0, f32::max);
        Some(Self {
            dots: probes.iter().map(dot).collect(),
            span: text::duration(Duration::from_secs(span)),
            caption: format!(
                "Slowest of {}: {}, {:.0}% of the timeout.",
                text::count(probes.len(), "probe"),
                format_latency(&Duration::try_from_secs_f32(slowest).ok()),
                100.0 * slowest / timeout.as_secs_f32()
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_runs_to_the_right_and_the_timeout_is_the_ceiling() {
        let latencies = [(100, 0.0), (110, 5.0), (120, 12.0)].into();
        let history = History { latencies, ..History::default() };
        let plot = Plot::new(&history, Duration::from_secs(10)).unwrap();
        assert_eq!(plot.dots, "M48 90h0M200 50h0M352 10h0");
        assert_eq!(plot.caption, "Slowest of 3 probes: 12 s, 120% of the timeout.");
        assert!(Plot::new(&History::default(), Duration::from_secs(10)).is_none());
    }
}
