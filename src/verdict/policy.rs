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
    /// A workload whose pods it has refused since it was last changed, and why.
    pub refused_workload: Option<(String, PolicyFailure)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PolicyProblem {
    PolicyMissing,
    ParameterKindNotServed,
    NamespaceOfClusterScopedKind,
    ParametersMissing,
    /// It applies to these namespaces, and they lack parameters of their own.
    ParametersMissingIn(Vec<String>),
    /// A write was seen to be refused. `write` describes it.
    Refusal {
        write: String,
        failure: PolicyFailure,
    },
    /// This and the next are reasons for doubt, where no write was seen to pass.
    ParametersUnreadable,
    ExpressionLooksWrong,
}

#[derive(Debug, PartialEq)]
pub struct PolicyVerdict {
    pub status: Status,
    /// With a healthy status, it is only a warning.
    pub problem: Option<PolicyProblem>,
    pub reach: FaultReach,
}

pub fn policy_verdict(evidence: &PolicyEvidence<'_>, snapshot: &Snapshot) -> PolicyVerdict {
    let bound = evidence.bound;
    let verdict = |status, problem, reach| PolicyVerdict { status, problem: Some(problem), reach };
    let Some(policy) = &bound.policy else {
        return verdict(Status::Unknown, PolicyProblem::PolicyMissing, FaultReach::Evaluation);
    };
    let has_worked = evidence.test_writes.iter().any(|tried| tried.failure.is_none());
    match &bound.parameters {
        // An API server that has known the kind goes on as before, until it next compiles its policies.
        Parameters::KindNotServed => {
            let status = if has_worked { Status::Healthy } else { Status::Failing };
            return verdict(status, PolicyProblem::ParameterKindNotServed, FaultReach::Policy);
        }
        Parameters::NamespaceOfClusterScopedKind => {
            return verdict(
                Status::Failing,
                PolicyProblem::NamespaceOfClusterScopedKind,
                FaultReach::Binding,
            );
        }
        Parameters::Missing => {
            return verdict(Status::Failing, PolicyProblem::ParametersMissing, FaultReach::Binding);
        }
        Parameters::PresentIn(present) => {
            let matching = namespaces_that_match(bound, snapshot);
            let (served, lacking): (Vec<_>, Vec<_>) =
                matching.partition(|name| present.contains(name));
            if !lacking.is_empty() {
                let status = if served.is_empty() { Status::Failing } else { Status::Degraded };
                return verdict(
                    status,
                    PolicyProblem::ParametersMissingIn(lacking),
                    FaultReach::BindingExceptIn(served),
                );
            }
        }
        Parameters::NotRequired | Parameters::Present | Parameters::Unreadable { .. } => {}
    }

    let of_tests = evidence.test_writes.iter().filter_map(|tried| {
        Some((format!("a test write ({})", tried.request), tried.failure.clone()?, tried.object))
    });
    // A controller can take many minutes to try again, so its error may be about parameters that are back.
    let are_in_doubt = matches!(bound.parameters, Parameters::Unreadable { .. }) && !has_worked;
    let of_workload = evidence
        .refused_workload
        .iter()
        .filter(|(_, failure)| failure.depends_on_object || are_in_doubt)
        .map(|(workload, failure)| {
            (format!("the pods of {workload}"), failure.clone(), TestObject::Stored)
        });
    let refusals = of_tests.chain(of_workload).map(|(write, failure, object)| {
        let (status, reach) = match (failure.depends_on_object, object) {
            (false, _) => (Status::Failing, FaultReach::Binding),
            (true, TestObject::Stored) => (Status::Degraded, FaultReach::Evaluation),
            // A made-up object lacks many fields that every real one has.
            (true, TestObject::MadeUp) => (Status::Unknown, FaultReach::Evaluation),
        };
        verdict(status, PolicyProblem::Refusal { write, failure }, reach)
    });
    if let Some(worst) = refusals.min_by_key(|verdict| verdict.status) {
        return worst;
    }

    let parameters_are_unknown = match bound.parameters {
        Parameters::PresentIn(_) => snapshot.namespaces.is_none(),
        ref other => matches!(other, Parameters::Unreadable { .. }),
    };
    let looks_wrong = !policy.type_warnings.is_empty()
        || (policy.needs_parameters && bound.binding.parameter_ref.is_none());
    if parameters_are_unknown && !has_worked {
        verdict(Status::Unknown, PolicyProblem::ParametersUnreadable, FaultReach::Binding)
    } else if looks_wrong && !has_worked && bound.binding.enforces {
        verdict(Status::Unknown, PolicyProblem::ExpressionLooksWrong, FaultReach::Evaluation)
    } else {
        PolicyVerdict { status: Status::Healthy, problem: None, reach: FaultReach::Evaluation }
    }
}

fn namespaces_that_match<'a>(
    bound: &'a BoundPolicy,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = String> + 'a {
    let all = snapshot.namespaces.iter().flat_map(|all| all.iter());
    let matches = move |name: &&String| {
        Operation::ALL.into_iter().any(|operation| {
            let request = Request {
                namespace: Some((*name).clone()),
                ..Request::for_any_resource(operation)
            };
            matching::decide_for_policy(bound, &FaultReach::Binding, &request, snapshot).may_call()
        })
    };
    all.map(|(name, _)| name).filter(matches).cloned()
}
