//! Chooses which lists to request, so that load and memory grow with the number of webhooks and not
//! with the size of the cluster.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    client::ListOptions,
    model::{
        ApiResource, EndpointSlice, Labels, ObjectRef, PodNeed, Selector, Service, WorkloadKind,
    },
    source::reduce::{Object, ObjectKind},
};

/// With more than this many Services in a namespace, one watch of the whole namespace replaces the
/// watches of single Services.
const NARROW_PER_NAMESPACE: usize = 4;
/// Past this many watches of a kind, one watch of the whole cluster replaces them, because each
/// needs a socket.
const WATCHES_PER_KIND: usize = 48;
/// How many objects are kept from a search for what a broken reference may have meant.
const SEARCH_RESULTS: usize = 200;

/// How many FailedCreate Events are kept. A controller writes about ten for a workload before it starts
/// to combine them, so this covers hundreds of workloads.
pub const MAX_FAILED_CREATES: usize = 5000;

/// One list, and the watch that follows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub kind: ObjectKind,
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    keep: Keep,
}

/// Which of the objects that arrive are kept. A selector cannot express "any of these Services".
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Keep {
    All,
    First(usize),
    Of(WantedServices),
    /// Like `Of`, for a watch that goes on while the Services come and go.
    OfChanging(ChangingServices),
    /// The workloads that may be trying to create pods.
    LackingPods,
}

/// All values are equal, so that a query with other Services is still the same query, and finds its
/// running watch.
#[derive(Clone, Debug)]
struct ChangingServices(WantedServices);

impl PartialEq for ChangingServices {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for ChangingServices {}

impl Ord for ChangingServices {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl PartialOrd for ChangingServices {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The Services to read. Each has its selector if the query is for pods, which are found by it.
pub type WantedServices = BTreeMap<ObjectRef, Labels>;

impl Query {
    pub fn all(kind: ObjectKind) -> Self {
        // Finished Jobs often share the webhook's labels, and are never endpoints.
        let fields = (kind == ObjectKind::Pod).then(|| "status.phase!=Succeeded".to_owned());
        Self {
            kind,
            resource: kind.resource(),
            namespace: None,
            labels: None,
            fields,
            keep: Keep::All,
        }
    }

    /// `None` if the cluster does not serve the kind at any version.
    pub fn if_served(kind: ObjectKind, served: &[ApiResource]) -> Option<Self> {
        let wanted = kind.resource();
        let resource =
            served.iter().find(|own| own.group == wanted.group && own.kind == wanted.kind)?;
        Some(Self { resource: resource.clone(), ..Self::all(kind) })
    }

    pub fn parameters(resource: &ApiResource, namespace: Option<&String>) -> Self {
        Self {
            resource: resource.clone(),
            namespace: namespace.cloned(),
            ..Self::all(ObjectKind::Parameter)
        }
    }

    pub fn failed_creates(namespace: Option<&String>) -> Self {
        Self {
            namespace: namespace.cloned(),
            fields: Some("reason=FailedCreate".into()),
            keep: Keep::First(MAX_FAILED_CREATES),
            ..Self::all(ObjectKind::FailedCreate)
        }
    }

    pub fn lacking_pods(kind: WorkloadKind, namespace: Option<&String>) -> Self {
        let all = Self::all(ObjectKind::WorkloadState(kind));
        Self { namespace: namespace.cloned(), keep: Keep::LackingPods, ..all }
    }

    /// The Services of this name in any namespace.
    pub fn same_name(service: &ObjectRef) -> Self {
        let fields = Some(format!("metadata.name={}", service.name));
        Self { fields, keep: Keep::First(SEARCH_RESULTS), ..Self::all(ObjectKind::Service) }
    }

    /// Some pods of the namespace, for a Service whose selector matches none.
    pub fn unselected_pods(service: &ObjectRef) -> Self {
        let namespace = Some(service.namespace.clone());
        Self { namespace, keep: Keep::First(SEARCH_RESULTS), ..Self::all(ObjectKind::Pod) }
    }

    /// The workloads of this kind whose pods the Service would select. No selector can ask for the
    /// labels of a pod template, so the whole namespace is read.
    pub fn workloads_behind(kind: ObjectKind, service: &Service) -> Self {
        let wanted = WantedServices::from([(service.id.clone(), service.selector.clone())]);
        Self {
            namespace: Some(service.id.namespace.clone()),
            keep: Keep::Of(wanted),
            ..Self::all(kind)
        }
    }

    /// The Events that say why a pod does not start. A volume that cannot be mounted shows nowhere else.
    pub fn warnings_of(pod: &ObjectRef) -> Self {
        let about = format!("involvedObject.kind=Pod,involvedObject.name={}", pod.name);
        Self {
            namespace: Some(pod.namespace.clone()),
            fields: Some(format!("type=Warning,{about}")),
            keep: Keep::First(SEARCH_RESULTS),
            ..Self::all(ObjectKind::PodWarning)
        }
    }

    /// The queries for the konnectivity agents. AKS labels them with `app`, and GKE and the
    /// upstream manifests with `k8s-app`.
    pub fn konnectivity_agents() -> [Self; 2] {
        ["app", "k8s-app"].map(|key| Self {
            namespace: Some("kube-system".into()),
            labels: Some(format!("{key}=konnectivity-agent")),
            keep: Keep::First(SEARCH_RESULTS),
            ..Self::all(ObjectKind::Pod)
        })
    }

    /// For each wanted Service, the query that brings its objects of this kind.
    pub fn covering(kind: ObjectKind, wanted: &WantedServices) -> BTreeMap<ObjectRef, Arc<Self>> {
        let mut by_namespace = BTreeMap::<&str, WantedServices>::new();
        for (service, selector) in wanted {
            by_namespace
                .entry(&service.namespace)
                .or_default()
                .insert(service.clone(), selector.clone());
        }
        let mut queries = BTreeMap::new();
        for (namespace, group) in by_namespace {
            let narrow = group.len() <= NARROW_PER_NAMESPACE && kind != ObjectKind::NetworkPolicy;
            let wide = Arc::new(Self::wide(kind, Some(namespace), &group));
            queries.extend(group.into_iter().map(|(service, selector)| {
                let query = if narrow {
                    Arc::new(Self::narrow(kind, &service, selector))
                } else {
                    wide.clone()
                };
                (service, query)
            }));
        }
        if queries.values().map(Arc::as_ptr).collect::<BTreeSet<_>>().len() > WATCHES_PER_KIND {
            let everywhere = Arc::new(Self::wide(kind, None, wanted));
            queries.values_mut().for_each(|query| *query = everywhere.clone());
        }
        queries
    }

    fn wide(kind: ObjectKind, namespace: Option<&str>, wanted: &WantedServices) -> Self {
        Self {
            namespace: namespace.map(str::to_owned),
            keep: Keep::OfChanging(ChangingServices(wanted.clone())),
            ..Self::all(kind)
        }
    }

    fn narrow(kind: ObjectKind, service: &ObjectRef, selector: Labels) -> Self {
        let mut query = Self { namespace: Some(service.namespace.clone()), ..Self::all(kind) };
        match kind {
            ObjectKind::Slice => {
                query.labels = Some(format!("{}={}", EndpointSlice::SERVICE_LABEL, service.name));
            }
            ObjectKind::Pod => query.labels = Some(Selector::of(selector).to_string()),
            ObjectKind::NetworkPolicy => {}
            _ => query.fields = Some(format!("metadata.name={}", service.name)),
        }
        query
    }

    /// The Services whose objects are kept, if those can change while the watch runs.
    pub fn wanted(&self) -> Option<&WantedServices> {
        match &self.keep {
            Keep::OfChanging(ChangingServices(wanted)) => Some(wanted),
            Keep::All | Keep::First(_) | Keep::Of(_) | Keep::LackingPods => None,
        }
    }

    /// Returns a query for each Service that this query wants and `earlier` did not, or whose selector
    /// has changed.
    pub fn for_newcomers(&self, earlier: &Self) -> BTreeSet<Self> {
        let is_known = |service, selector| {
            earlier.wanted().is_some_and(|known| known.get(service) == Some(selector))
        };
        let newcomers = self
            .wanted()
            .into_iter()
            .flatten()
            .filter(|(service, selector)| !is_known(*service, *selector));
        newcomers
            .map(|(service, selector)| Self::narrow(self.kind, service, selector.clone()))
            .collect()
    }

    /// Whether to keep this object, given how many `others` are kept already.
    pub fn keeps(&self, id: &ObjectRef, object: &Object, others: usize) -> bool {
        let wanted = match &self.keep {
            Keep::All => return true,
            Keep::First(limit) => return others < *limit,
            Keep::LackingPods => {
                return matches!(object, Object::WorkloadState(state) if !matches!(state.need, PodNeed::None | PodNeed::GaveUp));
            }
            Keep::Of(wanted) | Keep::OfChanging(ChangingServices(wanted)) => wanted,
        };
        let mut in_namespace = id.in_same_namespace(wanted);
        match object {
            Object::Slice(slice) => {
                wanted.contains_key(&ObjectRef::new(&id.namespace, &slice.service))
            }
            Object::Pod(pod) => in_namespace.any(|(_, selector)| pod.has_labels(selector)),
            Object::NetworkPolicy(_) | Object::Unreadable(_) => in_namespace.next().is_some(),
            _ => wanted.contains_key(id),
        }
    }

    pub fn list_options(&self) -> ListOptions {
        ListOptions {
            resource: self.resource.clone(),
            namespace: self.namespace.clone(),
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            // A whole page is in memory at once, and one CRD or ConfigMap can be a megabyte.
            page_size: if matches!(self.kind, ObjectKind::Crd | ObjectKind::Parameter) {
                20
            } else {
                250
            },
        }
    }

    /// Whether a failure of this query makes the whole report untrustworthy.
    pub fn is_essential(&self) -> bool {
        use ObjectKind::*;
        matches!(self.kind, Mutating | Validating | Service | Slice)
            && !matches!(self.keep, Keep::First(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watches(namespaces: usize, each: usize) -> BTreeSet<Arc<Query>> {
        let services = (0..namespaces)
            .flat_map(|n| (0..each).map(move |s| ObjectRef::new(format!("n{n}"), format!("s{s}"))));
        let wanted = services.map(|service| (service, Labels::new())).collect();
        Query::covering(ObjectKind::Service, &wanted).into_values().collect()
    }

    #[test]
    fn few_services_are_watched_by_name_and_many_with_few_sockets() {
        assert!(watches(10, 2).iter().all(|query| query.fields.is_some()));
        assert_eq!(
            [watches(10, 2).len(), watches(3, 500).len(), watches(1000, 1).len()],
            [20, 3, 1]
        );
    }

    #[test]
    fn a_wide_watch_holds_only_what_is_wanted() {
        let query = watches(1, 10).pop_first().unwrap();
        let service = Object::Service(Arc::default());
        assert!(query.keeps(&ObjectRef::new("n0", "s3"), &service, 0));
        assert!(!query.keeps(&ObjectRef::new("n0", "unrelated"), &service, 0));
    }
}
