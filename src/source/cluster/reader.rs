//! Starts and stops the watches that a snapshot needs.

use std::{collections::BTreeSet, time::Duration};

use super::{assemble::Assembly, watch::Watches, watch_task::Mode};
use crate::{
    client::{Client, ClientError},
    model::{ApiResource, KubeContext, ShortName, Snapshot},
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
    context: KubeContext,
    server_version: String,
    discovered: Vec<ApiResource>,
    /// For an account that may not list CRDs, these are the only ones that it learns of.
    short_names: BTreeSet<ShortName>,
    pub watches: Watches,
}

impl ClusterReader {
    pub async fn open(client: Client, mode: Mode) -> Result<Self, ClientError> {
        let server_version = client.wait_for_version(FIRST_CONTACT_DEADLINE).await?;
        let (mut discovered, mut short_names) = (Vec::new(), BTreeSet::new());
        for (resource, names) in client.discover_with_short_names().await? {
            short_names.extend(names.iter().map(|name| ShortName::new(name, &resource.group)));
            discovered.push(resource);
        }
        tracing::debug!(server_version, kinds = discovered.len(), "reached the API server");
        let context = client.context.clone();
        Ok(Self {
            context,
            server_version,
            discovered,
            short_names,
            watches: Watches::new(client, mode),
        })
    }

    /// Reads in stages, because the result of each stage determines what the next must list. Then
    /// it stops the watches that are no longer needed.
    pub async fn snapshot(&mut self) -> Result<Snapshot, ClientError> {
        let (mut assembly, watches) = (Assembly::default(), &mut self.watches);
        watches.list(&assembly.ask_for_webhooks(&self.discovered)).await;
        watches.list(&assembly.take_webhooks(watches, &self.discovered, &self.short_names)?).await;
        watches.list(&assembly.take_services(watches)).await;
        watches.list(&assembly.take_pods(watches)).await;
        let (snapshot, used) = assembly.finish(watches, &self.server_version);
        watches.running.retain(|query, _| used.contains(query));
        Ok(Snapshot { context: self.context.clone(), ..snapshot })
    }
}
