//! A webhook's `matchConditions`.

use std::sync::{
    Arc, LazyLock,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use cel::{Context, ExecutionError, IdedExpr};
use moka::sync::Cache;
use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::{
    cel_variables::CelVariables,
    decision::{Decision, SkipReason},
    expression::{self, ENVIRONMENT, MATCHES, STEP},
    request::Request,
    rules::RuleMatch,
};
use crate::{model::MatchCondition, quiet_panic};

/// What one evaluation may spend. A step of a loop costs 1.
const BUDGET: usize = 2000;
const COST_OF_MATCHES: usize = 20;
const MAX_COMPILED_PATTERN_BYTES: usize = 256 * 1024;

/// Parsing costs a hundred times more than evaluating, and the same conditions come again and again.
static PARSED: LazyLock<Cache<String, Option<Arc<Parsed>>>> = LazyLock::new(|| Cache::new(4096));
static PATTERNS: LazyLock<Cache<PatternAndUnicode, Option<Arc<Regex>>>> =
    LazyLock::new(|| Cache::new(32));

type PatternAndUnicode = (String, bool);

struct Parsed {
    tree: IdedExpr,
    has_run_out: AtomicBool,
}

/// Whether an evaluation of this condition was stopped for its cost, and so gave `Decision::Unknown`.
pub fn has_run_out_of_budget(condition: &MatchCondition) -> bool {
    PARSED
        .get(&condition.expression)
        .flatten()
        .is_some_and(|parsed| parsed.has_run_out.load(Ordering::Relaxed))
}

/// One false condition skips the webhook, even if another ends in an error.
pub fn evaluate_all<'a>(
    conditions: &'a [MatchCondition],
    request: &Request,
    by_rules: RuleMatch,
) -> Decision<'a> {
    let variables = CelVariables { request, converted: by_rules != RuleMatch::Exact };
    conditions.iter().fold(Decision::Call, |so_far, condition| {
        so_far.and(|| evaluate(condition, &variables).unwrap_or(Decision::Unknown))
    })
}

/// `None` if we cannot evaluate it.
fn evaluate<'a>(
    condition: &'a MatchCondition,
    variables: &CelVariables<'_>,
) -> Option<Decision<'a>> {
    let source = &condition.expression;
    let parse =
        || Some(Arc::new(Parsed { tree: expression::parse(source)?, has_run_out: false.into() }));
    let parsed = PARSED.get_with_by_ref(source, parse)?;
    // The search for risks tries hundreds of made-up requests, and would spend the whole budget on each. A
    // real object is always tried, since the cost may have come from the size of another.
    let is_made_up = variables.request.labels_only || variables.request.object.is_none();
    if is_made_up && parsed.has_run_out.load(Ordering::Relaxed) {
        return None;
    }
    let mut tree = parsed.tree.clone();
    let has_unknown_parts = expression::replace_unknown_parts(&mut tree, variables);

    let mut context = Context::with_env(ENVIRONMENT.clone());
    for name in tree.references().variables() {
        if let Some(value) = variables.variable(name) {
            context.add_variable_from_value(name, to_cel(value));
        }
    }
    let spent = AtomicUsize::new(0);
    let spend = Arc::new(move |cost: usize| {
        let is_over = spent.fetch_add(cost, Ordering::Relaxed) + cost > BUDGET;
        parsed.has_run_out.fetch_or(is_over, Ordering::Relaxed);
        if is_over { Err(ExecutionError::function_error(STEP, "too costly")) } else { Ok(()) }
    });
    let spend_on_step = spend.clone();
    context
        .add_function(STEP, move |loop_condition: bool| spend_on_step(1).map(|()| loop_condition))
        .ok()?;
    let matches = move |text: Arc<String>, pattern: Arc<String>| {
        spend(COST_OF_MATCHES)?;
        matches(&text, &pattern)
            .ok_or_else(|| ExecutionError::function_error(MATCHES, "unusable pattern"))
    };
    context.add_function(MATCHES, matches).ok()?;
    // Anybody who may write a webhook configuration chooses the expression, and the interpreter does not
    // promise never to panic.
    match quiet_panic::catch(|| context.resolve(&tree))? {
        Ok(cel::Value::Bool(true)) => Some(Decision::Call),
        Ok(cel::Value::Bool(false)) => Some(Decision::Skip(SkipReason::Condition(condition))),
        // Any other error may come from a function that Kubernetes has and we lack.
        Err(ExecutionError::NoSuchKey(_)) if !has_unknown_parts => Some(Decision::Error(condition)),
        _ => None,
    }
}

/// In Go, `\w` and its like are ASCII classes, which also compile a thousand times smaller.
fn matches(text: &str, pattern: &str) -> Option<bool> {
    let needs_unicode = !text.is_ascii() || pattern.to_ascii_lowercase().contains("\\p");
    let has_ascii_class = || {
        let mut escapes = pattern.split('\\').skip(1);
        escapes.any(|rest| rest.starts_with(['w', 'W', 'd', 'D', 's', 'S', 'b', 'B']))
    };
    // Only Unicode mode reads such a text as Go does, and there these classes would match more than Go's.
    if !text.is_ascii() && has_ascii_class() {
        return None;
    }
    let compile = || {
        let mut builder = RegexBuilder::new(pattern);
        builder
            .unicode(needs_unicode)
            .size_limit(MAX_COMPILED_PATTERN_BYTES)
            .dfa_size_limit(MAX_COMPILED_PATTERN_BYTES);
        builder.build().ok().map(Arc::new)
    };
    Some(PATTERNS.get_with((pattern.into(), needs_unicode), compile)?.is_match(text.as_bytes()))
}

/// The crate's own conversion makes positive numbers unsigned, where Kubernetes has signed ones.
fn to_cel(value: Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => flag.into(),
        Value::String(text) => text.into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().into(),
        },
        Value::Array(items) => items.into_iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (key, to_cel(value)));
            fields.collect::<std::collections::HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        matching::Match::{self, *},
        model::{ApiResource, Labels, Operation, User},
    };

    fn pod() -> Request {
        let pods = ApiResource::new("", "v1", "pods", "Pod", true);
        Request { namespace: Some("shop".into()), ..Request::new(pods, Operation::Create) }
    }

    fn verdict(expressions: &[&str], request: &Request) -> Match {
        let condition = |e: &&str| MatchCondition { name: "c".into(), expression: (*e).into() };
        let conditions: Vec<_> = expressions.iter().map(condition).collect();
        evaluate_all(&conditions, request, RuleMatch::Exact).certainty()
    }

    #[test]
    fn a_result_rests_only_on_what_is_known_of_the_request() {
        let sketch = pod().with_labels(&Labels::from_iter([("app".into(), "web".into())]));
        let whole = Request {
            name: "web".into(),
            object: Some(json!({
                "metadata": {"labels": {"app": "web"}},
                "spec": {"priority": 5, "containers": [{"name": "main"}]},
            })),
            user: Some(User { name: "ada".into(), groups: vec!["dev".into()] }),
            ..pod()
        };
        // The verdicts for any pod, for one with known labels, and for a whole one by a known user.
        for (expression, expected) in [
            ("request.namespace != 'shop'", [No, No, No]),
            ("object.metadata.namespace.startsWith('sh')", [Yes, Yes, Yes]),
            ("request.resource.group == '' && !request.dryRun", [Yes, Yes, Yes]),
            ("object != null && oldObject == null", [Yes, Yes, Yes]),
            ("has(request.subResource)", [No, No, No]),
            ("object.metadata.labels['app'] == 'db'", [Maybe, No, No]),
            ("'tier' in object.metadata.labels", [Maybe, No, No]),
            ("object.metadata.?labels[?'tier'].orValue('') == ''", [Maybe, Yes, Yes]),
            ("object.metadata.labels.exists(k, k.matches('^a'))", [Maybe, Yes, Yes]),
            ("has(object.metadata.annotations)", [Maybe, Maybe, No]),
            ("'annotations' in object.metadata", [Maybe, Maybe, No]),
            ("object.?spec.?hostNetwork.orValue(false)", [Maybe, Maybe, No]),
            ("[object].all(o, !has(o.spec))", [Maybe, Maybe, No]),
            ("object.spec.priority - 6 < 0", [Maybe, Maybe, Yes]),
            ("object.spec.containers.filter(c, c.name == 'main').size() == 1", [Maybe, Maybe, Yes]),
            ("request.name.upperAscii() == 'WEB'", [Maybe, Maybe, Yes]),
            ("!('dev' in request.userInfo.groups)", [Maybe, Maybe, No]),
            ("has(request.userInfo.extra)", [Maybe, Maybe, Maybe]),
            ("object.spec.restartPolicy == 'Always'", [Maybe, Maybe, Maybe]),
            ("authorizer.group('').resource('pods').check('get').allowed()", [Maybe, Maybe, Maybe]),
            ("quantity('1Gi').isInteger() && request.operation == 'DELETE'", [No, No, No]),
            ("isURL('x') || request.operation == 'CREATE'", [Yes, Yes, Yes]),
            ("request.namespace", [Maybe, Maybe, Maybe]),
            (r"'e'.matches('^\\w$') && '\u00e9'.matches('^.$')", [Yes, Yes, Yes]),
            (r"'\u00e9'.matches('^\\w$')", [Maybe, Maybe, Maybe]),
        ] {
            let got = [&pod(), &sketch, &whole].map(|request| verdict(&[expression], request));
            assert_eq!(got, expected, "{expression}");
        }
    }

    #[test]
    fn one_false_condition_outweighs_errors() {
        assert_eq!(verdict(&["1 / 0 == 1", "false"], &pod()), No);
        assert_eq!(verdict(&["true", "1 / 0 == 1"], &pod()), Maybe);
    }

    #[test]
    fn malformed_and_boundless_expressions_are_unknown() {
        let nested = |open: &str, core: &str, close: &str, levels| {
            format!("{}{core}{}", open.repeat(levels), close.repeat(levels))
        };
        for expression in [
            String::new(),
            "'unclosed ( \u{0}".into(),
            nested("(", "true", ")", 5000),
            nested("[", "true", "]", 5000),
            nested("", "object", ".a", 5000),
            nested("", "1 == 1", " + 1", 3000),
            nested("true ? true : ", "true", "", 1000),
            nested("[0,1,2,3,4,5,6,7,8,9].all(x, ", "true", ")", 9),
            nested("", "['a']", ".map(x, x + x + x + x)", 20) + " != []",
            nested("", "'a'", ".replace('a', 'aaaaaaaa')", 20) + " != ''",
            format!("'{}' != ''", "a".repeat(100_000)),
        ] {
            assert_eq!(verdict(&[&expression], &pod()), Maybe, "{expression:.60}");
        }
        assert_eq!(verdict(&[&nested("!(", "true", ")", 30)], &pod()), Yes);
        assert_eq!(verdict(&[&nested("", "true", " && true", 500)], &pod()), Yes);
    }
}
