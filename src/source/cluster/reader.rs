//! Starts and stops the watches that a snapshot needs.

use std::{sync::Arc, time::Duration};

use tokio::sync::Notify;

use super::{
    assemble::Assembly,
    query::Query,
    watch::{Mode, Watch, Watches},
};
use crate::{
    client::{Client, ClientError},
    model::{ApiResource, Snapshot},
    source::reduce::ObjectKind,
};

pub const FIRST_CONTACT_DEADLINE: Duration = Duration::from_secs(10);
const RIGHTS_DEADLINE: Duration = Duration::from_secs(2);

/// The cluster as it is now.
pub async fn read(client: &Client) -> Result<Snapshot, ClientError> {
    ClusterReader::open(client.clone(), Mode::ListOnce).await?.snapshot().await
}

/// Fails if this account is not allowed to list webhook configurations. An API server that cannot
/// be reached is not an error here, because it may come back.
pub async fn require_rights(client: &Client) -> Result<(), ClientError> {
    for kind in [ObjectKind::Mutating, ObjectKind::Validating] {
        match client.try_list(&kind.resource(), RIGHTS_DEADLINE).await {
            Err(error) if error.is_access_denied() => return Err(error),
            Err(_) => break,
            Ok(()) => {}
        }
    }
    Ok(())
}

pub struct ClusterReader {
    client: Client,
    mode: Mode,
    server_version: String,
    discovered: Vec<ApiResource>,
    pub watches: Watches,
    /// Notified when the objects of any watch change.
    pub changed: Arc<Notify>,
}

impl ClusterReader {
    pub async fn open(client: Client, mode: Mode) -> Result<Self, ClientError> {
        let server_version = client.wait_for_version(FIRST_CONTACT_DEADLINE).await?;
        let discovered = client.discover_all().await?;
        tracing::debug!(server_version, kinds = discovered.len(), "reached the API server");
        let (watches, changed) = Default::default();
        Ok(Self { client, mode, server_version, discovered, watches, changed })
    }

    /// Reads in stages, because the result of each stage determines what the next must list. Then
    /// it stops the watches that are no longer needed.
    pub async fn snapshot(&mut self) -> Result<Snapshot, ClientError> {
        let mut assembly = Assembly::default();
        self.list(&assembly.ask_for_webhooks()).await;
        self.list(&assembly.take_webhooks(&self.watches, &self.discovered)?).await;
        self.list(&assembly.take_services(&self.watches)).await;
        self.list(&assembly.take_pods(&self.watches)).await;
        let (snapshot, used) = assembly.finish(&self.watches, &self.server_version);
        self.watches.retain(|query, _| used.contains(query));
        Ok(Snapshot { context: self.client.context.clone(), ..snapshot })
    }

    /// Returns once each query has been listed or has failed.
    async fn list(&mut self, queries: &[Arc<Query>]) {
        for query in queries {
            self.watches.entry(query.clone()).or_insert_with(|| {
                Watch::start(self.client.clone(), query.clone(), self.mode, self.changed.clone())
            });
        }
        for watch in self.watches.values() {
            watch.first_result().await;
        }
    }
}
