//! Amounts such as `500m` and `1Gi`.

use std::{iter::Sum, ops::Add};

use serde_json::Value;

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const NANOS_IN_ONE: i128 = 1_000_000_000;

/// In billionths, which is the finest that Kubernetes keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

impl Quantity {
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }

    /// `None` for text that is no quantity, or one too large to mean anything.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        let position = |suffixes: &[&str]| {
            i32::try_from(suffixes.iter().position(|known| *known == suffix)?).ok()
        };
        let (factor, exponent) = match (position(&BINARY_SUFFIXES), position(&DECIMAL_SUFFIXES)) {
            (Some(position), _) => (1024_i128.pow(position.unsigned_abs() + 1), 9),
            (_, Some(position)) => (1, 3 * position),
            _ => (1, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.checked_add(9)?),
        };
        let exponent = exponent.checked_sub(i32::try_from(fraction.len()).ok()?)?;
        let (scaled, power) =
            (digits.checked_mul(factor)?, 10_i128.checked_pow(exponent.unsigned_abs())?);
        Some(Self(match exponent {
            0.. => scaled.checked_mul(power)?,
            _ => scaled / power + i128::from(scaled % power > 0),
        }))
    }

    /// The text that the API server would store for `value`.
    pub fn canonical(value: &Value) -> Option<String> {
        let Self(nanos) = Self::of(value)?;
        let text = value.as_str().unwrap_or_default();
        // An exponent is kept as it was written.
        if text.trim_end_matches(['E', 'i']).contains(['e', 'E']) {
            return None;
        }
        let is_binary =
            text.ends_with('i') && nanos % NANOS_IN_ONE == 0 && nanos >= 1024 * NANOS_IN_ONE;
        let (mut number, base, mut suffix, larger): (_, _, _, &[&str]) = match is_binary {
            _ if nanos == 0 => return Some("0".into()),
            true => (nanos / NANOS_IN_ONE, 1024, "", &BINARY_SUFFIXES),
            false => (nanos, 1000, "n", &DECIMAL_SUFFIXES[1..]),
        };
        for next in larger {
            if number % base != 0 {
                break;
            }
            (number, suffix) = (number / base, next);
        }
        Some(format!("{number}{suffix}"))
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quantity_is_written_as_the_api_server_writes_it() {
        let cases = [
            (json!(0.5), "500m"),
            (json!(2), "2"),
            (json!("1000m"), "1"),
            (json!("1024Mi"), "1Gi"),
            (json!("1.5Gi"), "1536Mi"),
            (json!("2000M"), "2G"),
            (json!("0Mi"), "0"),
        ];
        for (written, stored) in cases {
            assert_eq!(Quantity::canonical(&written).as_deref(), Some(stored));
        }
        assert_eq!(Quantity::parse("1e3"), Quantity::parse("1k"));
    }

    #[test]
    fn text_that_is_no_quantity_is_refused() {
        for text in ["", "Gi", "1GB", "1e99999999999", "1e2147483647", "1e-400", "1..2", "1é"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
