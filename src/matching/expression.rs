//! Parses a CEL expression within limits, and replaces the parts that read unknown fields of a
//! request.
//!
//! Such a part is replaced by a name that is never defined. That makes it an error, which CEL's
//! `&&` and `||` treat as "unknown": `false && unknown` is still false.

use std::{
    sync::{Arc, LazyLock},
    thread,
};

use cel::{
    Env, IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
};

use super::cel_variables::CelVariables;

const MAX_BYTES: usize = 16 * 1024;
const MAX_DEPTH: u16 = 32;
/// The generated parser needs far more stack per level than the evaluation does.
const PARSER_STACK_BYTES: usize = 16 << 20;

/// The function that every step of a loop calls, so that the evaluation can be stopped.
pub const STEP: &str = "@step";
/// It stands in for `matches`, which would compile a pattern of any size at each call.
pub const MATCHES: &str = "@matches";

/// Kubernetes' own CEL libraries (`quantity`, `url`, `authorizer` and so on) are missing here, so a
/// call to one of them counts as unknown.
pub static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    if let Err(error) = environment.add_extension(cel::extensions::strings) {
        tracing::warn!(%error, "match conditions with string functions will count as unknown");
    }
    Arc::new(environment)
});

/// `None` if the expression is malformed or exceeds the limits.
pub fn parse(source: &str) -> Option<IdedExpr> {
    if source.len() > MAX_BYTES {
        return None;
    }
    let parse = || {
        let parser = ENVIRONMENT.parser().enable_ident_escape_syntax(true);
        let mut tree = parser.max_recursion_depth(MAX_DEPTH).parse(source).ok()?;
        limit_cost(&mut tree, 0, &mut 0).then_some(tree)
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        thread.spawn_scoped(scope, parse).ok()?.join().ok()?
    })
}

/// Makes the costly parts call `STEP` and `MATCHES`. Returns false if the expression is too deep, or could use
/// too much memory: one operation that multiplies a value's size is harmless, but several in a row
/// make it grow exponentially.
fn limit_cost(node: &mut IdedExpr, depth: u16, multipliers: &mut usize) -> bool {
    match &mut node.expr {
        Expr::Comprehension(comprehension) => {
            *multipliers += usize::from(matches!(comprehension.accu_init.expr, Expr::List(_)));
            let args = vec![std::mem::take(&mut comprehension.loop_cond)];
            comprehension.loop_cond.expr =
                Expr::Call(CallExpr { func_name: STEP.into(), target: None, args });
        }
        Expr::Call(call) if call.func_name == "format" => return false,
        Expr::Call(call) if call.func_name == "matches" => {
            call.func_name = MATCHES.into();
            call.args.splice(..0, call.target.take().map(|text| *text));
        }
        Expr::Call(call) if matches!(call.func_name.as_str(), "replace" | "join") => {
            *multipliers += 1
        }
        _ => {}
    }
    depth <= MAX_DEPTH
        && *multipliers <= 1
        && children(node).into_iter().all(|child| limit_cost(child, depth + 1, multipliers))
}

/// Replaces every part that reads an unknown field of the request. Returns whether it replaced any.
pub fn replace_unknown_parts(node: &mut IdedExpr, variables: &CelVariables<'_>) -> bool {
    let known = match presence_test(node) {
        Some(path) => Some(variables.knows_presence(&path)),
        None => path(node).map(|path| variables.knows(&path)),
    };
    match known {
        Some(true) => false,
        Some(false) => {
            node.expr = Expr::Ident("@unknown".into());
            true
        }
        None => {
            let replaced =
                children(node).into_iter().map(|child| replace_unknown_parts(child, variables));
            replaced.filter(|replaced| *replaced).count() > 0
        }
    }
}

/// The names in `a.b`, `a["b"]`, `a.?b` or a chain of them.
fn path(node: &IdedExpr) -> Option<Vec<&str>> {
    use operators::{INDEX, OPT_INDEX, OPT_SELECT};
    match &node.expr {
        Expr::Ident(name) => Some(vec![name]),
        Expr::Select(select) if !select.test => field_path(&select.operand, &select.field),
        Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
            (INDEX | OPT_INDEX | OPT_SELECT, [parent, key]) => match &key.expr {
                Expr::Literal(LiteralValue::String(key)) => field_path(parent, key.inner()),
                _ => None,
            },
            _ => None,
        },
        _ => None,
    }
}

fn field_path<'a>(parent: &'a IdedExpr, field: &'a str) -> Option<Vec<&'a str>> {
    let mut names = path(parent)?;
    names.push(field);
    Some(names)
}

/// The path in `has(a.b)`, `a.b == null` or `a.b != null`.
fn presence_test(node: &IdedExpr) -> Option<Vec<&str>> {
    use operators::{EQUALS, NOT_EQUALS};
    match &node.expr {
        Expr::Select(select) if select.test => field_path(&select.operand, &select.field),
        Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
            (EQUALS | NOT_EQUALS, [value, null])
                if null.expr == Expr::Literal(LiteralValue::Null) =>
            {
                path(value)
            }
            _ => None,
        },
        _ => None,
    }
}

fn children(node: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    let entries = match &mut node.expr {
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) => return Vec::new(),
        Expr::Select(select) => return vec![&mut select.operand],
        Expr::List(list) => return list.elements.iter_mut().collect(),
        Expr::Call(call) => {
            return call.target.as_deref_mut().into_iter().chain(&mut call.args).collect();
        }
        Expr::Comprehension(comprehension) => {
            return vec![
                &mut comprehension.iter_range,
                &mut comprehension.loop_cond,
                &mut comprehension.loop_step,
            ];
        }
        Expr::Map(map) => &mut map.entries,
        Expr::Struct(message) => &mut message.entries,
    };
    let parts = entries.iter_mut().flat_map(|entry| match &mut entry.expr {
        EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
        EntryExpr::StructField(field) => vec![&mut field.value],
    });
    parts.collect()
}
