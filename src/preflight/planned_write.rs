//! One object of the release, and what the cluster has under its name.

use serde_json::Value;

use super::{helm::Phase, object::ReleaseObject};
use crate::{
    client::{BadName, ObjectPath},
    fields::Packed,
    model::{ApiResource, Operation},
    rejection::{Rejection, Subject},
};

#[derive(Clone)]
pub struct PlannedWrite {
    pub object: ReleaseObject,
    /// `None` if the kind is not known.
    pub resource: Option<ApiResource>,
    pub lookup: Lookup,
    pub intent: Intent,
}

/// What the deploying tool does with the object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// It creates the object, or updates the stored one.
    Apply,
    /// It sends a create, whether or not the object exists.
    Create,
    /// It deletes the stored object first.
    Recreate,
    /// It creates the object, or puts it in place of the stored one.
    Replace,
    Delete,
    /// It sends nothing, because nothing has changed.
    LeaveAlone,
}

/// A `PlannedWrite` whose objects are compressed until its dry runs start.
pub struct PackedWrite {
    /// All but the two objects.
    rest: PlannedWrite,
    object: Packed,
    stored: Option<Packed>,
}

impl PackedWrite {
    pub fn unpack(&self) -> PlannedWrite {
        let mut write = self.rest.clone();
        write.object.value = self.object.unpack();
        if let Some(stored) = &self.stored {
            write.lookup = Lookup::Stored(stored.unpack());
        }
        write
    }

    /// The size that counts against the limit on memory in `bounded`. The stored object counts only in part,
    /// because most of it is managedFields, which the result of a dry run has for a new object too.
    pub fn weight(&self) -> usize {
        self.object.json_bytes() + self.stored.as_ref().map_or(0, |stored| stored.json_bytes() / 4)
    }
}

/// The result of looking for the object in the cluster. A dry run is possible only for `New` and
/// `Stored`.
#[derive(Clone)]
pub enum Lookup {
    New,
    Stored(Value),
    /// Helm renders it but does not apply it: see `Phase::Never`.
    NotApplied,
    /// Its CRD comes with the release, and is not installed yet.
    CrdInRelease,
    /// The cluster does not serve the kind in this API version. `served_in` has the versions in
    /// which it does.
    KindNotServed {
        served_in: Vec<String>,
    },
    AggregatedApiDown,
    BadName(BadName),
    /// It was not read, because the read would hang on a broken conversion webhook.
    ConversionWebhookBroken,
    /// The API server refused the read. Helm and kubectl read an object before they write it, so
    /// they will fail too.
    Rejected(Box<Rejection>),
}

impl PlannedWrite {
    /// A write that needs no look at the cluster.
    pub fn new(
        object: ReleaseObject,
        resource: ApiResource,
        stored: Option<Value>,
        intent: Intent,
    ) -> Self {
        Self {
            object,
            resource: Some(resource),
            lookup: stored.map_or(Lookup::New, Lookup::Stored),
            intent,
        }
    }

    /// A write of the stored object itself.
    pub fn of_stored(stored: Value, resource: ApiResource, phase: Phase, intent: Intent) -> Self {
        Self::new(ReleaseObject::new(stored.clone(), phase), resource, Some(stored), intent)
    }

    pub fn pack(mut self) -> PackedWrite {
        let object = Packed::new(&self.object.value.take());
        let stored = match &mut self.lookup {
            Lookup::Stored(stored) => Some(Packed::new(&stored.take())),
            _ => None,
        };
        PackedWrite { rest: self, object, stored }
    }

    /// `None` if nothing is sent.
    pub fn operation(&self) -> Option<Operation> {
        match self.intent {
            Intent::LeaveAlone => None,
            Intent::Delete => Some(Operation::Delete),
            _ => Some(self.to_be_updated().map_or(Operation::Create, |_| Operation::Update)),
        }
    }

    pub fn stored(&self) -> Option<&Value> {
        match &self.lookup {
            Lookup::Stored(stored) => Some(stored),
            _ => None,
        }
    }

    /// The stored object, if the write is an update of it.
    pub fn to_be_updated(&self) -> Option<&Value> {
        self.stored().filter(|_| matches!(self.intent, Intent::Apply | Intent::Replace))
    }

    /// `None` if no dry run can be made.
    pub fn path(&self) -> Option<ObjectPath> {
        let resource = self
            .resource
            .as_ref()
            .filter(|_| matches!(self.lookup, Lookup::New | Lookup::Stored(_)))?;
        ObjectPath::new(resource, self.object.namespace(), self.object.name()).ok()
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { object: &self.object.value, stored: self.stored() }
    }
}
