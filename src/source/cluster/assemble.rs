//! Builds a snapshot from the feeds. Each stage returns the queries that the next one needs.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use super::{
    ClusterError, Reader,
    feed::Objects,
    query::{Query, Wanted},
};
use crate::{
    model::{Backing, Labels, Namespaces, ObjectRef, Provider, Read, Snapshot},
    source::reduce::{Object, ObjectKind},
};

/// How many broken Services get a search for their namesakes or their pods' nearest labels.
const SEARCHES: usize = 16;

#[derive(Default)]
pub struct Assembly {
    snapshot: Snapshot,
    /// For each Service, where to find what.
    sources: Vec<(ObjectRef, Part, Arc<Query>)>,
    asked: BTreeSet<Arc<Query>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Service,
    Slices,
    Pods,
    Policies,
    Namesakes,
    Neighbours,
}

impl Assembly {
    pub fn ask_for_webhooks(&mut self) -> Vec<Arc<Query>> {
        use ObjectKind::*;
        self.asked
            .extend([Mutating, Validating, Crd, Namespace].map(|kind| Arc::new(Query::all(kind))));
        self.queries()
    }

    pub fn take_webhooks(&mut self, reader: &Reader) -> Result<Vec<Arc<Query>>, ClusterError> {
        let mut resources = reader.discovered.clone();
        let known: HashSet<_> = reader.discovered.iter().collect();
        // In the report's order: each feed is sorted by name.
        for kind in [ObjectKind::Crd, ObjectKind::Mutating, ObjectKind::Validating] {
            let listed = read(reader, &Query::all(kind), |objects| {
                for object in objects.values() {
                    if let Object::Webhooks { webhooks, resources: served } = object {
                        self.snapshot.webhooks.extend(webhooks.iter().cloned());
                        resources.extend(served.iter().filter(|r| !known.contains(r)).cloned());
                    }
                }
            });
            match listed {
                Err(error) if kind == ObjectKind::Crd => {
                    self.snapshot
                        .gaps
                        .push(format!("Conversion webhooks were not checked: {error}"));
                }
                other => other?,
            }
        }
        self.snapshot.resources = Arc::new(resources);
        let services = self.snapshot.webhooks.iter().filter_map(|webhook| webhook.service());
        let wanted: Wanted = services.map(|service| (service.clone(), Labels::new())).collect();
        self.snapshot.backings = wanted.keys().map(|id| (id.clone(), Backing::default())).collect();
        // The API server checks neither name, and one that no Service can have would spoil a selector.
        let wanted = wanted
            .into_iter()
            .filter(|(id, _)| is_label(&id.namespace) && is_label(&id.name))
            .collect();
        self.ask(Part::Service, Query::covering(ObjectKind::Service, &wanted));
        self.ask(Part::Slices, Query::covering(ObjectKind::Slice, &wanted));
        Ok(self.queries())
    }

    pub fn take_services(&mut self, reader: &Reader) -> Vec<Arc<Query>> {
        self.fill(reader, &[Part::Service]);
        let backings = &self.snapshot.backings;
        let services =
            backings.values().filter_map(|backing| backing.service.as_ref().ok()?.as_ref());
        let selecting = services.filter(|service| !service.selector.is_empty());
        let wanted =
            selecting.map(|service| (service.id.clone(), service.selector.clone())).collect();
        let missing = backings
            .iter()
            .filter(|(id, backing)| backing.service == Ok(None) && is_label(&id.name));
        self.ask(Part::Namesakes, search(missing, Query::namesakes));
        self.ask(Part::Pods, Query::covering(ObjectKind::Pod, &wanted));
        self.ask(Part::Policies, Query::covering(ObjectKind::Policy, &wanted));
        self.queries()
    }

    pub fn take_pods(&mut self, reader: &Reader) -> Vec<Arc<Query>> {
        self.fill(reader, &[Part::Pods]);
        let empty = self.snapshot.backings.iter().filter(|(_, backing)| {
            let selects =
                matches!(&backing.service, Ok(Some(service)) if !service.selector.is_empty());
            selects && backing.pods.as_ref().is_ok_and(Vec::is_empty)
        });
        self.ask(Part::Neighbours, search(empty, Query::neighbours));
        self.queries()
    }

    /// The snapshot, and every query that went into it.
    pub fn finish(mut self, reader: &Reader) -> (Snapshot, BTreeSet<Arc<Query>>) {
        self.fill(reader, &[Part::Slices, Part::Policies, Part::Namesakes, Part::Neighbours]);
        let namespaces = read(reader, &Query::all(ObjectKind::Namespace), |objects| {
            let namespaces = objects.iter().filter_map(|(id, object)| match object {
                Object::Namespace(namespace) => Some((id.name.clone(), namespace.clone())),
                _ => None,
            });
            Arc::new(namespaces.collect())
        });
        self.snapshot.namespaces = namespaces.ok();
        self.snapshot.environment.provider =
            provider(&reader.version, self.snapshot.namespaces.as_deref());
        (self.snapshot, self.asked)
    }

    fn ask(&mut self, part: Part, queries: BTreeMap<ObjectRef, Arc<Query>>) {
        for (service, query) in queries {
            // Many Services share one wide query, and comparing those is slow.
            if !self.asked.iter().any(|asked| Arc::ptr_eq(asked, &query)) {
                self.asked.insert(query.clone());
            }
            self.sources.push((service, part, query));
        }
    }

    fn queries(&self) -> Vec<Arc<Query>> {
        self.asked.iter().cloned().collect()
    }

    fn fill(&mut self, reader: &Reader, parts: &[Part]) {
        let sources: Vec<_> =
            self.sources.iter().filter(|(_, part, _)| parts.contains(part)).collect();
        for sharing in sources.chunk_by(|(.., a), (.., b)| Arc::ptr_eq(a, b)) {
            let Some((.., query)) = sharing.first() else { continue };
            let mut fill_each = |objects: Read<&Objects>| {
                for (id, part, _) in sharing {
                    if let Some(backing) = self.snapshot.backings.get_mut(id) {
                        fill(backing, id, *part, objects.clone());
                    }
                }
            };
            if let Err(error) = read(reader, query, |objects| fill_each(Ok(objects))) {
                fill_each(Err(error.to_string()));
            }
        }
    }
}

fn fill(backing: &mut Backing, id: &ObjectRef, part: Part, objects: Read<&Objects>) {
    fn nearby<T>(
        id: &ObjectRef,
        objects: Read<&Objects>,
        pick: impl Fn(&Object) -> Option<&Arc<T>>,
    ) -> Read<Vec<Arc<T>>> {
        objects.map(|objects| {
            id.siblings(objects).filter_map(|(_, object)| pick(object).cloned()).collect()
        })
    }
    let selector = backing.service.iter().flatten().next().map(|service| service.selector.clone());
    let pods = |objects, selector: Labels| {
        nearby(id, objects, |object| match object {
            Object::Pod(pod) if pod.has_labels(&selector) => Some(pod),
            _ => None,
        })
    };
    match part {
        Part::Service => {
            backing.service = objects.map(|objects| match objects.get(id) {
                Some(Object::Service(service)) => Some(service.clone()),
                _ => None,
            });
        }
        Part::Slices => {
            backing.slices = nearby(id, objects, |object| match object {
                Object::Slice(slice) if slice.service == id.name => Some(slice),
                _ => None,
            });
        }
        Part::Pods => backing.pods = pods(objects, selector.unwrap_or_default()),
        Part::Neighbours => backing.neighbours = pods(objects, Labels::new()).unwrap_or_default(),
        Part::Policies => {
            let policies = nearby(id, objects, |object| match object {
                Object::Policy(policy) => policy.as_ref(),
                _ => None,
            });
            backing.policies = policies.unwrap_or_default();
        }
        Part::Namesakes => {
            let others = objects.into_iter().flat_map(Objects::keys).filter(|other| *other != id);
            backing.namesakes = others.map(|other| other.namespace.clone()).collect();
        }
    }
}

fn read<T>(
    reader: &Reader,
    query: &Query,
    look: impl FnOnce(&Objects) -> T,
) -> Result<T, ClusterError> {
    let feed = reader.feeds.get(query);
    feed.ok_or_else(|| ClusterError::Failed(format!("{:?} was not listed", query.kind)))?.read(look)
}

fn search<'a>(
    services: impl Iterator<Item = (&'a ObjectRef, &'a Backing)>,
    query: fn(&ObjectRef) -> Query,
) -> BTreeMap<ObjectRef, Arc<Query>> {
    services.take(SEARCHES).map(|(id, _)| (id.clone(), Arc::new(query(id)))).collect()
}

fn is_label(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len()) && name.bytes().all(allowed) && name.trim_matches('-') == name
}

fn provider(version: &str, namespaces: Option<&Namespaces>) -> Option<Provider> {
    let system = namespaces.and_then(|namespaces| namespaces.get("kube-system"));
    if version.contains("-gke.") {
        Some(Provider::Gke)
    } else if version.contains("-eks-") {
        Some(Provider::Eks)
    } else {
        system?.labels.contains_key("kubernetes.azure.com/managedby").then_some(Provider::Aks)
    }
}
