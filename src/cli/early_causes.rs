//! Shows each cause on the terminal as soon as it is found, while other webhooks still hang.

use std::{
    cell::RefCell,
    io::{self, IsTerminal},
};

use super::output::{layout_of_stderr, print_to_stderr};
use crate::{
    model::{Report, RootCause, without_repeats},
    output::cause_lines,
};

pub struct EarlyCauses {
    shown: RefCell<Vec<RootCause>>,
}

impl EarlyCauses {
    /// `None` unless standard error is a terminal.
    pub fn on_terminal() -> Option<Self> {
        io::stderr().is_terminal().then(|| Self { shown: RefCell::default() })
    }

    pub fn show_new(&self, causes: &[RootCause]) {
        let mut shown = self.shown.borrow_mut();
        for cause in causes {
            // A cause is shown again if another webhook of the same Service makes it fail closed or block
            // vital resources.
            let says_the_same = |old: &RootCause| {
                is_same_fault(old, cause)
                    && old.failure_policy == cause.failure_policy
                    && old.blocks.vital == cause.blocks.vital
            };
            if !shown.iter().any(says_the_same) {
                print_to_stderr(&cause_lines::preliminary(cause, layout_of_stderr()));
                shown.push(cause.clone());
            }
        }
    }

    /// Takes back what was shown and is not in the report.
    pub fn finish(&self, report: &Report) {
        let shown = self.shown.take();
        let cleared =
            shown.iter().filter(|old| !report.causes.iter().any(|new| is_same_fault(old, new)));
        let lines =
            without_repeats(cleared.map(|old| cause_lines::withdrawn(old, layout_of_stderr())));
        if !shown.is_empty() {
            print_to_stderr(&(lines.concat() + "\n"));
        }
    }
}

fn is_same_fault(a: &RootCause, b: &RootCause) -> bool {
    a.backend == b.backend && a.finding.code == b.finding.code
}
