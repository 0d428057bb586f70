//! Tells from a denial's message whether it is deliberate, or reports a failure.
//!
//! Webhook frameworks turn a crash into an ordinary denial. Its HTTP code does not tell, because kopf
//! denies with 500 on purpose, and istiod reports its own failures with no code at all.

/// A denial that starts with one of these was written by a framework or a library after a crash.
const CRASH_OPENINGS: [&str; 9] = [
    "list index out of range",
    "division by zero",
    "panic:",
    "runtime error:",
    "Internal error occurred:",
    "Internal Server Error",
    "internal server error",
    "failed to run injection template",
    "Traceback (most recent call last)",
];

/// No deliberate denial contains these phrases, so they indicate a crash anywhere in the message.
const CRASH_WORDS: [&str; 10] = [
    "panic: runtime error",
    "invalid memory address or nil pointer dereference",
    "assignment to entry in nil map",
    "Traceback (most recent call last)",
    "NullPointerException",
    "NullReferenceException",
    "object has no attribute '",
    "object is not subscriptable",
    "Cannot read properties of ",
    "panicked at ",
];

/// The exceptions of Python and JavaScript that come from a bug or an outage. A handler may raise
/// others, such as ValueError, in order to deny.
const EXCEPTIONS: [&str; 11] = [
    "AttributeError",
    "ConnectionError",
    "ConnectionRefusedError",
    "IndexError",
    "KeyError",
    "NameError",
    "ReferenceError",
    "TimeoutError",
    "TypeError",
    "UnboundLocalError",
    "ZeroDivisionError",
];

const POLICY_FAILURES: [&str; 7] = [
    "failed to configure binding",
    "failed to configure policy",
    "compilation error",
    "compilation failed",
    "validation failed due to running out of cost budget",
    "error applying patch",
    "JSON Patch: ",
];

/// Whether a webhook's denial reports the failure of its own handler.
pub fn is_crash(reason: &str) -> bool {
    let reason = reason.trim_start();
    // Some webhooks send a dry run of their own and pass on its error. Then another webhook has
    // failed, and this one has not crashed.
    if reason.contains("failed calling webhook") {
        return false;
    }
    let starts_with_exception = EXCEPTIONS
        .iter()
        .any(|name| reason.strip_prefix(name).is_some_and(|rest| rest.starts_with([':', '('])));
    let lacks_permission = namespace_of_forbidden_account(reason).is_some();
    // A policy's message may quote any text of the object.
    let mut unquoted = reason.split('"').step_by(2);
    CRASH_OPENINGS.iter().any(|words| reason.starts_with(words))
        || unquoted.any(|part| CRASH_WORDS.iter().any(|words| part.contains(words)))
        || starts_with_exception
        || lacks_permission
}

/// Finds an RBAC error that the API server gave to a ServiceAccount, usually the webhook's own, and
/// returns the namespace of that account.
pub fn namespace_of_forbidden_account(reason: &str) -> Option<&str> {
    let (_, rest) = reason.split_once("is forbidden: User \"system:serviceaccount:")?;
    let (namespace, rest) = rest.split_once(':')?;
    let is_read = ["cannot get ", "cannot list ", "cannot watch "].iter().any(|v| rest.contains(v));
    is_read.then_some(namespace)
}

/// Whether a webhook denies the request only because it is a dry run.
pub fn is_about_dry_runs(reason: &str) -> bool {
    let first_sentence = reason.split(". ").next().unwrap_or_default();
    let reason =
        first_sentence.to_lowercase().replace("dry-run", "dryrun").replace("dry run", "dryrun");
    let refusals =
        ["denied", "rejected", "not allowed", "not supported", "unsupported", "not permitted"];
    let says = |refusal: &str| {
        let before =
            ["in", "in a", "for", "during", "with"].map(|word| format!("{refusal} {word} dryrun"));
        let after = ["", " is", "s are", " requests are", " mode is"]
            .map(|words| format!("dryrun{words} {refusal}"));
        before.iter().chain(&after).any(|phrase| reason.contains(phrase))
    };
    refusals.into_iter().any(says) || reason.contains("not support dryrun")
}

/// Whether an admission policy's denial says that the policy could not be evaluated.
pub(super) fn is_policy_failure(reason: &str) -> bool {
    let reason = reason.trim_start_matches('[');
    POLICY_FAILURES.iter().any(|words| reason.starts_with(words))
        || (reason.starts_with("expression ") && reason.contains(" resulted in error"))
}

pub(super) fn is_policy_configuration_error(reason: &str) -> bool {
    let reason = reason.trim_start_matches('[');
    ["failed to configure ", "compilation "].iter().any(|words| reason.starts_with(words))
}

/// Whether two denials say the same, apart from the `names` of their objects, and from ports, IDs
/// and times, which change with each call.
pub fn have_same_words(first: &str, second: &str, names: &[&str]) -> bool {
    /// Only the first words are compared, because a probe keeps only the start of a long message.
    const WORDS_COMPARED: usize = 25;
    let words = |reason: &str| -> Vec<String> {
        let all = reason.split(|c: char| !c.is_alphanumeric() && !"-.".contains(c));
        let own =
            all.map(|word| word.trim_matches('.')).filter(|w| !w.is_empty() && !names.contains(w));
        let lasting = own.filter(|word| word.chars().filter(char::is_ascii_digit).count() < 4);
        lasting.take(WORDS_COMPARED).map(Into::into).collect()
    };
    words(first) == words(second)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_is_told_from_a_denial_that_sounds_like_one() {
        for (reason, expected) in [
            ("panic: index out of range [0] with length 0 [recovered]", true),
            ("Internal error occurred: failed to lookup namespace \"shop\"", true),
            ("KeyError('size')", true),
            (r#"args must not contain "NullPointerException""#, false),
            ("'NoneType' object has no attribute 'get'", true),
            (
                r#"no pools: pools is forbidden: User "system:serviceaccount:a:b" cannot list resource"#,
                true,
            ),
            ("ValidationError: the size must be 5 at most", false),
            ("the label mode must not be panic: use restart", false),
            (r#"User "ada" cannot get resource "secrets", and so may not grant it"#, false),
        ] {
            assert_eq!(is_crash(reason), expected, "{reason}");
        }
    }

    #[test]
    fn only_a_refusal_of_dry_runs_is_about_them() {
        assert!(is_about_dry_runs("DELETE denied in dry-run"));
        assert!(!is_about_dry_runs("It is not signed. It would be denied in dry-run mode too"));
        assert!(is_about_dry_runs("Dry runs are not supported"));
        assert!(!is_about_dry_runs("the annotation \"dry run\" is not allowed"));
    }

    #[test]
    fn names_do_not_make_a_difference() {
        let same = |first, second| have_same_words(first, second, &["a", "probe"]);
        assert!(same("ConfigMap shop/a has no owner.", "ConfigMap shop/probe has no owner"));
        assert!(!same("a has no owner", "probe has no team"));
        assert!(same("read tcp 10.0.0.1:40112: reset", "read tcp 10.0.0.1:53870: reset"));
        assert!(!same("size 7 is too big", "size 9 is too big"));
    }
}
