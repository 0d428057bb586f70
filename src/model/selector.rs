//! Label selectors.

use std::fmt;

use serde::Deserialize;

use super::labels::Labels;

/// An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    pub match_labels: Labels,
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn of(match_labels: Labels) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|r| r.accepts(labels.get(&r.key)))
    }

    /// The selector that matches what both of these match.
    pub fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        for (key, value) in other.match_labels.iter() {
            if self.match_labels.get(key).is_none_or(|own| own == value) {
                both.match_labels.insert(key.clone(), value.clone());
            } else {
                let (key, values) = (key.clone(), vec![value.clone()]);
                both.match_expressions.push(Requirement { key, operator: Operator::In, values });
            }
        }
        both.match_expressions.extend(other.match_expressions.iter().cloned());
        both
    }

    /// The label keys that the selector tests.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let others = self.match_expressions.iter().map(|r| &r.key);
        self.match_labels.keys().chain(others).map(String::as_str)
    }

    /// Whether the selector accepts this value of one label. `None` stands for an absent label.
    pub fn accepts(&self, key: &str, value: Option<&String>) -> bool {
        self.match_labels.get(key).is_none_or(|wanted| value == Some(wanted))
            && self.match_expressions.iter().all(|r| r.key != key || r.accepts(value))
    }

    /// The part of the selector that looks at this label.
    pub fn on_label(&self, key: &str) -> Self {
        let mut part = self.clone();
        part.match_labels.retain(|own| own == key);
        part.match_expressions.retain(|requirement| requirement.key == key);
        part
    }

    /// The only values that the selector accepts for this label, if it lists them.
    pub fn required(&self, key: &str) -> Option<&[String]> {
        let listing =
            || self.match_expressions.iter().find(|r| r.key == key && r.operator == Operator::In);
        self.match_labels.get(key).map(std::slice::from_ref).or_else(|| Some(&listing()?.values))
    }
}

impl Requirement {
    /// Whether a label with this value, or an absent one, satisfies the requirement.
    pub fn accepts(&self, value: Option<&String>) -> bool {
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

/// The syntax of `kubectl -l`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equal = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let others = self.match_expressions.iter().map(Requirement::to_string);
        f.write_str(&equal.chain(others).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, operator, values } = self;
        match operator {
            Operator::In => write!(f, "{key} in ({})", values.join(",")),
            Operator::NotIn => write!(f, "{key} notin ({})", values.join(",")),
            Operator::Exists => f.write_str(key),
            Operator::DoesNotExist => write!(f, "!{key}"),
        }
    }
}
