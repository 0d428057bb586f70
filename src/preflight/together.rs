//! Objects that each pass their dry run, and may still fail together.

use std::collections::BTreeMap;

use super::{effects::node_ports, plan::ReleasePlan, planned_write::PlannedWrite};
use crate::{
    client::{Client, ObjectPath},
    model::{ApiResource, Code, Finding, text},
};

/// A release that creates objects in more namespaces than this gets the note for the first ones.
const MAX_NAMESPACES_ASKED: usize = 20;

pub fn node_port_taken(plan: &ReleasePlan, write: &PlannedWrite) -> Option<Finding> {
    node_ports(write).into_iter().find_map(|port| {
        let (_, namespace, name) = plan.node_ports.get(&port)?;
        let is_another = (namespace.as_deref(), name.as_str()) != (write.object.namespace(), write.object.name());
        let message = format!("Service {name} of the same release asks for nodePort {port} too, and only one can have it.");
        is_another.then(|| Finding::new(Code::InvalidObject, message, "Give one of them another nodePort, or none."))
    })
}

/// A dry run uses up no quota, so objects that each fit into a ResourceQuota may still exceed it together.
pub async fn note_on_quotas(client: &Client, plan: &ReleasePlan) -> Option<String> {
    let mut new_objects = BTreeMap::<&str, usize>::new();
    for ((_, namespace, _), placements) in &plan.placements.0 {
        if let Some(namespace) =
            namespace.as_deref().filter(|_| placements.iter().any(|own| own.is_new))
        {
            *new_objects.entry(namespace).or_default() += 1;
        }
    }
    let quotas = ApiResource::new("", "v1", "resourcequotas", "ResourceQuota", true);
    let with_several =
        new_objects.into_iter().filter(|(_, count)| *count > 1).take(MAX_NAMESPACES_ASKED);
    let asked = with_several.map(async |(namespace, _)| {
        let listed = client
            .list_metadata(&ObjectPath::new(&quotas, Some(namespace), "").ok()?, "")
            .await
            .ok()?;
        (!listed.is_empty()).then_some(namespace)
    });
    let limited: Vec<_> = futures::future::join_all(asked).await.into_iter().flatten().collect();
    (!limited.is_empty()).then(|| {
        format!(
            "There is a ResourceQuota in namespace {}. Each new object was tried against it alone, so together they may exceed it.",
            text::list(limited, 5)
        )
    })
}
