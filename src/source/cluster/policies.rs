//! Reads admission policies and their bindings, and then whether the bindings' parameters exist.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{query::Query, watch::Watches};
use crate::{
    model::{
        AdmissionPolicy, ApiResource, BUILT_IN_GROUPS, BoundPolicy, ListError, ParameterKind,
        ParameterRef, Parameters, PolicyBinding, PolicyKind, Snapshot, Unlisted, group_of,
    },
    source::reduce::{Object, ObjectKind},
};

/// Past this many lists of one kind in one namespace, one list of them all replaces them.
const NARROW_PER_NAMESPACE: usize = 4;
/// Each list needs a socket while it is watched.
const MAX_LISTS: usize = 128;

#[derive(Default)]
pub struct PolicyLists {
    /// Each binding, and the query for its parameters if it needs one. For a binding with a query,
    /// `parameters` is a placeholder until `with_parameters` fills it in.
    bindings: Vec<(BoundPolicy, Option<Query>)>,
}

impl PolicyLists {
    /// A cluster serves mutating policies only from 1.36, or behind a feature gate.
    pub fn queries(discovered: &[ApiResource]) -> impl Iterator<Item = Query> {
        PolicyKind::ALL.into_iter().filter_map(|kind| queries_of(kind, discovered)).flatten()
    }

    /// What cannot be listed is noted in `snapshot`.
    pub fn read(watches: &Watches, discovered: &[ApiResource], snapshot: &mut Snapshot) -> Self {
        let mut bindings = Vec::new();
        for kind in PolicyKind::ALL {
            let Some(queries) = queries_of(kind, discovered) else { continue };
            let (mut policies, mut of_kind) = (BTreeMap::new(), Vec::new());
            let unlisted_before = snapshot.unlisted.len();
            for query in queries {
                let objects = watches.read_optional(&query, Unlisted::POLICIES, Clone::clone);
                for (id, object) in
                    objects.map_err(|why| snapshot.unlisted.push(why)).unwrap_or_default()
                {
                    match object {
                        Object::AdmissionPolicy(policy) => policies.extend([(id.name, policy)]),
                        Object::PolicyBinding(binding) => of_kind.push(binding),
                        Object::Unreadable(reason) => snapshot.unlisted.push(Unlisted {
                            subject: Unlisted::POLICIES,
                            resource: query.resource.plural.clone(),
                            error: ListError {
                                message: format!("{}: {reason}", id.name),
                                is_forbidden: false,
                            },
                        }),
                        _ => {}
                    }
                }
            }
            // A policy that could not be read must not be reported as missing.
            let is_complete = snapshot.unlisted.len() == unlisted_before;
            for binding in of_kind {
                let policy = policies.get(&binding.policy).cloned();
                if policy.is_some() || is_complete {
                    bindings.push(bind(binding, policy, snapshot));
                }
            }
        }
        let mut lists = Self { bindings };
        lists.limit_queries();
        lists
    }

    pub fn queries_for_parameters(&self) -> impl Iterator<Item = &Query> {
        self.bindings.iter().filter_map(|(_, query)| query.as_ref())
    }

    fn limit_queries(&mut self) {
        let widened = |query: &Query| Query::parameters(&query.resource, query.namespace.as_ref());
        let mut narrow = BTreeMap::<_, BTreeSet<_>>::new();
        for query in self.queries_for_parameters() {
            narrow.entry(widened(query)).or_default().insert(query.clone());
        }
        let mut kept = BTreeSet::new();
        for (bound, slot) in &mut self.bindings {
            let Some(mut query) = slot.take() else { continue };
            if narrow.get(&widened(&query)).is_some_and(|all| all.len() > NARROW_PER_NAMESPACE) {
                query = widened(&query);
            }
            if kept.len() < MAX_LISTS || kept.contains(&query) {
                kept.insert(query.clone());
                *slot = Some(query);
            } else {
                bound.parameters =
                    unreadable(format!("admitwatch reads at most {MAX_LISTS} lists of parameters"));
            }
        }
    }

    pub fn with_parameters(&self, watches: &Watches) -> Vec<Arc<BoundPolicy>> {
        let each = self.bindings.iter().map(|(bound, query)| {
            let listed = query.as_ref().zip(bound.binding.parameter_ref.as_ref());
            let parameters =
                listed.map(|(query, reference)| listed_parameters(watches, query, reference));
            BoundPolicy {
                parameters: parameters.unwrap_or_else(|| bound.parameters.clone()),
                ..bound.clone()
            }
        });
        each.map(Arc::new).collect()
    }
}

fn queries_of(kind: PolicyKind, discovered: &[ApiResource]) -> Option<[Query; 2]> {
    Some([
        Query::if_served(ObjectKind::AdmissionPolicy(kind), discovered)?,
        Query::if_served(ObjectKind::PolicyBinding(kind), discovered)?,
    ])
}

fn bind(
    binding: Arc<PolicyBinding>,
    policy: Option<Arc<AdmissionPolicy>>,
    snapshot: &Snapshot,
) -> (BoundPolicy, Option<Query>) {
    let kind = policy.as_ref().and_then(|policy| policy.parameter_kind.as_ref());
    let query =
        kind.ok_or(Parameters::NotRequired).and_then(|kind| query_for(&binding, kind, snapshot));
    let parameters = query.as_ref().err().cloned().unwrap_or(Parameters::Missing);
    (BoundPolicy { binding, policy, parameters }, query.ok())
}

/// The query for a binding's parameters, or what is known of them without one.
fn query_for(
    binding: &PolicyBinding,
    kind: &ParameterKind,
    snapshot: &Snapshot,
) -> Result<Query, Parameters> {
    let mut served = snapshot.resources.iter();
    let resource =
        served.find(|own| own.kind == kind.kind && own.api_version() == kind.api_version);
    let resource = resource.ok_or_else(|| {
        // In `serve`, only the watch of CRDs brings the kinds that came after its start.
        let is_built_in = BUILT_IN_GROUPS.contains(&group_of(&kind.api_version));
        match is_built_in || snapshot.webhook_list_errors.is_empty() {
            true => Parameters::KindNotServed,
            false => {
                unreadable("their kind was not found, and the CRDs could not be listed".into())
            }
        }
    })?;
    let reference = binding.parameter_ref.as_ref().ok_or(Parameters::NotRequired)?;
    if reference.namespace.is_some() && !resource.namespaced {
        Err(Parameters::NamespaceOfClusterScopedKind)
    } else if !reference.is_required && reference.namespace.is_none() && resource.namespaced {
        Err(Parameters::OptionalInEachNamespace)
    } else if !reference.is_required {
        Err(Parameters::NotRequired)
    } else if resource.is_secrets() {
        Err(unreadable("admitwatch reads no Secrets".into()))
    } else {
        let mut query = Query::parameters(resource, reference.namespace.as_ref());
        // These characters are special in a field selector, so a name that has one is matched after the
        // list instead. Only a few kinds allow them in a name.
        let name = reference.name.as_ref().filter(|name| !name.contains([',', '=', '\\']));
        query.fields = name.map(|name| format!("metadata.name={name}"));
        query.labels = Some(reference.selector.to_string()).filter(|labels| !labels.is_empty());
        Ok(query)
    }
}

fn unreadable(why: String) -> Parameters {
    Parameters::Unreadable { why, is_permanent: true }
}

fn listed_parameters(watches: &Watches, query: &Query, reference: &ParameterRef) -> Parameters {
    let namespaces = watches.read(query, |objects| {
        let fitting = objects.iter().filter(|(id, object)| {
            reference.name.as_ref().is_none_or(|name| *name == id.name)
                && matches!(object, Object::Parameter(labels) if reference.selector.matches(labels))
        });
        fitting.map(|(id, _)| id.namespace.clone()).collect::<BTreeSet<_>>()
    });
    match namespaces {
        Err(error) if error.is_not_found() => Parameters::KindNotServed,
        Err(error) if error.is_forbidden() => {
            unreadable(format!("this account may not list {}", query.resource.plural))
        }
        Err(error) => Parameters::Unreadable { why: error.to_string(), is_permanent: false },
        Ok(namespaces) if query.resource.namespaced && query.namespace.is_none() => {
            Parameters::PresentIn(namespaces)
        }
        Ok(namespaces) if namespaces.is_empty() => Parameters::Missing,
        Ok(_) => Parameters::Present,
    }
}
