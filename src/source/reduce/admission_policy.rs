//! Admission policies and their bindings. Those that mutate have the same fields as those that
//! validate, as far as we read them.

use serde::Deserialize;

use super::metadata::Metadata;
use crate::model::{
    Admission, AdmissionPolicy, FailurePolicy, MatchCondition, MatchResources, ParameterKind,
    ParameterRef, PolicyBinding, PolicyKind, Rule, Selector, text,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PolicyObject {
    metadata: Metadata,
    spec: PolicySpec,
    status: PolicyStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PolicySpec {
    failure_policy: FailurePolicy,
    match_constraints: Resources,
    match_conditions: Vec<MatchCondition>,
    param_kind: Option<ParameterKind>,
    validations: Vec<Expression>,
    variables: Vec<Expression>,
    mutations: Vec<Mutation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expression {
    expression: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mutation {
    apply_configuration: Expression,
    json_patch: Expression,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PolicyStatus {
    type_checking: TypeChecking,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TypeChecking {
    expression_warnings: Vec<TypeWarning>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TypeWarning {
    field_ref: String,
    warning: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resources {
    resource_rules: Vec<Rule>,
    exclude_resource_rules: Vec<Rule>,
    match_policy: String,
    namespace_selector: Selector,
    object_selector: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct BindingObject {
    metadata: Metadata,
    spec: BindingSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BindingSpec {
    policy_name: String,
    match_resources: Resources,
    param_ref: Option<Reference>,
    validation_actions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    name: String,
    namespace: String,
    selector: Selector,
    parameter_not_found_action: String,
}

pub(super) fn policy(PolicyObject { metadata, spec, status }: PolicyObject) -> AdmissionPolicy {
    let mutations = spec.mutations.iter().flat_map(|m| [&m.apply_configuration, &m.json_patch]);
    let expressions = (spec.validations.iter().chain(&spec.variables).chain(mutations))
        .map(|entry| &entry.expression)
        .chain(spec.match_conditions.iter().map(|condition| &condition.expression));
    let source: String = expressions.flat_map(|expression| expression.split_whitespace()).collect();
    let tests_for_null = ["params==null", "params!=null"].iter().any(|test| source.contains(test));
    let warnings = status.type_checking.expression_warnings.into_iter().map(|entry| {
        let first_line = entry.warning.lines().next().unwrap_or_default();
        text::excerpt(&format!("{}: {first_line}", entry.field_ref), 300)
    });
    AdmissionPolicy {
        failure_policy: spec.failure_policy,
        needs_parameters: spec.param_kind.is_some()
            && source.contains("params.")
            && !tests_for_null,
        constraints: resources(spec.match_constraints, spec.match_conditions),
        parameter_kind: spec.param_kind,
        type_warnings: warnings.take(3).collect(),
        changed_at: metadata.last_write_to(""),
    }
}

pub(super) fn binding(
    kind: PolicyKind,
    BindingObject { metadata, spec }: BindingObject,
) -> PolicyBinding {
    let unless_empty = |text: String| Some(text).filter(|text| !text.is_empty());
    PolicyBinding {
        kind,
        changed_at: metadata.last_write_to(""),
        name: metadata.name,
        policy: spec.policy_name,
        resources: resources(spec.match_resources, Vec::new()),
        parameter_ref: spec.param_ref.map(|reference| ParameterRef {
            name: unless_empty(reference.name),
            selector: reference.selector,
            namespace: unless_empty(reference.namespace),
            is_required: reference.parameter_not_found_action == "Deny",
        }),
        enforces: kind == PolicyKind::Mutating
            || spec.validation_actions.iter().any(|a| a == "Deny"),
    }
}

fn resources(mut listed: Resources, match_conditions: Vec<MatchCondition>) -> MatchResources {
    // Unlike in a webhook, having no rules stands for every write.
    if listed.resource_rules.is_empty() {
        let any = || vec!["*".to_owned()];
        listed.resource_rules.push(Rule {
            operations: any(),
            api_groups: any(),
            api_versions: any(),
            resources: vec!["*/*".into()],
            ..Rule::default()
        });
    }
    let included = Admission {
        rules: listed.resource_rules,
        matches_equivalent: listed.match_policy != "Exact",
        namespace_selector: listed.namespace_selector,
        object_selector: listed.object_selector,
        match_conditions,
        ..Admission::default()
    };
    MatchResources { included, excluded: listed.exclude_resource_rules }
}
