//! The report on one binding of an admission policy.

use std::sync::Arc;

use super::scope;
use crate::{
    model::{
        BoundPolicy, Code, Command, ConfirmedBy, FailurePolicy, Finding, Fix, Parameters,
        PolicyReport, Severity, Snapshot, Status, UnknownReason, text,
    },
    verdict::{self, PolicyEvidence, PolicyProblem, PolicyVerdict},
};

/// `obstacle` says why no test write reached the policy, as a clause to put after "because".
pub fn report(
    bound: &Arc<BoundPolicy>,
    evidence: &PolicyEvidence<'_>,
    obstacle: Option<&str>,
    snapshot: &Snapshot,
) -> PolicyReport {
    let PolicyVerdict { status, problems, reach } = verdict::policy_verdict(evidence, snapshot);
    let mut findings =
        Vec::from_iter(problems.iter().map(|(problem, status)| finding(bound, problem, *status)));
    findings.iter_mut().for_each(|finding| finding.set_context(&snapshot.context));
    let tried = evidence.test_writes.first();
    let rests_on = match (tried, problems.first(), obstacle) {
        (Some(tried), ..) => {
            format!("It rests on the API server's own evaluation ({}).", tried.request)
        }
        (None, Some((PolicyProblem::Refusal { .. }, _)), _) => {
            "It rests on the error that a controller has recorded.".into()
        }
        (None, _, Some(why)) => format!(
            "It rests on the configuration alone. No test write confirms it, because {why}."
        ),
        (None, _, None) => {
            "It rests on the configuration alone, and its expressions were not tried.".into()
        }
    };
    PolicyReport {
        name: bound.binding.name.clone(),
        policy: bound.binding.policy.clone(),
        kind: bound.binding.kind,
        failure_policy: if bound.fails_closed() {
            FailurePolicy::Fail
        } else {
            FailurePolicy::Ignore
        },
        status,
        confirmed_by: tried.filter(|_| status != Status::Unknown).map(|_| ConfirmedBy::TestWrite),
        rests_on,
        intercepts: scope::of_policy(bound, &reach),
        findings,
        reach,
        bound: bound.clone(),
    }
}

fn finding(bound: &BoundPolicy, problem: &PolicyProblem, status: Status) -> Finding {
    let binding = &bound.binding;
    let policy = format!("{} {}", binding.kind.of_policy(), binding.policy);
    let edit_binding = |advice: &str| Fix::say(advice).then_run(Command::edit(&binding.object()));
    let create_parameters = || {
        edit_binding(
            "Create the parameters again, or correct paramRef. To let writes pass unchecked until then, \
             set parameterNotFoundAction to Allow:",
        )
    };
    let type_warnings = bound.policy.iter().flat_map(|policy| &policy.type_warnings);
    let type_warnings = type_warnings.map(|warning| format!("Its status warns of {warning}"));
    let mut evidence = Vec::new();
    let (message, fix) = match problem {
        PolicyProblem::PolicyMissing => (
            format!("{policy} does not exist, so its binding checks nothing."),
            edit_binding("Install the policy, or correct policyName:"),
        ),
        PolicyProblem::ParameterKindNotServed => {
            evidence.extend((!status.is_broken()).then(|| {
                "A test write passed, but writes will be refused once the API server restarts."
                    .into()
            }));
            let kind = bound
                .policy
                .as_ref()
                .and_then(|policy| policy.parameter_kind.clone())
                .unwrap_or_default();
            (
                format!(
                    "{policy} takes parameters of kind {} in {}, which the cluster does not serve.",
                    kind.kind, kind.api_version
                ),
                Fix::say("Install the CRD of that kind, or correct paramKind:")
                    .then_run(Command::edit(&binding.policy_object())),
            )
        }
        PolicyProblem::NamespaceOfClusterScopedKind => (
            format!(
                "The binding gives a namespace for the parameters of {policy}, and their kind is cluster-scoped."
            ),
            edit_binding("Remove paramRef.namespace:"),
        ),
        PolicyProblem::NoNamespaceForParameters => (
            format!(
                "{policy} takes its parameters from the namespace of each write, and so refuses every write of a cluster-scoped resource."
            ),
            edit_binding("Set paramRef.namespace, or give the rules the scope Namespaced:"),
        ),
        PolicyProblem::ParametersMissing => (
            format!("{policy} needs {}, and there is none.", parameters(bound)),
            create_parameters(),
        ),
        PolicyProblem::ParametersMissingIn(namespaces) => (
            format!(
                "{policy} needs {}, and there is none in {}.",
                parameters(bound),
                text::list(namespaces, 5)
            ),
            create_parameters(),
        ),
        PolicyProblem::Refusal { write, failure } => {
            evidence.push(format!("The error was: \"{}\".", failure.reason));
            evidence.extend(type_warnings);
            evidence.extend(
                (!status.is_broken())
                    .then(|| "No stored object could be tried, so real ones may pass.".into()),
            );
            let edit_policy =
                |advice: &str| Fix::say(advice).then_run(Command::edit(&binding.policy_object()));
            let fix = match (failure.depends_on_object, &bound.parameters) {
                (true, _) if failure.reason.contains("cost") => {
                    edit_policy("Make the expression cheaper, such as by fewer nested loops:")
                }
                (true, _) => edit_policy(
                    "In the expression, test first with has(object.field) or 'key' in map:",
                ),
                (false, _) if failure.reason.contains("compilation") => {
                    edit_policy("Correct the expression:")
                }
                (false, Parameters::Present | Parameters::PresentIn(_)) => edit_binding(
                    "The parameters exist, and the API server does not see them. If that lasts more than a minute, \
                     restart the API server. To let writes pass unchecked until then, set parameterNotFoundAction to Allow:",
                ),
                (false, _) => create_parameters(),
            };
            (format!("{policy} could not be evaluated, and so refused {write}."), fix)
        }
        PolicyProblem::ParametersUnreadable => {
            let (why, reason) = match &bound.parameters {
                Parameters::Unreadable { why, is_permanent: false } => {
                    (why.as_str(), UnknownReason::ApiServerUnavailable)
                }
                Parameters::Unreadable { why, .. } => {
                    (why.as_str(), UnknownReason::ParametersUnreadable)
                }
                _ => ("the namespaces could not be listed", UnknownReason::ParametersUnreadable),
            };
            let message = format!(
                "{policy} needs {}. Whether it exists is not known, because {why}.",
                parameters(bound)
            );
            return Finding::unknown(&reason, message);
        }
        PolicyProblem::ExpressionLooksWrong => {
            let no_parameters = binding.parameter_ref.is_none()
                && bound.policy.as_ref().is_some_and(|p| p.needs_parameters);
            let no_parameters =
                no_parameters.then(|| "It reads params, and the binding has no paramRef.".into());
            let message = format!(
                "An expression of {policy} may end in an error, and no test write could confirm that it works."
            );
            return Finding::unknown(&UnknownReason::PolicyUntested, message)
                .with_evidence(type_warnings.chain(no_parameters));
        }
    };
    let severity = if status.is_broken() { Severity::Error } else { Severity::Warning };
    Finding::new(Code::PolicyBroken, message, fix).with_severity(severity).with_evidence(evidence)
}

/// "the ConfigMap default/limits"
fn parameters(bound: &BoundPolicy) -> String {
    let kind = bound.policy.as_ref().and_then(|policy| policy.parameter_kind.as_ref());
    let Some((kind, reference)) =
        kind.map(|kind| &kind.kind).zip(bound.binding.parameter_ref.as_ref())
    else {
        return "parameters".into();
    };
    let labels = Some(&reference.selector).filter(|selector| !selector.is_empty());
    let labels = labels.map(|selector| format!(" labelled {selector}")).unwrap_or_default();
    match (&reference.name, &reference.namespace) {
        (Some(name), Some(namespace)) => format!("the {kind} {namespace}/{name}"),
        (Some(name), None) => format!("a {kind} named {name}"),
        (None, Some(namespace)) => format!("a {kind}{labels} in namespace {namespace}"),
        (None, None) => format!("a {kind}{labels}"),
    }
}
