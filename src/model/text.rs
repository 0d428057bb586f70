//! Text from a cluster, a webhook or a user, made safe to show in a terminal.

use std::time::Duration;

use jiff::Timestamp;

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

/// Escapes control characters and the Unicode marks that reorder text. Line feeds are kept.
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

/// Masks what looks like a token, where it is a part of a URL's path or follows the word "token". Some
/// webhooks, such as Pepr's, use their path as their password, and quote it when they refuse it.
pub fn without_tokens(text: &str) -> String {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "-_=+".contains(c);
    let mut masked = String::with_capacity(text.len());
    for piece in text.split_inclusive(|c| !is_in_word(c)) {
        let word = piece.trim_end_matches(|c| !is_in_word(c));
        let follows_a_label = || {
            let before = masked.trim_end_matches([' ', ':', '\'', '"', '\\']);
            before.ends_with("token") || before.ends_with("Token")
        };
        match is_token(word) && (masked.ends_with('/') || follows_a_label()) {
            true => masked.extend(["REDACTED", piece.split_at(word.len()).1]),
            false => masked.push_str(piece),
        }
    }
    masked
}

/// Whether a path segment looks like a token. Length alone does not tell, because an ordinary path
/// such as `validate-apps-v1-deployment` is long too.
fn is_token(segment: &str) -> bool {
    let has = |text: &str, class: fn(&u8) -> bool| text.as_bytes().iter().any(class);
    let is_hex = segment.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_base64 = has(segment, u8::is_ascii_uppercase) && has(segment, u8::is_ascii_lowercase);
    let is_random =
        |word: &str| word.len() >= 24 && word.bytes().filter(u8::is_ascii_digit).count() > 3;
    (segment.len() >= 24 && has(segment, u8::is_ascii_digit) && (is_hex || is_base64))
        || segment.split(['-', '_']).any(is_random)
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

/// How long ago `then` was. It is 0 s if the clock that noted it is ahead of ours.
pub fn age(then: Timestamp, now: Timestamp) -> String {
    match now.as_second().saturating_sub(then.as_second()) {
        ..=0 => "0 s".into(),
        seconds => duration(Duration::from_secs(seconds.unsigned_abs())),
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
    fn a_token_in_a_path_is_masked_and_words_are_not() {
        for token in [
            "3f2a9c0de1b74455a1c2d3e4f5061728",
            "0b9f1c2e-7a44-4d1e-9c55-2f6a8e0d1b37",
            "Zm9v_YmFy-QmF6MTIzNDU2Nzg5",
            "k7s2m9x4q1w8e5r3t6y0u2i4o7p",
        ] {
            let said = format!(r#"Post "https://a.b.svc:443/mutate/{token}?timeout=1s": EOF"#);
            assert_eq!(without_tokens(&said), said.replace(token, "REDACTED"));
            assert_eq!(
                without_tokens(&format!("invalid token '{token}'")),
                "invalid token 'REDACTED'"
            );
        }
        let words = "/validate-elbv2-k8s-aws-v1beta1-targetgroupbinding/v1/ämter/";
        assert_eq!(without_tokens(words), words);
    }

    #[test]
    fn long_lists_and_durations_are_shortened() {
        assert_eq!(list(1..=5, 2), "1, 2 and 3 more");
        assert_eq!(duration(Duration::from_millis(4100)), "4.1 s");
        assert_eq!(duration(Duration::from_secs(5 * 86_400 + 9)), "5 days");
    }
}
