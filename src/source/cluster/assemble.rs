//! Builds a snapshot from the watches. Each stage returns the queries that the next one needs.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use super::{
    platform::{provider, tunnel},
    policies::PolicyLists,
    query::{Query, WantedServices},
    store::Objects,
    watch::{Watches, list_error},
};
use crate::{
    client::ClientError,
    model::{
        ApiResource, Labels, ListError, ObjectRef, ServiceState, ShortName, Snapshot, Unlisted,
    },
    source::reduce::{Object, ObjectKind},
};

/// At most this many broken Services get each extra list that looks for the cause: Services of the same
/// name in other namespaces, pods with similar labels, workloads without pods, or a pod's Events.
const SEARCHES: usize = 16;

type Listed<T> = Result<T, ListError>;

#[derive(Default)]
pub struct Assembly {
    snapshot: Snapshot,
    /// Which query brings which part of each Service's state.
    sources: Vec<(ObjectRef, StatePart, Arc<Query>)>,
    policies: PolicyLists,
    asked: BTreeSet<Arc<Query>>,
}

#[derive(Clone, Copy, PartialEq)]
enum StatePart {
    Service,
    Slices,
    Pods,
    Policies,
    SameName,
    UnselectedPods,
    Workloads,
    PodWarnings,
}

impl Assembly {
    pub fn ask_for_webhooks(&mut self, discovered: &[ApiResource]) -> Vec<Arc<Query>> {
        use ObjectKind::*;
        self.asked.extend(
            [Mutating, Validating, Crd, ApiService, Namespace]
                .map(|kind| Arc::new(Query::all(kind))),
        );
        self.asked.extend(PolicyLists::queries(discovered).map(Arc::new));
        self.queries()
    }

    pub fn take_webhooks(
        &mut self,
        watches: &Watches,
        discovered: &[ApiResource],
        discovered_short_names: &BTreeSet<ShortName>,
    ) -> Result<Vec<Arc<Query>>, ClientError> {
        let (mut resources, mut all_short_names) =
            (discovered.to_vec(), discovered_short_names.clone());
        let known: HashSet<_> = discovered.iter().collect();
        // This is the report's order, since each watch keeps its objects sorted by name.
        for kind in [ObjectKind::Crd, ObjectKind::Mutating, ObjectKind::Validating] {
            let listed = watches.read(&Query::all(kind), |objects| {
                for (id, object) in objects {
                    if let Object::Webhooks { webhooks, resources: served, short_names, samples } =
                        object
                    {
                        all_short_names.extend(short_names.iter().cloned());
                        self.snapshot.webhooks.extend(webhooks.iter().cloned());
                        self.snapshot.schema_samples.extend(samples.iter().cloned());
                        resources.extend(served.iter().filter(|r| !known.contains(r)).cloned());
                    } else if let Object::Unreadable(reason) = object {
                        let name = format!("{} {}", kind.resource().kind, id.name);
                        let message = format!("{name} was not checked: {reason}");
                        self.snapshot
                            .webhook_list_errors
                            .push(ListError { message, is_forbidden: false });
                    }
                }
            });
            match listed {
                Err(error) if kind == ObjectKind::Crd => {
                    let message = format!("Conversion webhooks were not checked: {error}");
                    self.snapshot
                        .webhook_list_errors
                        .push(ListError { message, ..list_error(&error) });
                }
                other => other?,
            }
        }
        self.snapshot.resources = Arc::new(resources);
        self.snapshot.short_names = Arc::new(all_short_names);
        self.take_api_services(watches);
        self.policies = PolicyLists::read(watches, discovered, &mut self.snapshot);
        self.asked.extend(self.policies.queries_for_parameters().cloned().map(Arc::new));

        let services = self.snapshot.callees().filter_map(|webhook| webhook.service());
        let wanted: WantedServices =
            services.map(|service| (service.clone(), Labels::new())).collect();
        self.snapshot.services =
            wanted.keys().map(|id| (id.clone(), ServiceState::default())).collect();
        // The API server accepts any text as the Service's name and namespace in a webhook. Invalid
        // names are skipped, because they would make our selectors invalid.
        let wanted = wanted
            .into_iter()
            .filter(|(id, _)| is_dns_label(&id.namespace) && is_dns_label(&id.name))
            .collect();
        self.ask(StatePart::Service, Query::covering(ObjectKind::Service, &wanted));
        self.ask(StatePart::Slices, Query::covering(ObjectKind::Slice, &wanted));
        self.asked.extend(Query::konnectivity_agents().map(Arc::new));
        Ok(self.queries())
    }

    fn take_api_services(&mut self, watches: &Watches) {
        let query = Query::all(ObjectKind::ApiService);
        let listed = watches.read_optional(&query, Unlisted::API_SERVICES, |objects| {
            let each = objects.values().filter_map(|object| match object {
                Object::ApiService(api) => api.clone(),
                _ => None,
            });
            each.collect()
        });
        match listed {
            Ok(api_services) => self.snapshot.api_services = api_services,
            Err(unlisted) => self.snapshot.unlisted.push(unlisted),
        }
    }

    pub fn take_services(&mut self, watches: &Watches) -> Vec<Arc<Query>> {
        self.fill(watches, &[StatePart::Service]);
        let states = &self.snapshot.services;
        let services = states.values().filter_map(ServiceState::known_service);
        let selecting = services.filter(|service| !service.selector.is_empty());
        let wanted =
            selecting.map(|service| (service.id.clone(), service.selector.clone())).collect();
        let missing =
            states.iter().filter(|(id, state)| state.service == Ok(None) && is_dns_label(&id.name));
        self.ask(StatePart::SameName, search(missing, Query::same_name));
        self.ask(StatePart::Pods, Query::covering(ObjectKind::Pod, &wanted));
        // NetworkPolicies are kept by their namespace, whatever a Service selects.
        let wanted = wanted.into_keys().map(|id| (id, Labels::new())).collect();
        self.ask(StatePart::Policies, Query::covering(ObjectKind::NetworkPolicy, &wanted));
        self.queries()
    }

    pub fn take_pods(&mut self, watches: &Watches) -> Vec<Arc<Query>> {
        self.fill(watches, &[StatePart::Pods]);
        let empty = self.snapshot.services.iter().filter(|(_, state)| {
            let selects =
                matches!(&state.service, Ok(Some(service)) if !service.selector.is_empty());
            selects && state.pods.as_ref().is_ok_and(Vec::is_empty)
        });
        let workloads = [ObjectKind::Deployment, ObjectKind::StatefulSet].map(|kind| {
            let services = empty.clone().filter_map(|(_, state)| state.known_service());
            let queries =
                services.map(|s| (s.id.clone(), Arc::new(Query::workloads_behind(kind, s))));
            queries.take(SEARCHES).collect()
        });
        self.ask(StatePart::UnselectedPods, search(empty, Query::unselected_pods));
        workloads.into_iter().for_each(|queries| self.ask(StatePart::Workloads, queries));
        let none_ready = self.snapshot.services.iter().filter_map(|(id, state)| {
            let pods = state.known_pods();
            let first = pods.first().filter(|_| pods.iter().all(|pod| !pod.ready))?;
            Some((id.clone(), Arc::new(Query::warnings_of(&first.id))))
        });
        self.ask(StatePart::PodWarnings, none_ready.take(SEARCHES).collect());
        self.queries()
    }

    /// The snapshot, and every query that went into it.
    pub fn finish(
        mut self,
        watches: &Watches,
        server_version: &str,
    ) -> (Snapshot, BTreeSet<Arc<Query>>) {
        self.fill(
            watches,
            &[
                StatePart::Slices,
                StatePart::Policies,
                StatePart::SameName,
                StatePart::UnselectedPods,
                StatePart::Workloads,
                StatePart::PodWarnings,
            ],
        );
        let namespaces = watches.read(&Query::all(ObjectKind::Namespace), |objects| {
            let namespaces = objects.iter().filter_map(|(id, object)| match object {
                Object::Namespace(namespace) => Some((id.name.clone(), namespace.clone())),
                _ => None,
            });
            Arc::new(namespaces.collect())
        });
        self.snapshot.namespaces = namespaces.ok();
        self.snapshot.policies = self.policies.with_parameters(watches);
        self.snapshot.provider = provider(server_version, self.snapshot.namespaces.as_deref());
        self.snapshot.tunnel = tunnel(server_version, watches);
        (self.snapshot, self.asked)
    }

    fn ask(&mut self, part: StatePart, queries: BTreeMap<ObjectRef, Arc<Query>>) {
        for (service, query) in queries {
            // Many Services share one query, and comparing queries by value is slow, so compare
            // pointers first.
            if !self.asked.iter().any(|asked| Arc::ptr_eq(asked, &query)) {
                self.asked.insert(query.clone());
            }
            self.sources.push((service, part, query));
        }
    }

    fn queries(&self) -> Vec<Arc<Query>> {
        self.asked.iter().cloned().collect()
    }

    fn fill(&mut self, watches: &Watches, parts: &[StatePart]) {
        let sources: Vec<_> =
            self.sources.iter().filter(|(_, part, _)| parts.contains(part)).collect();
        for sharing in sources.chunk_by(|(.., a), (.., b)| Arc::ptr_eq(a, b)) {
            let Some((.., query)) = sharing.first() else { continue };
            let mut fill_each = |objects: Listed<&Objects>| {
                for (id, part, _) in sharing {
                    if let Some(state) = self.snapshot.services.get_mut(id) {
                        fill(state, id, *part, objects.clone());
                    }
                }
            };
            if let Err(error) = watches.read(query, |objects| fill_each(Ok(objects))) {
                fill_each(Err(list_error(&error)));
            }
        }
    }
}

fn fill(state: &mut ServiceState, id: &ObjectRef, part: StatePart, objects: Listed<&Objects>) {
    fn in_namespace<T>(
        id: &ObjectRef,
        objects: Listed<&Objects>,
        pick: impl Fn(&Object) -> Option<&Arc<T>>,
    ) -> Listed<Vec<Arc<T>>> {
        objects.map(|objects| {
            id.in_same_namespace(objects).filter_map(|(_, object)| pick(object).cloned()).collect()
        })
    }
    let selector = state.service.iter().flatten().next().map(|service| service.selector.clone());
    let pods = |objects, selector: Labels| {
        in_namespace(id, objects, |object| match object {
            Object::Pod(pod) if pod.has_labels(&selector) => Some(pod),
            _ => None,
        })
    };
    match part {
        StatePart::Service => {
            state.service = objects.and_then(|objects| match objects.get(id) {
                Some(Object::Service(service)) => Ok(Some(service.clone())),
                Some(Object::Unreadable(reason)) => Err(unreadable(reason)),
                _ => Ok(None),
            });
        }
        StatePart::Slices => {
            // The labels of an unparsable EndpointSlice are unknown, so match it by its name, which
            // controllers start with the name of its Service.
            let all = objects.iter().flat_map(|objects| id.in_same_namespace(objects));
            let own_unreadable = all
                .filter(|(slice, _)| slice.name.starts_with(&id.name))
                .find_map(|(_, object)| match object {
                    Object::Unreadable(reason) => Some(unreadable(reason)),
                    _ => None,
                });
            let objects = own_unreadable.map_or(objects, Err);
            state.slices = in_namespace(id, objects, |object| match object {
                Object::Slice(slice) if slice.service == id.name => Some(slice),
                _ => None,
            });
        }
        StatePart::Pods => state.pods = pods(objects, selector.unwrap_or_default()),
        StatePart::UnselectedPods => {
            state.unselected_pods = pods(objects, Labels::new()).unwrap_or_default()
        }
        StatePart::Workloads => {
            let templates = pods(objects, selector.unwrap_or_default());
            state.workloads_without_pods.extend(templates.unwrap_or_default());
        }
        StatePart::PodWarnings => {
            let warnings = in_namespace(id, objects, |object| match object {
                Object::PodWarning(warning) => Some(warning),
                _ => None,
            });
            state.pod_warnings = warnings.unwrap_or_default();
            state.pod_warnings.sort_by_key(|warning| Reverse(warning.last_seen));
        }
        StatePart::Policies => {
            let policies = in_namespace(id, objects, |object| match object {
                Object::NetworkPolicy(policy) => policy.as_ref(),
                _ => None,
            });
            state.policies = policies.unwrap_or_default();
        }
        StatePart::SameName => {
            let others = objects.into_iter().flatten().filter_map(|(other, object)| match object {
                Object::Service(service) if other != id => Some(service.clone()),
                _ => None,
            });
            state.namesakes = others.collect();
        }
    }
}

fn unreadable(reason: &str) -> ListError {
    ListError { message: reason.into(), is_forbidden: false }
}

fn search<'a>(
    services: impl Iterator<Item = (&'a ObjectRef, &'a ServiceState)>,
    query: fn(&ObjectRef) -> Query,
) -> BTreeMap<ObjectRef, Arc<Query>> {
    services.take(SEARCHES).map(|(id, _)| (id.clone(), Arc::new(query(id)))).collect()
}

fn is_dns_label(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len()) && name.bytes().all(allowed) && name.trim_matches('-') == name
}
