//! Reads a message as it was before something escaped it, and remembers where each byte came from.

use std::ops::Range;

/// The bytes of a message, each with the part of the original message that stands for it.
#[derive(Clone)]
pub struct Unescaped {
    pub bytes: Vec<u8>,
    pub origins: Vec<Range<usize>>,
}

/// Given the text at an escape, returns what that stands for and how long it is.
type Decoder = fn(&str) -> Option<(Vec<u8>, usize)>;

/// Longer than any one escape.
const LOOKAHEAD: usize = 16;
/// JSON inside a quoted string inside a log line.
const MAX_NESTING: usize = 3;

/// The message itself, and each way of undoing its escapes. One sort of escape is undone at a time,
/// because a value can itself hold what looks like another.
pub fn readings(message: &str) -> Vec<Unescaped> {
    let origins = (0..message.len()).map(|at| at..at + 1).collect();
    let mut readings = vec![Unescaped { bytes: message.into(), origins }];
    let mut newest = 0;
    for _ in 0..MAX_NESTING {
        let decoders: [(u8, Decoder); 3] = [(b'\\', backslash), (b'%', percent), (b'&', entity)];
        let next = readings.iter().skip(newest).flat_map(|reading| {
            decoders.into_iter().filter_map(|(mark, decoder)| reading.undo(mark, decoder))
        });
        let next: Vec<_> = next.collect();
        newest = readings.len();
        readings.extend(next);
    }
    readings
}

impl Unescaped {
    /// `None` if there is no such escape.
    fn undo(&self, mark: u8, decoder: Decoder) -> Option<Self> {
        let (mut undone, mut at) = (Self { bytes: Vec::new(), origins: Vec::new() }, 0);
        while let Some(rest @ [first, ..]) = self.bytes.get(at..) {
            let escape = (*first == mark).then(|| {
                let start = rest.get(..LOOKAHEAD).unwrap_or(rest).utf8_chunks().next()?.valid();
                decoder(start.get(1..)?).map(|(bytes, length)| (bytes, length + 1))
            });
            let (bytes, length) = escape.flatten().unwrap_or((vec![*first], 1));
            let origin = self.origins.get(at)?.start..self.origins.get(at + length - 1)?.end;
            undone.origins.extend(bytes.iter().map(|_| origin.clone()));
            undone.bytes.extend(bytes);
            at += length;
        }
        (undone.bytes != self.bytes).then_some(undone)
    }
}

fn number(digits: Option<&str>, radix: u32) -> Option<u32> {
    u32::from_str_radix(digits?, radix).ok()
}

fn byte(digits: Option<&str>, radix: u32) -> Option<Vec<u8>> {
    Some(vec![number(digits, radix)?.try_into().ok()?])
}

fn character(code: u32) -> Option<Vec<u8>> {
    Some(char::from_u32(code)?.to_string().into())
}

/// The escapes of JSON, Go, Python and Rust.
fn backslash(text: &str) -> Option<(Vec<u8>, usize)> {
    const CONTROLS: [(char, u8); 7] =
        [('a', 7), ('b', 8), ('t', 9), ('n', 10), ('v', 11), ('f', 12), ('r', 13)];
    match text.chars().next()? {
        'x' => Some((byte(text.get(1..3), 16)?, 3)),
        '0'..='3' => Some((byte(text.get(..3), 8)?, 3)),
        'U' => Some((character(number(text.get(1..9), 16)?)?, 9)),
        'u' if text.starts_with("u{") => {
            let end = text.find('}')?;
            Some((character(number(text.get(2..end), 16)?)?, end + 1))
        }
        // A character beyond the first 65,536 takes two escapes in JSON.
        'u' => [5, 11].into_iter().find_map(|length| {
            let decoded = serde_json::from_str::<String>(&format!("\"\\{}\"", text.get(..length)?));
            Some((decoded.ok()?.into(), length))
        }),
        other => {
            let control = CONTROLS.iter().find(|(letter, _)| *letter == other);
            Some((
                vec![
                    control
                        .map(|(_, byte)| *byte)
                        .or(u8::try_from(other).ok().filter(u8::is_ascii))?,
                ],
                1,
            ))
        }
    }
}

fn percent(text: &str) -> Option<(Vec<u8>, usize)> {
    Some((byte(text.get(..2), 16)?, 2))
}

fn entity(text: &str) -> Option<(Vec<u8>, usize)> {
    let (name, _) = text.split_once(';')?;
    let code = match name {
        "amp" => '&'.into(),
        "lt" => '<'.into(),
        "gt" => '>'.into(),
        "quot" => '"'.into(),
        "apos" => '\''.into(),
        _ => number(name.strip_prefix("#x"), 16).or(number(name.strip_prefix('#'), 10))?,
    };
    Some((character(code)?, name.len() + 1))
}
