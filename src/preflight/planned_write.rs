//! One object of the release, and what the cluster has under its name.

use serde_json::Value;

use super::{helm, object::ReleaseObject};
use crate::{
    client::{BadName, ObjectPath},
    model::ApiResource,
    rejection::{Rejection, Subject},
};

pub struct PlannedWrite {
    pub object: ReleaseObject,
    /// `None` if the kind is not known.
    pub resource: Option<ApiResource>,
    pub lookup: Lookup,
}

/// The result of looking for the object in the cluster. A dry run is possible only for `New` and
/// `Stored`.
pub enum Lookup {
    New,
    Stored(Value),
    /// Helm renders it but does not apply it: it is a test hook, or a hook that this install or
    /// upgrade does not run.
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
    pub fn stored(&self) -> Option<&Value> {
        match &self.lookup {
            Lookup::Stored(stored) => Some(stored),
            _ => None,
        }
    }

    /// The stored object, unless it is a hook that is deleted before it is created again.
    pub fn to_be_updated(&self) -> Option<&Value> {
        self.stored().filter(|_| !helm::is_recreated(&self.object.value))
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
