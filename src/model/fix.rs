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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fix(Vec<Step>);

impl Fix {
    pub fn say(words: impl AsRef<str>) -> Self {
        Self::default().then_say(words)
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
