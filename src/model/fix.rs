//! What to do about a finding: sentences to read, and commands to paste.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{
    command::{Command, KubeContext},
    text,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// One line of prose.
    Say(String),
    Run(Command),
}

impl Step {
    fn as_command(&self) -> Option<&Command> {
        match self {
            Self::Say(_) => None,
            Self::Run(command) => Some(command),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fix(Vec<Step>);

impl Fix {
    pub fn say(words: impl AsRef<str>) -> Self {
        // Most long-lived fixes have one step, and the first push to an empty `Vec` would allocate room
        // for four.
        Self(Vec::with_capacity(1)).then_say(words)
    }

    /// Adds a sentence, with its line breaks removed. In the JSON form an indented line is a
    /// command, so a line break would let text from a cluster pose as one.
    pub fn then_say(mut self, words: impl AsRef<str>) -> Self {
        self.0.push(Step::Say(text::one_line(words.as_ref())));
        self
    }

    /// Takes a command, or an `Option` of one.
    pub fn then_run(mut self, command: impl Into<Option<Command>>) -> Self {
        self.0.extend(command.into().map(Step::Run));
        self
    }

    pub fn then(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.0.iter().filter_map(Step::as_command)
    }

    /// One fix for several webhooks. Most of their fixes have the same sentences and differ only in
    /// the webhook that a command names. Each such sentence is said once, followed by the commands
    /// for all of them.
    pub fn combined<'a>(fixes: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut alike: Vec<Vec<&Self>> = Vec::new();
        for fix in fixes {
            match alike.iter_mut().find(|group| group.iter().any(|own| own.reads_like(fix))) {
                Some(group) => group.push(fix),
                None => alike.push(vec![fix]),
            }
        }
        let mut steps = Vec::new();
        for group in alike {
            for (position, step) in
                group.iter().take(1).flat_map(|first| first.0.iter().enumerate())
            {
                let commands = group.iter().filter_map(|fix| fix.0.get(position)?.as_command());
                match step {
                    Step::Say(_) => steps.push(step.clone()),
                    Step::Run(_) => {
                        steps.extend(
                            Command::combined(commands.cloned()).into_iter().map(Step::Run),
                        );
                    }
                }
            }
        }
        Self(steps)
    }

    /// Joins the commands that follow each other, so that one paste runs them all.
    pub fn with_commands_joined(self) -> Self {
        let runs = self.0.chunk_by(|a, b| a.as_command().is_some() && b.as_command().is_some());
        let steps = runs.filter_map(|steps| {
            let commands = steps.iter().filter_map(Step::as_command).cloned();
            commands.reduce(Command::and_then).map(Step::Run).or(steps.first().cloned())
        });
        Self(steps.collect())
    }

    fn reads_like(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().zip(&other.0).all(|pair| match pair {
                (Step::Run(_), Step::Run(_)) => true,
                (own, other) => own == other,
            })
    }

    pub fn set_context(&mut self, context: &KubeContext) {
        for step in &mut self.0 {
            if let Step::Run(command) = step {
                command.set_context(context);
            }
        }
    }
}

impl From<&str> for Fix {
    fn from(words: &str) -> Self {
        Self::say(words)
    }
}

impl From<String> for Fix {
    fn from(words: String) -> Self {
        Self::say(words)
    }
}

/// A line for each step, with commands indented by two spaces. The JSON output holds this string,
/// and the format has been released, so it must not change.
impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.0.iter().map(|step| match step {
            Step::Say(words) => words.clone(),
            Step::Run(command) => format!("  {command}"),
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

impl Serialize for Fix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_is_indented() {
        let fix = Fix::say("  See a/b\n  touch marker\n").then_run(Command::kubectl(&["version"]));
        assert_eq!(fix.to_string(), "See a/b   touch marker\n  kubectl version");
    }
}
