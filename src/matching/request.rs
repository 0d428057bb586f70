//! An admission request, of which some parts may be unknown.

use serde_json::{Value, json};

use crate::model::{ApiResource, Labels, Operation, User};

/// A field that is `None` or empty may stand for any value, and so can make a decision `Unknown`.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub resource: ApiResource,
    /// Empty for the resource itself.
    pub subresource: String,
    pub operation: Operation,
    /// `None` for any namespace, and for a cluster-scoped resource.
    pub namespace: Option<String>,
    /// Empty for any name.
    pub name: String,
    /// `None` for any object. A DELETE has none.
    pub object: Option<Value>,
    /// `None` for any object. Only an UPDATE and a DELETE have one.
    pub old_object: Option<Value>,
    /// Only the labels of the two objects are known. Any other field may be there or not.
    pub labels_only: bool,
    /// `None` for any user.
    pub user: Option<User>,
    pub dry_run: bool,
}

impl Request {
    pub fn new(resource: ApiResource, operation: Operation) -> Self {
        Self {
            resource,
            subresource: String::new(),
            operation,
            namespace: None,
            name: String::new(),
            object: None,
            old_object: None,
            labels_only: false,
            user: None,
            dry_run: false,
        }
    }

    /// For a resource that the cluster does not serve yet, so that its version and scope are
    /// unknown.
    pub fn for_unserved(group: &str, plural: &str, operation: Operation) -> Self {
        Self::new(ApiResource::new(group, "", plural, "", true), operation)
    }

    pub fn for_any_resource(operation: Operation) -> Self {
        Self::for_unserved("", "", operation)
    }

    pub(super) fn knows_resource(&self) -> bool {
        !self.resource.version.is_empty()
    }

    /// Makes this a write of an object of which only the labels are known. The old and the new
    /// object have the same labels.
    pub fn with_labels(self, labels: &Labels) -> Self {
        let object = Some(json!({"metadata": {"labels": labels}}));
        Self { old_object: object.clone(), object, labels_only: true, ..self }
    }

    /// Whether a `namespaceSelector` applies. It does not to cluster-scoped resources, except Namespaces.
    pub fn has_namespace_labels(&self) -> bool {
        self.resource.namespaced || self.is_for_namespace()
    }

    pub fn is_for_namespace(&self) -> bool {
        self.resource.group.is_empty() && self.resource.plural == "namespaces"
    }

    /// For the API server, the namespace of a Namespace is that Namespace itself.
    pub(super) fn effective_namespace(&self) -> Option<&String> {
        if self.is_for_namespace() {
            Some(&self.name).filter(|name| !name.is_empty())
        } else {
            self.namespace.as_ref().filter(|_| self.resource.namespaced)
        }
    }

    pub(super) fn new_state(&self) -> ObjectState<'_> {
        match self.operation {
            Operation::Delete => ObjectState::Absent,
            _ => self.object.as_ref().map_or(ObjectState::Unknown, ObjectState::Known),
        }
    }

    pub(super) fn old_state(&self) -> ObjectState<'_> {
        match self.operation {
            Operation::Create | Operation::Connect => ObjectState::Absent,
            _ => self.old_object.as_ref().map_or(ObjectState::Unknown, ObjectState::Known),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum ObjectState<'a> {
    Absent,
    Unknown,
    Known(&'a Value),
}
