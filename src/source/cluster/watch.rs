//! The watches that are running, and the objects that they have received.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    query::Query,
    store::{Objects, Store},
    watch_task::{Mode, WatchTask},
};
use crate::{
    client::{Client, ClientError, LIST_DEADLINE},
    model::{ListError, Unlisted},
};

pub struct Watch {
    pub store: watch::Sender<Store>,
    query: watch::Sender<Arc<Query>>,
    _task: AbortOnDropHandle<()>,
}

impl Watch {
    fn start(client: Client, query: Arc<Query>, mode: Mode, changed: Arc<Notify>) -> Self {
        let Query { resource, namespace, labels, fields, .. } = &*query;
        let span =
            tracing::debug_span!("list", resource = resource.plural, namespace, labels, fields);
        let (store, query) = (watch::Sender::default(), watch::Sender::new(query));
        let task =
            WatchTask { client, query: query.subscribe(), mode, changed, store: store.clone() };
        Self {
            store,
            query,
            _task: AbortOnDropHandle::new(tokio::spawn(task.run().instrument(span))),
        }
    }

    /// Waits until all that is wanted has been listed, or a list has failed.
    async fn first_result(&self) {
        let (mut store, query) = (self.store.subscribe(), self.query.borrow().clone());
        let _ = store
            .wait_for(|store| store.objects_for(&query).is_some() || store.failure.is_some())
            .await;
    }

    /// The objects that were seen last stay in use during an outage, but not once access is denied.
    fn read<T>(&self, read: impl FnOnce(&Objects) -> T) -> Result<T, ClientError> {
        let store = self.store.borrow();
        match (store.objects_for(&self.query.borrow()), &store.failure) {
            (_, Some((_, error))) if error.is_access_denied() => Err(error.clone()),
            (Some(objects), _) => Ok(read(objects)),
            (None, Some((_, error))) => Err(error.clone()),
            (None, None) => Err(ClientError::NoAnswer(LIST_DEADLINE)),
        }
    }
}

/// The watches that are running, each under its query.
pub struct Watches {
    client: Client,
    mode: Mode,
    pub running: BTreeMap<Arc<Query>, Watch>,
    /// Notified when the objects of any watch change.
    pub changed: Arc<Notify>,
}

impl Watches {
    pub fn new(client: Client, mode: Mode) -> Self {
        Self { client, mode, running: BTreeMap::new(), changed: Arc::default() }
    }

    /// Starts the queries that are new, and returns once each has been listed or has failed.
    pub async fn list(&mut self, queries: &[Arc<Query>]) {
        for query in queries {
            let watch = self.running.entry(query.clone()).or_insert_with(|| {
                Watch::start(self.client.clone(), query.clone(), self.mode, self.changed.clone())
            });
            if watch.query.borrow().wanted() != query.wanted() {
                watch.query.send_replace(query.clone());
            }
        }
        for watch in self.running.values() {
            watch.first_result().await;
        }
    }

    pub fn read<T>(
        &self,
        query: &Query,
        read: impl FnOnce(&Objects) -> T,
    ) -> Result<T, ClientError> {
        let not_listed =
            || ClientError::Unusable(format!("{} were not listed", query.resource.plural));
        self.running.get(query).ok_or_else(not_listed)?.read(read)
    }

    /// Like `read`, for a list that the webhooks do not need. `subject` is what goes unchecked without it.
    pub fn read_optional<T>(
        &self,
        query: &Query,
        subject: &'static str,
        read: impl FnOnce(&Objects) -> T,
    ) -> Result<T, Unlisted> {
        let failure =
            self.running.get(query).and_then(|watch| watch.store.borrow().failure.clone());
        failure.map_or_else(|| self.read(query, read), |(_, error)| Err(error)).map_err(|error| {
            Unlisted { subject, resource: query.resource.plural.clone(), error: list_error(&error) }
        })
    }
}

pub fn list_error(error: &ClientError) -> ListError {
    // A 401 in the middle of a check is an expired token, and not a permission that the user lacks.
    ListError { message: error.to_string(), is_forbidden: error.is_forbidden() }
}
