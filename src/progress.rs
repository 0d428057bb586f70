//! A line of progress on standard error. It is shown only on a terminal, and goes when it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

pub struct Progress(ProgressBar);

impl Progress {
    pub fn with_message(message: String) -> Self {
        let progress = Self::new(0, "{wide_msg}");
        progress.0.set_message(message);
        progress
    }

    /// `template` can hold `{pos}` and `{len}`.
    pub fn new(steps: usize, template: &str) -> Self {
        let bar = ProgressBar::new(steps as u64);
        if let Ok(style) = ProgressStyle::with_template(&format!("{{spinner}} {template}")) {
            bar.set_style(style);
        }
        // Debug lines go to the same place, and would be mixed up with it.
        if tracing::enabled!(tracing::Level::DEBUG) {
            bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self(bar)
    }

    pub fn step(&self) {
        self.0.inc(1);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
