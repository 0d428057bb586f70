//! The texts of a response's `Warning` headers.

use std::sync::LazyLock;

use http::{HeaderMap, header::WARNING};
use regex::Regex;

/// A code, an agent and a quoted text. A gateway may join several of them with commas.
static ONE_WARNING: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"([0-9]{3}) [^ ]+ "((?:[^"\\]|\\.)*)""#).ok());

/// Kubernetes uses only the code 299. Any other is a cache's remark on the response.
pub(super) fn texts(headers: &HeaderMap) -> Vec<String> {
    let mut texts = Vec::new();
    for header in headers.get_all(WARNING) {
        let header = String::from_utf8_lossy(header.as_bytes());
        let warnings = ONE_WARNING.iter().flat_map(|pattern| pattern.captures_iter(&header));
        let parts = warnings.map(|warning| warning.extract().1);
        texts.extend(parts.filter(|[code, _]| *code == "299").map(|[_, text]| unescaped(text)));
    }
    texts
}

fn unescaped(text: &str) -> String {
    let mut rest = text.chars();
    std::iter::from_fn(|| rest.next().and_then(|c| if c == '\\' { rest.next() } else { Some(c) }))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_are_unquoted_and_taken_apart() {
        let headers = [
            r#"299 - "field \"größe\", a\\b""#,
            r#"110 cache "stale", 299 host:1 "b" "Sun, 06 Nov 1994 08:49:37 GMT",299 - "c""#,
            r#"299 - "cut"#,
        ];
        let headers = headers
            .map(|text| (WARNING, text.as_bytes().try_into().unwrap()))
            .into_iter()
            .collect();
        assert_eq!(texts(&headers), [r#"field "größe", a\b"#, "b", "c"]);
    }
}
