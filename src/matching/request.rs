//! A write, as far as it is known.

use serde_json::{Value, json};

use crate::model::{ApiResource, Labels, Operation};

/// Whatever is left open here may have any value, and so can make a match a `Maybe`.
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
    /// The objects give their labels, and nothing can be concluded from what else they lack.
    pub labels_only: bool,
    pub user: Option<User>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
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
        }
    }

    /// The write of an object of which only the labels are known, and which leaves them as they are.
    pub fn with_labels(self, labels: &Labels) -> Self {
        let object = Some(json!({"metadata": {"labels": labels}}));
        Self { old_object: object.clone(), object, labels_only: true, ..self }
    }

    /// Other cluster-scoped resources pass every `namespaceSelector`.
    pub fn has_namespace_labels(&self) -> bool {
        self.resource.namespaced || self.is_for_namespace()
    }

    pub(super) fn is_for_namespace(&self) -> bool {
        self.resource.group.is_empty() && self.resource.plural == "namespaces"
    }

    /// The API server counts a Namespace as lying in itself.
    pub(super) fn effective_namespace(&self) -> Option<&String> {
        if self.is_for_namespace() {
            Some(&self.name).filter(|name| !name.is_empty())
        } else {
            self.namespace.as_ref().filter(|_| self.resource.namespaced)
        }
    }

    pub(super) fn new_state(&self) -> Object<'_> {
        match self.operation {
            Operation::Delete => Object::Absent,
            _ => self.object.as_ref().map_or(Object::Unknown, Object::Known),
        }
    }

    pub(super) fn old_state(&self) -> Object<'_> {
        match self.operation {
            Operation::Create | Operation::Connect => Object::Absent,
            _ => self.old_object.as_ref().map_or(Object::Unknown, Object::Known),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Object<'a> {
    Absent,
    Unknown,
    Known(&'a Value),
}
