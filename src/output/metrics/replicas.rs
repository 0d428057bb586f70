//! Counts the pods behind all webhooks. One pod often serves many webhooks, and is counted once.

use std::{collections::HashMap, fmt, sync::Arc};

use prometheus_client::encoding::DescriptorEncoder;

use super::encoding::gauge;
use crate::model::{Status, WebhookReport};

#[derive(PartialEq, Eq, Hash)]
enum ReplicaId<'a> {
    Pod {
        namespace: Option<&'a str>,
        name: &'a str,
    },
    /// A URL, or an endpoint that names no pod.
    Address(&'a str),
}

pub fn encode(encoder: &mut DescriptorEncoder, webhooks: &[Arc<WebhookReport>]) -> fmt::Result {
    let worst_statuses = worst_statuses(webhooks);
    let mut series = gauge(encoder, "replicas", "How many pods or addresses have this status.")?;
    for status in Status::ALL.map(Some).into_iter().chain([None]) {
        let count = worst_statuses.values().map(|worst| i64::from(*worst == status)).sum::<i64>();
        series
            .encode_family(&[("status", status.map_or("unready", Status::as_str))])?
            .encode_gauge(&count)?;
    }
    Ok(())
}

/// Each replica's worst status among its webhooks, or `None` if it is not ready and gets no calls.
fn worst_statuses(webhooks: &[Arc<WebhookReport>]) -> HashMap<ReplicaId<'_>, Option<Status>> {
    let mut statuses = HashMap::<_, Option<Status>>::new();
    for webhook in webhooks {
        let namespace = webhook.webhook.service().map(|service| service.namespace.as_str());
        for backend in &webhook.backends {
            let id = match &backend.pod {
                Some(name) => ReplicaId::Pod { namespace, name },
                None => ReplicaId::Address(&backend.address),
            };
            let worst = statuses.entry(id).or_default();
            *worst = Some(worst.map_or(backend.status, |known| known.min(backend.status)));
        }
        for pod in &webhook.unready_pods {
            statuses.entry(ReplicaId::Pod { namespace, name: &pod.name }).or_default();
        }
    }
    statuses
}
