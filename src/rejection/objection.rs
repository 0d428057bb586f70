//! What exactly the API server's own checks object to in an object. With that, `replay` can test
//! whether they would object to the same object without one webhook's patch.

use super::kinds::{Denier, FieldError, FieldFault, Rejection, RejectionKind};
use crate::fields::Quantity;

#[derive(Clone, Debug, PartialEq)]
pub enum Objection<'a> {
    /// `path` is as validation writes it, such as `spec.containers[1].name`.
    Field {
        path: &'a str,
        objection: FieldObjection<'a>,
    },
    /// One check of Pod Security, such as "host namespaces", and the details in its brackets.
    PodSecurity {
        check: &'a str,
        details: &'a str,
        restricted: bool,
    },
    /// A quota has room for `limit`, of which others use `used`.
    OverQuota {
        resource: &'a str,
        used: Quantity,
        limit: Quantity,
    },
    /// A quota wants every container to state this resource.
    QuotaNeeds {
        resource: &'a str,
    },
    LimitRange {
        resource: &'a str,
        per_container: bool,
        bound: Bound,
    },
    /// A field of the pod's spec names an object that does not exist.
    MissingObject {
        field: &'static str,
        name: &'a str,
    },
    /// The pod's priority is not that of its class.
    WrongPriority,
    /// A patch has left a value of the wrong type. The path has no positions of items, and `found`
    /// is Go's name of the JSON type.
    WrongType {
        path: &'a str,
        found: &'a str,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    AtMost(Quantity),
    AtLeast(Quantity),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldObjection<'a> {
    Duplicate,
    /// The value is the name of something that the object lacks, such as a volume.
    NotFound,
    Immutable,
    RequestAboveLimit {
        resource: &'a str,
    },
    SelectorMismatch,
    /// `quoted` is the value that `message` quotes, if that is a string.
    Other {
        message: &'a str,
        quoted: Option<&'a str>,
    },
}

impl Rejection {
    /// Whether the write is refused for what the object holds, which a webhook may have put there.
    pub fn may_come_from_a_patch(&self) -> bool {
        use RejectionKind::{BadPatch, Denied, Invalid};
        matches!(self.kind, Denied { .. } | Invalid { .. } | BadPatch { .. })
    }

    /// `None` if the error does not say enough, as with an admission policy or a webhook.
    pub fn objections(&self) -> Option<Vec<Objection<'_>>> {
        let objections = match &self.kind {
            RejectionKind::Invalid { fields, .. } => {
                Some(fields.iter().filter_map(of_field).collect())
            }
            RejectionKind::Denied { by: Denier::BuiltIn, reason } => self.of_plugin(reason),
            RejectionKind::BadPatch { .. } => {
                let field = between(&self.text, "into Go struct field ", " of type ")?;
                let found = between(&self.text, "cannot unmarshal ", " ")?;
                Some(vec![Objection::WrongType { path: field.split_once('.')?.1, found }])
            }
            _ => None,
        };
        objections.filter(|all| !all.is_empty())
    }

    fn of_plugin<'a>(&'a self, reason: &'a str) -> Option<Vec<Objection<'a>>> {
        if let Some(missing) = self.missing_object() {
            let field = match missing.kind {
                "ServiceAccount" => "serviceAccountName",
                "PriorityClass" => "priorityClassName",
                "RuntimeClass" => "runtimeClassName",
                _ => return None,
            };
            Some(vec![Objection::MissingObject { field, name: missing.name }])
        } else if let Some(rest) = reason.strip_prefix("violates PodSecurity \"") {
            let (level, checks) = rest.split_once("\": ")?;
            let restricted = level.starts_with("restricted");
            let each = checks.split("), ").map(|check| {
                let (check, details) = check.split_once(" (").unwrap_or((check, ""));
                Objection::PodSecurity { check, details, restricted }
            });
            Some(each.collect())
        } else if reason.starts_with("exceeded quota: ") {
            let amounts = |list: &'a str| list.split(',').filter_map(|entry| entry.split_once('='));
            let used = between(reason, ", used: ", ", limited: ")?;
            let each = amounts(reason.split_once(", limited: ")?.1).map(|(resource, limit)| {
                let used =
                    amounts(used).find(|(name, _)| *name == resource).map_or("0", |(_, n)| n);
                let (used, limit) = (Quantity::parse(used)?, Quantity::parse(limit)?);
                Some(Objection::OverQuota { resource, used, limit })
            });
            each.collect()
        } else if reason.starts_with("failed quota: ") {
            let entries = reason.split_once("must specify ")?.1.split("; ");
            entries
                .map(|entry| Some(Objection::QuotaNeeds { resource: entry.split(' ').next()? }))
                .collect()
        } else if reason.contains("priority admission controller computed") {
            Some(vec![Objection::WrongPriority])
        } else {
            let each = reason.match_indices("imum ").map(|(at, _)| limit_range(reason, at));
            each.collect()
        }
    }

    /// Whether two errors may be one and the same, though one of them was pasted and names another
    /// pod.
    pub fn resembles(&self, pasted: &Self) -> bool {
        use RejectionKind::{BadPatch, Denied, Invalid};
        match (&self.kind, &pasted.kind) {
            (Invalid { fields, .. }, Invalid { .. }) => {
                let paths = fields.iter().filter_map(|error| error.field.as_deref());
                paths
                    .map(without_positions)
                    .any(|path| without_positions(&pasted.text).contains(&path))
            }
            (
                Denied { by: Denier::BuiltIn, reason },
                Denied { by: Denier::BuiltIn, reason: other },
            ) => reason.split(' ').take(3).eq(other.split(' ').take(3)),
            (Denied { by, .. }, Denied { by: other, .. }) => by == other,
            (BadPatch { .. }, BadPatch { .. }) => true,
            _ => false,
        }
    }
}

fn without_positions(text: &str) -> String {
    text.replace(|character: char| character.is_ascii_digit(), "")
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

/// Reads `maximum cpu usage per Container is 1, but limit is 2`. `at` is the offset of `imum`.
fn limit_range(reason: &str, at: usize) -> Option<Objection<'_>> {
    let (before, rest) = reason.split_at_checked(at)?;
    let [_, resource, "usage", "per", scope, "is", amount] =
        rest.split(' ').take(7).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let amount = Quantity::parse(amount.trim_end_matches([',', '.']))?;
    let bound =
        if before.ends_with("max") { Bound::AtMost(amount) } else { Bound::AtLeast(amount) };
    let per_container = scope == "Container";
    (per_container || scope == "Pod").then_some(Objection::LimitRange {
        resource,
        per_container,
        bound,
    })
}

fn of_field(error: &FieldError) -> Option<Objection<'_>> {
    let message = error.text.as_str();
    let objection = if error.fault == FieldFault::Immutable {
        FieldObjection::Immutable
    } else if message.starts_with("Duplicate value") || message.ends_with("must be unique") {
        FieldObjection::Duplicate
    } else if message.starts_with("Not found") {
        FieldObjection::NotFound
    } else if let Some(resource) = between(message, "must be less than or equal to ", " limit") {
        FieldObjection::RequestAboveLimit { resource }
    } else if message.contains("`selector` does not match template") {
        FieldObjection::SelectorMismatch
    } else {
        let quoted = between(message, " value: \"", "\": ");
        FieldObjection::Other { message, quoted }
    };
    Some(Objection::Field { path: error.field.as_deref()?, objection })
}
