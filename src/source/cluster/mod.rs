//! Reads snapshots from a cluster, once or continuously.

mod access;
mod assemble;
mod feed;
mod follow;
mod kubeconfig;
mod query;
pub mod traffic;
mod unparsed;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use access::{ClusterError, heartbeat};
use assemble::Assembly;
use feed::Feed;
pub use follow::{Update, follow};
use kube::{Api, Client, api::ListParams};
pub use kubeconfig::{Connection, connect};
use query::Query;
use tokio::sync::Notify;
use unparsed::Unparsed;

use crate::{
    model::{ApiResource, Snapshot},
    source::reduce::ObjectKind,
};

const FIRST_CONTACT_DEADLINE: Duration = Duration::from_secs(10);
const RIGHTS_DEADLINE: Duration = Duration::from_secs(2);

/// The cluster as it is now.
pub async fn read(client: &Client) -> Result<Snapshot, ClusterError> {
    Reader::open(client.clone(), false).await?.snapshot().await
}

/// Fails if this account may not list the configurations. An API server that is away is no error: it may come back.
pub async fn require_rights(client: &Client) -> Result<(), ClusterError> {
    for kind in [ObjectKind::Mutating, ObjectKind::Validating] {
        let configurations = Api::<Unparsed>::all_with(client.clone(), &kind);
        match access::within(RIGHTS_DEADLINE, configurations.list(&ListParams::default().limit(1)))
            .await
        {
            Err(refusal @ ClusterError::Refused(_)) => return Err(refusal),
            Err(_) => break,
            Ok(_) => {}
        }
    }
    Ok(())
}

struct Reader {
    client: Client,
    follow: bool,
    version: String,
    discovered: Vec<ApiResource>,
    feeds: BTreeMap<Arc<Query>, Feed>,
    changed: Arc<Notify>,
}

impl Reader {
    async fn open(client: Client, follow: bool) -> Result<Self, ClusterError> {
        let version = heartbeat(&client, FIRST_CONTACT_DEADLINE).await?;
        let discovered = access::discover(&client).await?;
        Ok(Self {
            client,
            follow,
            version,
            discovered,
            feeds: BTreeMap::new(),
            changed: Arc::default(),
        })
    }

    /// Reads in stages, since each tells what the next must ask for, then stops the unused feeds.
    async fn snapshot(&mut self) -> Result<Snapshot, ClusterError> {
        let mut assembly = Assembly::default();
        self.settle(&assembly.ask_for_webhooks()).await;
        self.settle(&assembly.take_webhooks(self)?).await;
        self.settle(&assembly.take_services(self)).await;
        self.settle(&assembly.take_pods(self)).await;
        let (snapshot, asked) = assembly.finish(self);
        self.feeds.retain(|query, _| asked.contains(query));
        Ok(snapshot)
    }

    /// Returns once each query has an answer or has failed.
    async fn settle(&mut self, queries: &[Arc<Query>]) {
        for query in queries {
            self.feeds.entry(query.clone()).or_insert_with(|| {
                Feed::start(self.client.clone(), query.clone(), self.follow, self.changed.clone())
            });
        }
        for feed in self.feeds.values() {
            feed.settled().await;
        }
    }
}
