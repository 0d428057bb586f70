//! Text from a cluster, a webhook or a user, made safe to show in a terminal.

use std::time::Duration;

/// One line of at most `limit` characters, with nothing that a terminal would act on.
pub fn excerpt(text: &str, limit: usize) -> String {
    let mut characters = text.trim().chars();
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.push('…');
    }
    printable(&line.replace(['\r', '\n', '\t'], " "))
}

/// All of `text` on one line, with nothing that a terminal would act on.
pub fn one_line(text: &str) -> String {
    excerpt(text, usize::MAX)
}

/// Spells out control characters and the marks that reorder text. Line feeds stay.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && character != '\n') {
            safe.extend(character.escape_unicode());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// The innermost of an error's causes, which is the one that says what happened.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(cause) => root_cause(cause),
        None => excerpt(&error.to_string(), 300),
    }
}

/// The first `shown` items, and how many more there are.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>, shown: usize) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(shown).map(|i| i.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// "1 pod", "2 pods".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A duration in the one unit that suits its size.
pub fn duration(span: Duration) -> String {
    match span.as_secs() {
        0 => format!("{} ms", span.as_millis()),
        seconds @ 1..120 if span.subsec_millis() < 50 => format!("{seconds} s"),
        1..120 => format!("{:.1} s", span.as_secs_f64()),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_become_text() {
        assert_eq!(excerpt("a\x1b[2J\nb\u{202e}", 80), r"a\u{1b}[2J b\u{202e}");
        assert_eq!(excerpt("ääää", 2), "ää…");
    }

    #[test]
    fn long_lists_and_durations_are_shortened() {
        assert_eq!(list(1..=5, 2), "1, 2 and 3 more");
        assert_eq!(duration(Duration::from_millis(4100)), "4.1 s");
        assert_eq!(duration(Duration::from_secs(5 * 86_400 + 9)), "5 days");
    }
}
