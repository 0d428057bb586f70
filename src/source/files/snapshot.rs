//! Builds a `Snapshot` from manifests, so that they get the same checks as a cluster.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    error::{InputError, InvalidObject},
    manifest::Manifest,
    read::read,
};
use crate::{
    fields::pattern,
    model::{
        ApiResource, Location, Namespaces, NetworkPolicy, ObjectRef, Origin, Pod, Service,
        ServiceState, Snapshot, Webhook,
    },
    source::reduce::{Object, ObjectKind, reduce},
};

/// How many objects are kept for "did you mean" hints, when a Service is missing or selects no
/// pods.
const SUGGESTIONS: usize = 100;

/// Reads `paths`. Objects that have no namespace are put in `namespace`.
pub fn snapshot(paths: &[PathBuf], namespace: &str) -> Result<Snapshot, InputError> {
    let mut collector = Collector::default();
    read(paths, |manifest| collector.add(&manifest, namespace))?;
    Ok(collector.finish())
}

/// If two objects have the same kind and name, the later one wins, as with `kubectl apply`.
#[derive(Default)]
pub struct Collector {
    webhooks: BTreeMap<(ObjectKind, String), Vec<Arc<Webhook>>>,
    api_services: BTreeMap<String, Option<Arc<Webhook>>>,
    resources: Vec<ApiResource>,
    namespaces: Namespaces,
    services: BTreeMap<ObjectRef, Arc<Service>>,
    /// By namespace, then by kind and name.
    pods: BTreeMap<String, BTreeMap<(String, String), Arc<Pod>>>,
    policies: BTreeMap<ObjectRef, Arc<NetworkPolicy>>,
    has_plugin_policies: bool,
}

impl Collector {
    pub fn add(&mut self, manifest: &Manifest, namespace: &str) -> Result<(), InvalidObject> {
        self.has_plugin_policies |= manifest.kind().ends_with("NetworkPolicy")
            && manifest.api_version() != "networking.k8s.io/v1";
        let Some(kind) = ObjectKind::of(manifest.api_version(), manifest.kind()) else {
            return Ok(());
        };
        let id = ObjectRef::new(manifest.namespace_or(namespace), manifest.name());
        let mut object = manifest.object.clone();
        if kind == ObjectKind::NetworkPolicy {
            // A dash with nothing after it is an empty rule, which allows everything.
            for path in ["spec/ingress", "spec/ingress/*/ports"] {
                pattern::all_mut(&mut object, path)
                    .into_iter()
                    .filter_map(Value::as_array_mut)
                    .flatten()
                    .filter(|item| item.is_null())
                    .for_each(|item| *item = json!({}));
            }
        }
        drop_nulls(&mut object);
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.insert("namespace".into(), id.namespace.clone().into());
        }
        let reduced = reduce(kind, &object.to_string(), Some(manifest.location.clone()));
        let invalid = |cause| InvalidObject {
            kind: manifest.kind().into(),
            name: manifest.name().into(),
            cause,
        };
        match reduced.map_err(invalid)? {
            Object::Webhooks { webhooks, resources, .. } => {
                let located =
                    webhooks.into_iter().map(|webhook| with_line_of_webhook(webhook, manifest));
                self.webhooks.insert((kind, id.name), located.collect());
                self.resources.extend(resources);
            }
            Object::Namespace(namespace) => self.namespaces.extend([(id.name, namespace)]),
            Object::Service(service) => self.services.extend([(id, service)]),
            Object::Pod(pod) => {
                let pods = self.pods.entry(id.namespace).or_default();
                pods.insert((manifest.kind().into(), id.name), pod);
            }
            Object::NetworkPolicy(policy) => self.policies.extend(policy.map(|mut policy| {
                Arc::make_mut(&mut policy).location = Some(manifest.location.clone());
                (id, policy)
            })),
            Object::ApiService(api) => self.api_services.extend([(id.name, api)]),
            Object::Slice(_)
            | Object::PodWarning(_)
            | Object::AdmissionPolicy(_)
            | Object::PolicyBinding(_)
            | Object::Parameter(_)
            | Object::WorkloadState(_)
            | Object::FailedCreate(_)
            | Object::Unreadable(_) => {}
        }
        Ok(())
    }

    pub fn finish(self) -> Snapshot {
        let mut webhooks: Vec<_> = self.webhooks.values().flatten().cloned().collect();
        webhooks.sort_by_key(|webhook| webhook.id.kind);
        let api_services: Vec<_> = self.api_services.values().flatten().cloned().collect();
        let index = Index::of(&self);
        let mut services = BTreeMap::new();
        for id in webhooks.iter().chain(&api_services).filter_map(|webhook| webhook.service()) {
            services.entry(id.clone()).or_insert_with(|| self.service_state(id, &index));
        }
        Snapshot {
            origin: Origin::Files,
            has_plugin_policies: self.has_plugin_policies,
            webhooks,
            api_services,
            services,
            namespaces: Some(Arc::new(self.namespaces)),
            resources: Arc::new(self.resources),
            ..Snapshot::default()
        }
    }

    fn service_state(&self, id: &ObjectRef, index: &Index) -> ServiceState {
        let Some(service) = self.services.get(id) else {
            let namesakes = index.services.get(id.name.as_str()).into_iter().flatten();
            let namesakes = namesakes.take(SUGGESTIONS).copied().cloned().collect();
            return ServiceState { namesakes, ..ServiceState::default() };
        };
        let pods = index.selected_by(service);
        let selects_none = pods.is_empty() && !service.selector.is_empty();
        let in_namespace =
            self.pods.get(&id.namespace).filter(|_| selects_none).into_iter().flatten();
        ServiceState {
            service: Ok(Some(service.clone())),
            unselected_pods: in_namespace.take(SUGGESTIONS).map(|(_, pod)| pod.clone()).collect(),
            pods: Ok(pods),
            policies: id
                .in_same_namespace(&self.policies)
                .map(|(_, policy)| policy.clone())
                .collect(),
            ..ServiceState::default()
        }
    }
}

/// Lookup tables, so that each Service does not have to search through all other objects.
#[derive(Default)]
struct Index<'a> {
    /// By name, in any namespace.
    services: HashMap<&'a str, Vec<&'a Arc<Service>>>,
    /// By namespace, label and value.
    pods: HashMap<[&'a str; 3], Vec<&'a Arc<Pod>>>,
}

impl<'a> Index<'a> {
    fn of(collector: &'a Collector) -> Self {
        let mut index = Self::default();
        for (id, service) in &collector.services {
            index.services.entry(&id.name).or_default().push(service);
        }
        for pod in collector.pods.values().flat_map(BTreeMap::values) {
            for (key, value) in pod.labels.iter() {
                index.pods.entry([&pod.id.namespace, key, value]).or_default().push(pod);
            }
        }
        index
    }

    fn selected_by(&self, service: &Service) -> Vec<Arc<Pod>> {
        let pods_per_label = service.selector.iter().map(|(key, value)| {
            self.pods.get(&[&*service.id.namespace, key, value]).map_or(&[][..], Vec::as_slice)
        });
        let fewest = pods_per_label.min_by_key(|pods| pods.len()).unwrap_or_default();
        fewest.iter().copied().filter(|pod| pod.has_labels(&service.selector)).cloned().collect()
    }
}

/// Templates leave many keys without a value, which Go reads as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => {
            // `apiGroups: [~]`, or a dash with nothing after it, is the core group.
            let is_string_list = !items.iter().any(Value::is_object);
            items.retain(|item| is_string_list || !item.is_null());
            items.iter_mut().filter(|item| item.is_null()).for_each(|item| *item = "".into());
            items.iter_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

fn with_line_of_webhook(mut webhook: Arc<Webhook>, manifest: &Manifest) -> Arc<Webhook> {
    let position = webhook.as_admission().map(|webhook| webhook.admission.position);
    if let Some(&line) = position.and_then(|position| manifest.webhook_lines.get(position)) {
        let configuration = Arc::make_mut(&mut Arc::make_mut(&mut webhook).configuration);
        configuration.location = Some(Location { line, ..manifest.location.clone() });
    }
    webhook
}
