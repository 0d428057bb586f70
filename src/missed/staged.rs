//! Builds reports for tests, from objects that the test supplies.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    examine::Examiner,
    remedy::{self, NewPod, WorkloadRemedy},
    result::MissedReport,
    search::examine_page,
    tally::Tally,
};
use crate::{
    model::{ApiResource, Snapshot, Workload},
    replay::Replayer,
};

/// The owners of `pods` must be StatefulSets.
pub async fn report(replayer: &Replayer<'_>, cluster: &Snapshot, pods: &[Value]) -> MissedReport {
    let examiner = Examiner {
        client: None,
        replayer,
        cluster,
        resource: &ApiResource::pods(),
        webhooks: &cluster.webhooks,
    };
    let mut tally = Tally::default();
    examine_page(&examiner, pods, &mut HashMap::new(), &mut tally).await;
    let remedies = tally.owners_of_listed_pods().into_iter().map(|(owner, is_denied)| {
        let workload = Workload::new("apps/v1", "StatefulSet", &owner.name);
        let new_pod = if is_denied { NewPod::Refused } else { NewPod::Admitted };
        let fix = remedy::fix(&workload, owner.namespace.as_ref().unwrap(), &Value::Null, new_pod);
        (owner, WorkloadRemedy { workload, fix })
    });
    tally.report(&remedies.collect(), &cluster.context, Vec::new())
}
