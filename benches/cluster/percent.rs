//! The value of `--percent`, which shrinks a benchmark for a trial run.

/// The percentage of the full work that this run does.
#[derive(Clone, Copy)]
pub struct Percent(pub u8);

impl Percent {
    pub fn of(self, full: usize) -> usize {
        (full * usize::from(self.0)).div_ceil(100)
    }
}
