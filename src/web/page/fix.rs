//! A fix as the page shows it. Commands that follow each other share one copy button.

use crate::model::{Fix, Step};

#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    Prose(&'a str),
    /// `name` tells its copy button from the others: "fix", then "fix 2".
    Commands {
        name: String,
        commands: String,
    },
}

pub fn parts<'a>(fix: &'a Fix, name: &str) -> Vec<Part<'a>> {
    let mut parts = Vec::new();
    let mut buttons = 0;
    for step in fix.steps() {
        match (step, parts.last_mut()) {
            (Step::Run(command), Some(Part::Commands { commands, .. })) => {
                commands.push_str(&format!("\n{command}"))
            }
            (Step::Run(command), _) => {
                buttons += 1;
                let name = if buttons == 1 { name.into() } else { format!("{name} {buttons}") };
                parts.push(Part::Commands { name, commands: command.to_string() })
            }
            (Step::Say(words), _) => parts.push(Part::Prose(words)),
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::{Part::*, *};
    use crate::model::Command;

    #[test]
    fn commands_in_a_row_are_copied_together() {
        let kubectl = |verb| Command::kubectl(&[verb]);
        let fix = Fix::say("Do:")
            .then_run(kubectl("a"))
            .then_run(kubectl("b"))
            .then_say("Or:")
            .then_run(kubectl("c"));
        assert_eq!(
            parts(&fix, "fix"),
            [
                Prose("Do:"),
                Commands { name: "fix".into(), commands: "kubectl a\nkubectl b".into() },
                Prose("Or:"),
                Commands { name: "fix 2".into(), commands: "kubectl c".into() }
            ]
        );
    }
}
