//! A finding's fix, split into prose and the commands that get a copy button.

#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    Prose(&'a str),
    Commands(String),
}

pub fn parts(fix: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    for line in fix.lines().filter(|line| !line.is_empty()) {
        match (line.strip_prefix("  "), parts.last_mut()) {
            (Some(command), Some(Part::Commands(earlier))) => earlier.extend(["\n", command]),
            (Some(command), _) => parts.push(Part::Commands(command.into())),
            (None, _) => parts.push(Part::Prose(line)),
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::{Part::*, *};

    #[test]
    fn indented_lines_are_copied_together() {
        assert_eq!(
            parts("Do:\n  a \\\n    b\nOr:\n  c"),
            [Prose("Do:"), Commands("a \\\n  b".into()), Prose("Or:"), Commands("c".into())]
        );
    }
}
