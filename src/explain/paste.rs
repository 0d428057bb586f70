//! Undoes what tools and terminals do to an error: colours, box borders, escapes and wrapped lines.

use std::borrow::Cow;

use regex::{Captures, Regex};

/// Pasted text on one line, with single spaces.
pub struct Paste {
    pub text: String,
    /// The offsets, in order, at which a line of the original starts a new error.
    line_starts: Vec<usize>,
    /// The offsets, in order, at which a tool has joined another error to the same line.
    separators: Vec<usize>,
}

impl Paste {
    /// The first offset from `offset` on at which the layout shows that a new error starts.
    pub fn end_of_error(&self, offset: usize) -> usize {
        let next =
            |starts: &[usize]| starts.get(starts.partition_point(|start| *start < offset)).copied();
        next(&self.line_starts)
            .into_iter()
            .chain(next(&self.separators))
            .min()
            .unwrap_or(self.text.len())
    }
}

/// How Helm, Argo CD and kubectl join several errors on one line.
const ERROR_SEPARATOR: &str = concat!(
    r"&& (?:cannot|failed|conflict|server-side|Internal|admission|[A-Z]\S+ \S+ is invalid)",
    r"|[^:] (?:Error from server|Error: [A-Z]{7}|server-side apply failed)",
    r#"| \* (?:Internal error|admission webhook|[A-Z]\S+ "\S+ is invalid)"#,
    r#"|[,;] ?(?:Internal error occurred|admission webhook|error when |failed to (?:create|replace) |[A-Z]\S+ "\S+ is invalid)"#,
);

pub struct PasteCleaner {
    escape: Regex,
    border: Regex,
    new_error: Regex,
    separator: Regex,
}

impl PasteCleaner {
    pub fn new() -> Result<Self, regex::Error> {
        Ok(Self {
            escape: Regex::new(concat!(
                r"(?:\x1b|\\+(?:u001[bB]|x1b|033|e))\[[0-9;]*[A-Za-z]",
                r#"|\\+\r?\n[ \t]*|\\+(?:["'/nrt ]|u[0-9a-fA-F]{4})"#,
                r"|&(?:quot|#34|#x22|#39|#x27|amp);|''|[“”‘’]",
            ))?,
            border: Regex::new(r"^(?:\s*[│╷╵┃|>] ?)+|\s*[│┃]$")?,
            new_error: Regex::new(concat!(
                r"^(?:[A-Z{]|\[?[0-9]{2,4}[-/:][0-9]|(?:\S+ +){0,2} *Warning  |\s*(?:\* |Warning |[Mm]essage:|Error[: ])",
                r"|error:|error when |[a-z]+=|admission webhook|conversion webhook|failed |",
                r"one or more |rpc error)",
            ))?,
            separator: Regex::new(ERROR_SEPARATOR)?,
        })
    }

    /// The ways to join the lines of `pasted`, the likelier first. A line may have been wrapped at
    /// a space, or by a terminal in the middle of a word.
    pub fn readings(&self, pasted: &str) -> Vec<Paste> {
        let widths: Vec<usize> = pasted.lines().map(|line| line.chars().count()).collect();
        let width = widths.iter().copied().max().unwrap_or_default();
        let mut readings = vec![self.flatten(pasted)];
        if widths.len() > 1 && width <= 400 {
            let lines = pasted.lines().zip(&widths);
            let rejoined = lines.flat_map(|(line, n)| [line, if *n == width { "" } else { "\n" }]);
            readings.push(self.flatten(&rejoined.collect::<String>()));
            // If most lines have the full width, a terminal has wrapped them.
            let full = widths.iter().filter(|n| **n == width).count();
            if full > 1 && full * 2 > widths.len() {
                readings.reverse();
            }
        }
        readings
    }

    fn flatten(&self, pasted: &str) -> Paste {
        let plain = self.escape.replace_all(pasted, |found: &Captures| unescape(&found[0]));
        let mut paste = Paste {
            text: String::with_capacity(plain.len()),
            line_starts: Vec::new(),
            separators: Vec::new(),
        };
        for line in plain.lines() {
            let line = self.border.replace_all(line, "");
            if self.new_error.is_match(&line) && !paste.text.ends_with(": ") {
                paste.line_starts.push(paste.text.len());
            }
            paste.text.extend(line.split_whitespace().flat_map(|word| [word, " "]));
        }
        paste.separators =
            self.separator.find_iter(&paste.text).map(|separator| separator.start()).collect();
        paste
    }
}

/// Any number of backslashes counts as one, since logs get escaped once more by each tool.
fn unescape(escape: &str) -> Cow<'static, str> {
    match escape.trim_start_matches('\\') {
        "\"" | "&quot;" | "&#34;" | "&#x22;" | "“" | "”" => "\"".into(),
        "'" | "''" | "&#39;" | "&#x27;" | "‘" | "’" => "'".into(),
        "&amp;" => "&".into(),
        "/" => "/".into(),
        "n" => "\n".into(),
        "t" | " " => " ".into(),
        other => other
            .strip_prefix('u')
            .and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?))
            .map_or("".into(), |character| character.to_string().into()),
    }
}
