//! Makes sure that the nodes of `--if-drained` exist. A mistyped one has no pods, and would open the gate.

use anyhow::{Context, bail};

use crate::{
    client::{Client, ObjectPath},
    model::{ApiResource, Snapshot},
};

pub async fn require(client: &Client, snapshot: &Snapshot, nodes: &[String]) -> anyhow::Result<()> {
    let pods = || snapshot.services.values().flat_map(|state| state.known_pods());
    let slices = || snapshot.services.values().flat_map(|state| state.slices.iter().flatten());
    for name in nodes {
        let path =
            ObjectPath::new(&ApiResource::new("", "v1", "nodes", "Node", false), None, name)?;
        match client.get_object(&path).await {
            Ok(Some(_)) => {}
            // A pod can name a node that is gone, or one that this account may not read.
            _ if pods().any(|pod| pod.node.as_ref() == Some(name)) => {}
            _ if slices()
                .flat_map(|slice| &slice.endpoints)
                .any(|endpoint| endpoint.node.as_ref() == Some(name)) => {}
            Ok(None) => bail!("--if-drained: there is no node named {name}"),
            Err(error) => {
                return Err(error).with_context(|| {
                    format!("--if-drained: cannot tell whether node {name} exists")
                });
            }
        }
    }
    Ok(())
}
