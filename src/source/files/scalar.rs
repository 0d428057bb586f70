//! Unquoted scalars as kubectl and Helm read them, which is YAML 1.1: `yes` is true, `0644` is 420.

use serde_json::Value;

pub fn resolve(plain: &str) -> Value {
    match plain {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Value::Bool(false)
        }
        _ => number(plain).unwrap_or_else(|| plain.into()),
    }
}

fn number(plain: &str) -> Option<Value> {
    if !plain.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let digits = plain.replace('_', "");
    integer(&digits).map(Value::from).or_else(|| float(&digits))
}

fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let size = i64::from_str_radix(digits, radix).ok()?;
    Some(if text.starts_with('-') { -size } else { size })
}

fn float(text: &str) -> Option<Value> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    // Go writes 3.0 as 3, so an integer field accepts it.
    let whole = number.fract() == 0.0 && number.abs() < 1e15;
    Some(if whole { Value::from(number as i64) } else { Value::from(number) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_read_as_in_kubectl() {
        for (plain, value) in [
            ("0644", json!(420)),
            ("0o644", json!(420)),
            ("0999", json!(999)),
            ("-0x1F", json!(-31)),
            ("1_000", json!(1000)),
            ("1e3", json!(1000)),
            ("1.10", json!(1.1)),
            ("yes", json!(true)),
            ("Off", json!(false)),
            ("~", json!(null)),
        ] {
            assert_eq!(resolve(plain), value, "{plain}");
        }
        for text in ["yEs", "1.2.3", "12e999", "-inf", "--1", "1:30", "2024-01-02", "500m", "."] {
            assert_eq!(resolve(text), json!(text));
        }
    }
}
