//! A progress line on standard error. It is shown only on a terminal, and is cleared when it is dropped.

use std::{
    io::Write,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// The progress line that is on the terminal. Two would overwrite each other, so a later one stays
/// hidden. For example, a check of several contexts shows its own line, and not that of each context.
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn shown() -> MutexGuard<'static, Option<ProgressBar>> {
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Hides the progress line while `print` writes ordinary output.
pub fn make_room_for<T>(print: impl FnOnce() -> T) -> T {
    let bar = shown().clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

pub struct Progress(ProgressBar);

impl Progress {
    pub fn with_message(message: String) -> Self {
        let progress = Self::new(0, "{wide_msg}");
        progress.set_message(|| message);
        progress
    }

    /// `template` can hold `{pos}` and `{len}`.
    pub fn new(steps: usize, template: &str) -> Self {
        let bar = ProgressBar::new(steps as u64);
        if let Ok(style) = ProgressStyle::with_template(&format!("{{spinner}} {template}")) {
            bar.set_style(style);
        }
        let mut shown = shown();
        // Debug lines go to the same place, and would be mixed up with it.
        if shown.is_some() || tracing::enabled!(tracing::Level::DEBUG) {
            bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
            *shown = Some(bar.clone());
        }
        Self(bar)
    }

    pub fn step(&self) {
        self.0.inc(1);
    }

    /// `message` is called only if the line is shown.
    pub fn set_message(&self, message: impl FnOnce() -> String) {
        if !self.0.is_hidden() {
            self.0.set_message(message());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        shown().take_if(|_| !self.0.is_hidden());
        self.0.finish_and_clear();
    }
}

/// Writes an ordinary line to standard error. A write error is ignored, so that the command can still
/// print its result if standard error is closed.
pub fn tell(line: &str) {
    let _ = make_room_for(|| writeln!(std::io::stderr(), "{}", crate::model::text::one_line(line)));
}
