//! Chooses the kinds, the namespaces and the objects whose writes match a webhook.

use serde_json::Value;

use super::{copy, record::TestObject};
use crate::{
    admission::sample,
    client::{ObjectPath, Write},
    matching::{self, Decision, Request},
    model::{
        Admission, ApiResource, Namespace, Operation, Snapshot, json::text_at, without_repeats,
    },
    resolve::PreferredWrites,
};

/// A rule for all resources covers hundreds of kinds, and trying each takes a LIST request.
const KINDS_TRIED: usize = 4;
pub const NAMESPACES_TRIED: usize = 3;
const STORED_OBJECTS_TRIED: usize = 2;

/// A test write is never a DELETE, because the API server can ignore a DELETE's `dryRun` parameter.
const OPERATIONS: [Operation; 2] = [Operation::Create, Operation::Update];

/// A write that may match the webhook.
pub struct Candidate {
    pub request: Request,
    pub path: ObjectPath,
    pub object: TestObject,
}

impl Candidate {
    fn new(
        resource: &ApiResource,
        operation: Operation,
        value: Value,
        object: TestObject,
    ) -> Option<Self> {
        let namespace =
            resource.namespaced.then(|| text_at(&value, "/metadata/namespace").to_owned());
        let name = text_at(&value, "/metadata/name").to_owned();
        let path = ObjectPath::new(resource, namespace.as_deref(), &name).ok()?;
        let request = Request {
            namespace,
            name,
            old_object: (operation == Operation::Update).then(|| value.clone()),
            object: Some(value),
            dry_run: true,
            ..Request::new(resource.clone(), operation)
        };
        Some(Self { request, path, object })
    }

    pub fn write(&self) -> Write<'static> {
        write_for(self.request.operation)
    }

    pub fn described(&self) -> String {
        let Request { resource: ApiResource { kind, .. }, namespace, name, operation, .. } =
            &self.request;
        let full_name = namespace.as_ref().map_or(name.clone(), |ns| format!("{ns}/{name}"));
        match (self.object, operation) {
            (TestObject::MadeUp, _) => format!("CREATE of the made-up {kind} {full_name}"),
            (TestObject::Stored, Operation::Create) => {
                format!("CREATE of a copy of {kind} {full_name}")
            }
            (TestObject::Stored, _) => format!("UPDATE of {kind} {full_name} with no change"),
        }
    }
}

pub fn write_for(operation: Operation) -> Write<'static> {
    if operation == Operation::Create { Write::Create } else { Write::EmptyPatch }
}

pub struct Chooser<'a> {
    /// The rules, selectors and match conditions of a webhook or of an admission policy.
    pub settings: &'a Admission,
    pub snapshot: &'a Snapshot,
    pub preferred: &'a PreferredWrites,
}

impl<'a> Chooser<'a> {
    pub fn operations(&self, resource: &ApiResource) -> impl Iterator<Item = Operation> {
        let rules = &self.settings.rules;
        OPERATIONS.into_iter().filter(|op| rules.iter().any(|rule| rule.covers(resource, *op)))
    }

    pub fn kinds(&self) -> Vec<&'a ApiResource> {
        let mut kinds: Vec<&ApiResource> = Vec::new();
        let served = || sample::served_kinds(self.snapshot);
        let preferred = served().filter(|resource| self.preferred.resources.contains(resource));
        for resource in preferred.chain(served()) {
            let is_new =
                !kinds.iter().any(|k| k.group == resource.group && k.plural == resource.plural);
            if is_new && is_stored_kind(resource) && self.operations(resource).next().is_some() {
                kinds.push(resource);
            }
            if kinds.len() == KINDS_TRIED {
                break;
            }
        }
        kinds
    }

    /// Returns the namespaces that the webhook's namespaceSelector matches, the best first. At most
    /// `NAMESPACES_TRIED + 1` are returned, so that the caller can tell whether there are more than
    /// it will try.
    pub fn namespaces(&self, own: &str) -> Vec<String> {
        let selector = &self.settings.namespace_selector;
        let named = sample::labels_for(selector).remove(Namespace::NAME_LABEL);
        // The account is likeliest to have rights in the namespace of its own context.
        let preferred = self
            .preferred
            .namespace
            .iter()
            .chain(&named)
            .map(String::as_str)
            .chain([own, "default"]);
        let Some(all) = &self.snapshot.namespaces else {
            return without_repeats(preferred.map(String::from));
        };
        let is_system_namespace = |name: &&str| name.starts_with("kube-");
        let names = || all.keys().map(String::as_str);
        let others = names()
            .filter(|name| !is_system_namespace(name))
            .chain(names().filter(is_system_namespace));
        let fitting = preferred.chain(others).filter(|name| {
            all.get(*name)
                .is_some_and(|ns| ns.terminating_since.is_none() && selector.matches(&ns.labels))
        });
        let mut namespaces = without_repeats(fitting.take(NAMESPACES_TRIED + 4).map(String::from));
        namespaces.truncate(NAMESPACES_TRIED + 1);
        namespaces
    }

    /// Returns test writes for the stored objects that are most likely to match the webhook.
    pub fn candidates_from_stored_objects(
        &self,
        resource: &ApiResource,
        stored: &[Value],
    ) -> Vec<Candidate> {
        let usable = || stored.iter().filter(|object| self.is_usable(object));
        let each_operation = self.operations(resource).flat_map(|operation| {
            let all = usable().filter_map(|object| {
                let value = if operation == Operation::Create {
                    copy::for_create(object)
                } else {
                    object.clone()
                };
                let candidate = Candidate::new(resource, operation, value, TestObject::Stored)?;
                Some((self.decide(&candidate), candidate))
            });
            let mut matching: Vec<_> = all.filter(|(decision, _)| decision.may_call()).collect();
            matching.sort_by_key(|(decision, _)| match decision {
                Decision::Call => 0,
                Decision::Unknown => 1,
                Decision::Error(_) | Decision::Skip(_) => 2,
            });
            // One object for which a match condition seems to fail goes first, to find out if it does.
            if matches!(matching.last(), Some((Decision::Error(_), _))) {
                matching.rotate_right(1);
            }
            matching.into_iter().take(STORED_OBJECTS_TRIED).map(|(_, candidate)| candidate)
        });
        each_operation.collect()
    }

    /// `supplied` is the object of `--probe-object`.
    pub fn made_up(
        &self,
        resource: &ApiResource,
        namespace: &str,
        supplied: Option<&Value>,
    ) -> Option<Candidate> {
        let admission = self.settings;
        let mut labels = sample::labels_for(&admission.object_selector);
        if resource.group.is_empty() && resource.plural == "namespaces" {
            labels.extend(sample::labels_for(&admission.namespace_selector));
        }
        let object = sample::object(resource, namespace, labels, self.snapshot);
        let object =
            sample::or_supplied(object, supplied.filter(|o| sample::is_kind_of(o, resource)));
        Candidate::new(resource, Operation::Create, object, TestObject::MadeUp)
            .filter(|candidate| self.decide(candidate).may_call())
    }

    fn decide(&self, candidate: &Candidate) -> Decision<'a> {
        matching::decide_by_settings(self.settings, &candidate.request, self.snapshot)
    }

    fn is_usable(&self, object: &Value) -> bool {
        let namespace = self
            .snapshot
            .namespaces
            .as_ref()
            .and_then(|all| all.get(text_at(object, "/metadata/namespace")));
        // Helm can store a release in a ConfigMap, and its values hold passwords.
        text_at(object, "/metadata/labels/owner") != "helm"
            && object.pointer("/metadata/deletionTimestamp").is_none()
            && namespace.is_none_or(|namespace| namespace.terminating_since.is_none())
    }
}

/// Whether a test write may use this kind. Creating a review or a Binding makes the API server act, and
/// stores no object. The kinds of admissionregistration.k8s.io are stored, but webhooks are not called
/// for them.
fn is_stored_kind(resource: &ApiResource) -> bool {
    !matches!(
        (resource.group.as_str(), resource.plural.as_str()),
        ("authentication.k8s.io" | "authorization.k8s.io" | "admissionregistration.k8s.io", _)
            | ("", "bindings" | "componentstatuses")
    )
}
