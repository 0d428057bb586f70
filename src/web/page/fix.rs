//! A fix as the page shows it. Commands that follow each other share one copy button.

use crate::model::{Fix, Step};

#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    Prose(&'a str),
    Commands(String),
}

pub fn parts(fix: &Fix) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    for step in fix.steps() {
        match (step, parts.last_mut()) {
            (Step::Run(command), Some(Part::Commands(earlier))) => {
                earlier.push_str(&format!("\n{command}"))
            }
            (Step::Run(command), _) => parts.push(Part::Commands(command.to_string())),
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
            parts(&fix),
            [
                Prose("Do:"),
                Commands("kubectl a\nkubectl b".into()),
                Prose("Or:"),
                Commands("kubectl c".into())
            ]
        );
    }
}
