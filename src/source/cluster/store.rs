//! The objects that one query has returned so far, and whether it is failing.

use std::{collections::BTreeMap, sync::Arc};

use tokio::time::Instant;

use super::query::Query;
use crate::{client::ClientError, model::ObjectRef, source::reduce::Object};

pub type Objects = BTreeMap<ObjectRef, Object>;

#[derive(Default)]
pub struct Store {
    /// The objects as they were last seen, and the query for which they are complete. `None` before
    /// the first list.
    pub listed: Option<(Arc<Query>, Objects)>,
    /// If the query is failing, the time at which that began and the latest error.
    pub failure: Option<(Instant, ClientError)>,
    /// Every version of a webhook configuration since the last snapshot. They are all kept, because
    /// two controllers can overwrite each other faster than snapshots are made.
    pub revisions: Vec<Object>,
    /// Its task has panicked, so it gets no more changes.
    pub has_crashed: bool,
}

impl Store {
    /// `None` until the objects of every Service that `query` wants have been listed.
    pub fn objects_for(&self, query: &Arc<Query>) -> Option<&Objects> {
        self.listed
            .as_ref()
            .filter(|(listed_for, _)| Arc::ptr_eq(listed_for, query))
            .map(|(_, objects)| objects)
    }
}
