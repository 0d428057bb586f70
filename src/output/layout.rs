//! How findings and notes look in a terminal, for every command.

use anstyle::{AnsiColor, Style};
use textwrap::{Options, WordSplitter, core::display_width};

use crate::model::{Bypass, Finding, Fix, Severity, Step, text::one_line};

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BypassDetail {
    PatchOnly,
    WithUndo,
    /// With the undo too.
    WithBackup,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// A warning takes one line, and so does a webhook with nothing to report.
    Normal,
    /// Every webhook is shown with all its findings and its replicas.
    Verbose,
}

impl Detail {
    pub fn from_flag(verbose: bool) -> Self {
        if verbose { Self::Verbose } else { Self::Normal }
    }
}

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
        let style = match finding.severity {
            Severity::Error => RED,
            Severity::Warning => YELLOW,
            Severity::Info => BOLD,
        };
        let code = format!("  {style}{}{style:#}  ", finding.code.as_str());
        let bypass = finding.bypass.as_deref();
        let bypass =
            bypass.map(|bypass| self.bypass(bypass, &finding.fix, BypassDetail::WithBackup));
        self.prose(&code, "    ", &finding.located_message())
            + &self.evidence(finding)
            + &self.fix(&finding.fix)
            + &bypass.unwrap_or_default()
    }

    pub(super) fn evidence(self, finding: &Finding) -> String {
        self.labelled("evidence", finding.evidence.iter().cloned().map(Step::Say))
    }

    pub(super) fn fix(self, fix: &Fix) -> String {
        self.labelled("fix", fix.steps().iter().cloned())
    }

    /// What `fix` has shown already is left out. Every command has a line of its own, so that the
    /// whole line can be copied.
    pub(super) fn bypass(self, bypass: &Bypass, fix: &Fix, detail: BypassDetail) -> String {
        let is_in_fix = fix.commands().any(|shown| *shown == bypass.patch);
        let fate = bypass
            .restored_by
            .as_ref()
            .filter(|&fate| !fix.steps().contains(&Step::Say(fate.clone())));
        let lead = match (detail, is_in_fix) {
            (BypassDetail::PatchOnly, true) => "The next check prints the undo of the bypass.",
            (BypassDetail::PatchOnly, false) => {
                "This lets the writes pass unchecked. The next check prints its undo."
            }
            (BypassDetail::WithUndo | BypassDetail::WithBackup, _) => &bypass.protection_lost,
        };
        let words = fate.map_or(lead.into(), |fate| format!("{lead} {fate}"));
        let backup = (detail == BypassDetail::WithBackup).then_some(&bypass.backup);
        let commands = backup.into_iter().chain([&bypass.patch]).filter(|_| !is_in_fix);
        let steps = [Step::Say(words)].into_iter().chain(commands.cloned().map(Step::Run));
        let when =
            "Once it is fixed, run this. admitwatch missed then lists what got in unchecked.";
        let undo = [Step::Say(when.into()), Step::Run(bypass.undo.clone())];
        self.labelled("bypass", steps)
            + &self.labelled("undo", undo.into_iter().filter(|_| detail != BypassDetail::PatchOnly))
    }

    /// Whether a line, which may have colours, needs no wrapping.
    pub(super) fn fits(self, line: &str) -> bool {
        self.wrap_width().is_none_or(|width| display_width(line) <= width)
    }

    /// Leaves out the words that would go on a second line.
    pub(super) fn cut_to_one_line(self, lead: &str, words: &str) -> String {
        let whole = format!("{lead}{}", one_line(words));
        if self.fits(&whole) {
            return whole + "\n";
        }
        let narrower =
            Self { width: self.width.map(|width| width.saturating_sub(1).max(MIN_WRAP_WIDTH)) };
        format!("{}…\n", narrower.prose(lead, "", words).lines().next().unwrap_or_default())
    }

    fn wrap_width(self) -> Option<usize> {
        self.width.filter(|width| *width >= MIN_WRAP_WIDTH)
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
        let Some(width) = self.wrap_width() else {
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
    use crate::model::{Code, Command};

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
