//! Durations as users write them in flags and query parameters.

use std::time::Duration;

/// Nobody needs more than a week, and the limit keeps a deadline from overflowing.
const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DurationError {
    #[error("expected a duration such as 500ms, 30s or 2m, of a week at most")]
    Unreadable,
    #[error("must be more than zero")]
    Zero,
}

/// Reads `500ms`, `30s` or `1m30s`. Zero is allowed.
pub fn parse(text: &str) -> Result<Duration, DurationError> {
    text.parse::<jiff::SignedDuration>()
        .ok()
        .and_then(|span| Duration::try_from(span).ok())
        .filter(|span| *span <= LONGEST)
        .ok_or(DurationError::Unreadable)
}

pub fn parse_positive(text: &str) -> Result<Duration, DurationError> {
    Some(parse(text)?).filter(|span| !span.is_zero()).ok_or(DurationError::Zero)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_style_durations_and_nothing_else() {
        assert_eq!(parse("1m30s"), Ok(Duration::from_secs(90)));
        assert_eq!(parse("1.5s"), Ok(Duration::from_millis(1500)));
        for bad in ["soon", "30", "-1s", "9999999h", ""] {
            assert!(parse(bad).is_err(), "{bad}");
        }
        assert!(parse_positive("0s").is_err());
    }
}
