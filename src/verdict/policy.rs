//! The status of one binding of an admission policy.
//!
//! The configuration shows whether the parameters are there. Only a write shows whether the
//! expressions work, since admitwatch does not evaluate them.

use crate::{
    matching::{self, Request},
    model::{BoundPolicy, FaultReach, Operation, Parameters, Snapshot, Status},
    rejection::PolicyFailure,
    test_write::{PolicyTry, TestObject},
};

pub struct PolicyEvidence<'a> {
    pub bound: &'a BoundPolicy,
    pub test_writes: &'a [PolicyTry],
    /// A workload whose pods the policy has refused since the policy or its binding last changed, and
    /// the error.
    pub refused_workload: Option<(String, PolicyFailure)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PolicyProblem {
    PolicyMissing,
    ParameterKindNotServed,
    NamespaceOfClusterScopedKind,
    /// The parameters come from the namespace of each write, but the policy also covers cluster-scoped
    /// resources.
    NoNamespaceForParameters,
    ParametersMissing,
    /// It applies to these namespaces, and they lack parameters of their own.
    ParametersMissingIn(Vec<String>),
    /// A write was seen to be refused. `write` describes it.
    Refusal {
        write: String,
        failure: PolicyFailure,
    },
    /// The parameters could not be read, and no test write has passed. This and `ExpressionLooksWrong`
    /// make the status unknown.
    ParametersUnreadable,
    ExpressionLooksWrong,
}

#[derive(Debug, PartialEq)]
pub struct PolicyVerdict {
    pub status: Status,
    /// Each problem has the status that it would cause by itself. It is only a warning if that status
    /// is healthy.
    pub problems: Vec<(PolicyProblem, Status)>,
    pub reach: FaultReach,
}

impl PolicyVerdict {
    fn new(status: Status, problem: PolicyProblem, reach: FaultReach) -> Self {
        Self { status, problems: vec![(problem, status)], reach }
    }
}

pub fn policy_verdict(evidence: &PolicyEvidence<'_>, snapshot: &Snapshot) -> PolicyVerdict {
    let bound = evidence.bound;
    let Some(policy) = &bound.policy else {
        return PolicyVerdict::new(
            Status::Unknown,
            PolicyProblem::PolicyMissing,
            FaultReach::Evaluation,
        );
    };
    let has_worked = evidence.test_writes.iter().any(|tried| tried.failure.is_none());
    match (of_parameters(evidence, has_worked, snapshot), of_refusals(evidence, has_worked)) {
        // Where the parameters are there, an expression can still fail.
        (Some(mut verdict), Some(refusal))
            if verdict.status == Status::Degraded && refusal.reach == FaultReach::Evaluation =>
        {
            if refusal.status.is_broken() {
                verdict.reach = FaultReach::Binding;
            }
            verdict.problems.extend(refusal.problems);
            return verdict;
        }
        (Some(verdict), _) | (None, Some(verdict)) => return verdict,
        (None, None) => {}
    }
    let parameters_are_unknown = match bound.parameters {
        Parameters::PresentIn(_) => snapshot.namespaces.is_none(),
        ref other => matches!(other, Parameters::Unreadable { .. }),
    };
    let looks_wrong = !policy.type_warnings.is_empty()
        || (policy.needs_parameters && bound.binding.parameter_ref.is_none());
    if parameters_are_unknown && !has_worked {
        PolicyVerdict::new(
            Status::Unknown,
            PolicyProblem::ParametersUnreadable,
            FaultReach::Binding,
        )
    } else if looks_wrong && !has_worked && bound.binding.enforces {
        PolicyVerdict::new(
            Status::Unknown,
            PolicyProblem::ExpressionLooksWrong,
            FaultReach::Evaluation,
        )
    } else {
        PolicyVerdict {
            status: Status::Healthy,
            problems: Vec::new(),
            reach: FaultReach::Evaluation,
        }
    }
}

/// What the configuration alone shows to be wrong.
fn of_parameters(
    evidence: &PolicyEvidence<'_>,
    has_worked: bool,
    snapshot: &Snapshot,
) -> Option<PolicyVerdict> {
    let bound = evidence.bound;
    let covers_nothing =
        bound.binding.resources.narrowing(&bound.policy.as_ref()?.constraints).rules.is_empty();
    let for_every_write = |problem| {
        PolicyVerdict::new(
            if covers_nothing { Status::Healthy } else { Status::Failing },
            problem,
            FaultReach::Binding,
        )
    };
    let covers = |namespaced| {
        let resources =
            snapshot.resources.iter().filter(|resource| resource.namespaced == namespaced);
        let mut writes = resources.flat_map(|resource| {
            Operation::ALL.map(|operation| Request::new(resource.clone(), operation))
        });
        // Namespaces are cluster-scoped, but the API server treats a Namespace's own name as the
        // namespace of the request.
        writes.any(|write| {
            !write.is_for_namespace()
                && matching::decide_for_policy(bound, &FaultReach::Binding, &write, snapshot)
                    .may_call()
        })
    };
    let without_namespace = |status| {
        PolicyVerdict::new(
            status,
            PolicyProblem::NoNamespaceForParameters,
            FaultReach::ClusterScoped,
        )
    };
    match &bound.parameters {
        // If the kind was served earlier, the API server keeps using it until it next compiles its policies.
        Parameters::KindNotServed => {
            let still_knows_kind = evidence
                .test_writes
                .iter()
                .any(|tried| tried.failure.as_ref().is_some_and(|failure| failure.is_of_binding));
            Some(PolicyVerdict::new(
                if has_worked { Status::Healthy } else { Status::Failing },
                PolicyProblem::ParameterKindNotServed,
                if still_knows_kind { FaultReach::Binding } else { FaultReach::Policy },
            ))
        }
        Parameters::NamespaceOfClusterScopedKind => {
            Some(for_every_write(PolicyProblem::NamespaceOfClusterScopedKind))
        }
        Parameters::Missing => Some(for_every_write(PolicyProblem::ParametersMissing)),
        Parameters::OptionalInEachNamespace | Parameters::PresentIn(_)
            if covers(false) && !covers(true) =>
        {
            Some(without_namespace(Status::Failing))
        }
        Parameters::OptionalInEachNamespace => {
            covers(false).then(|| without_namespace(Status::Degraded))
        }
        Parameters::PresentIn(present) if present.is_empty() && snapshot.namespaces.is_none() => {
            Some(for_every_write(PolicyProblem::ParametersMissing))
        }
        Parameters::PresentIn(present) => {
            let (served, lacking): (Vec<_>, Vec<_>) =
                namespaces_that_match(bound, snapshot).partition(|name| present.contains(name));
            if lacking.is_empty() || covers_nothing {
                return covers(false).then(|| without_namespace(Status::Degraded));
            }
            let status = if served.is_empty() { Status::Failing } else { Status::Degraded };
            Some(PolicyVerdict::new(
                status,
                PolicyProblem::ParametersMissingIn(lacking),
                FaultReach::BindingExceptIn(served),
            ))
        }
        Parameters::NotRequired | Parameters::Present | Parameters::Unreadable { .. } => None,
    }
}

/// The worst of the writes that were seen to be refused.
fn of_refusals(evidence: &PolicyEvidence<'_>, has_worked: bool) -> Option<PolicyVerdict> {
    let parameters = &evidence.bound.parameters;
    let of_tests = evidence.test_writes.iter().filter_map(|tried| {
        Some((format!("a test write ({})", tried.request), tried.failure.clone()?, tried.object))
    });
    // A controller can take many minutes to try again, so its error may be about parameters that have
    // since been restored.
    let are_in_doubt = matches!(parameters, Parameters::Unreadable { .. }) && !has_worked;
    let of_workload = evidence
        .refused_workload
        .iter()
        .filter(|(_, failure)| failure.depends_on_object || are_in_doubt)
        .map(|(workload, failure)| {
            (format!("the pods of {workload}"), failure.clone(), TestObject::Stored)
        });
    let refusals = of_tests.chain(of_workload).map(|(write, failure, object)| {
        let (status, reach) = match (failure.depends_on_object, object) {
            (false, _) if failure.reason.contains("failed to configure policy") => {
                (Status::Failing, FaultReach::Policy)
            }
            (false, _) => (Status::Failing, FaultReach::Binding),
            (true, TestObject::Stored) => (Status::Degraded, FaultReach::Evaluation),
            // A made-up object lacks many fields that every real one has.
            (true, TestObject::MadeUp) => (Status::Unknown, FaultReach::Evaluation),
        };
        PolicyVerdict::new(status, PolicyProblem::Refusal { write, failure }, reach)
    });
    // The configuration already shows which namespaces lack their parameters, so an error in an
    // expression is the more useful one to report.
    let is_per_namespace = matches!(parameters, Parameters::PresentIn(_));
    refusals.min_by_key(|verdict| {
        (is_per_namespace && verdict.reach != FaultReach::Evaluation, verdict.status)
    })
}

fn namespaces_that_match<'a>(
    bound: &'a BoundPolicy,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = String> + 'a {
    let all = snapshot.namespaces.iter().flat_map(|all| all.iter());
    let matching = all.filter(move |(name, namespace)| {
        // Nothing can be created in a namespace that is being deleted.
        let is_possible = |operation: &Operation| {
            *operation != Operation::Create || namespace.terminating_since.is_none()
        };
        Operation::ALL.into_iter().filter(is_possible).any(|operation| {
            let request = Request {
                namespace: Some((*name).clone()),
                ..Request::for_any_resource(operation)
            };
            matching::decide_for_policy(bound, &FaultReach::Binding, &request, snapshot).may_call()
        })
    });
    matching.map(|(name, _)| name.clone())
}
