//! How findings and notes look in a terminal, for every command.

use anstyle::{AnsiColor, Style};
use textwrap::{Options, WordSplitter};

use crate::model::{Bypass, Command, Finding, Severity, Step, text::one_line, without_repeats};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default();
const COMMAND: Style = AnsiColor::Cyan.on_default();

/// If more webhooks or objects than this have nothing to report, they are only counted.
pub const MAX_LISTED_WITHOUT_PROBLEMS: usize = 20;
const LABEL_WIDTH: usize = 9;
/// Below this width, wrapping is left to the terminal, because indented lines would be too short to
/// read.
const MIN_WRAP_WIDTH: usize = 40;

#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// The number of columns at which prose is wrapped. `None` leaves each sentence on one line, as a
    /// log or `grep` needs it.
    pub width: Option<usize>,
}

impl Layout {
    pub(super) fn notes(self, notes: &[String]) -> String {
        notes
            .iter()
            .map(|note| self.prose(&format!("{DIM}note:{DIM:#} "), "      ", note))
            .collect()
    }

    /// A finding with its evidence, its fix and its bypass (the commands that let writes past the
    /// webhook until it is fixed).
    pub(super) fn finding(self, finding: &Finding) -> String {
        self.statement(finding) + &self.fixes(&[finding])
    }

    /// What was found, and the evidence.
    pub(super) fn statement(self, finding: &Finding) -> String {
        let style = match finding.severity {
            Severity::Error => RED,
            Severity::Warning => YELLOW,
            Severity::Info => BOLD,
        };
        let place =
            finding.location.as_ref().map(|location| format!("{location}: ")).unwrap_or_default();
        let code = format!("  {style}{}{style:#}  ", finding.code.as_str());
        self.prose(&code, "    ", &format!("{place}{}", finding.message))
            + &self.labelled("evidence", finding.evidence.iter().cloned().map(Step::Say))
    }

    /// Formats the fixes of findings that share a cause. They differ only in the webhook that a
    /// command names, so each sentence is printed once, followed by the commands for all of them.
    pub(super) fn fixes(self, findings: &[&Finding]) -> String {
        let mut steps: Vec<_> =
            findings.iter().flat_map(|finding| finding.fix.steps().iter().enumerate()).collect();
        steps.sort_by_key(|(position, _)| *position);
        let steps = steps.into_iter().map(|(_, step)| step.clone());

        let bypasses = || findings.iter().filter_map(|finding| finding.bypass.as_deref());
        let commands =
            |command: fn(&Bypass) -> &Command| bypasses().map(command).cloned().map(Step::Run);
        let costs = bypasses()
            .map(|b| &b.protection_lost)
            .chain(bypasses().filter_map(|b| b.restored_by.as_ref()));
        let bypass = costs
            .cloned()
            .map(Step::Say)
            .chain(commands(|b| &b.backup))
            .chain(commands(|b| &b.patch));

        self.labelled("fix", without_repeats(steps))
            + &self.labelled("bypass", without_repeats(bypass))
            + &self.labelled("undo", without_repeats(commands(|b| &b.undo)))
    }

    /// The label is printed before the first line. A command is never wrapped, so that it can be
    /// pasted.
    pub(super) fn labelled(self, label: &str, steps: impl IntoIterator<Item = Step>) -> String {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        let lines = labels.zip(steps).map(|(label, step)| {
            let lead = format!("    {DIM}{label:LABEL_WIDTH$}{DIM:#}");
            match step {
                Step::Say(words) => self.prose(&lead, &" ".repeat(4 + LABEL_WIDTH), &words),
                Step::Run(command) => format!("{lead}  {COMMAND}{command}{COMMAND:#}\n"),
            }
        });
        lines.collect()
    }

    /// `lead` starts the first line, and `indent` each further one.
    pub(super) fn prose(self, lead: &str, indent: &str, words: &str) -> String {
        let words = one_line(words);
        let Some(width) = self.width.filter(|width| *width >= MIN_WRAP_WIDTH) else {
            return format!("{lead}{words}\n");
        };
        // Kubernetes names can be long and contain dashes. They are never split, so that they can
        // be copied.
        let options =
            Options::new(width).break_words(false).word_splitter(WordSplitter::NoHyphenation);
        textwrap::fill(&words, options.initial_indent(lead).subsequent_indent(indent)) + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Code, Fix};

    #[test]
    fn prose_is_wrapped_and_a_command_or_a_name_is_not() {
        let name = "a-very-long-name-of-a-webhook-that-is-wider-than-the-terminal";
        let fix = Fix::say("Read the log of the pod that has failed most often:")
            .then_run(Command::kubectl(&["logs", name]));
        let finding =
            Finding::new(Code::HttpError, format!("The only replica of {name} fails."), fix);
        let shown =
            |width| anstream::adapter::strip_str(&Layout { width }.finding(&finding)).to_string();
        let expected = [
            "  http-error  The only replica of",
            &format!("    {name}"),
            "    fails.",
            "    fix      Read the log of the pod",
            "             that has failed most often:",
            &format!("               kubectl logs {name}"),
        ];
        assert_eq!(shown(Some(40)).lines().collect::<Vec<_>>(), expected);
        assert_eq!(shown(None).lines().count(), 3);
    }
}
