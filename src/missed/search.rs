//! Pages through the objects in scope, and asks about one of each group.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::{
    examine::{Examiner, MAX_CONCURRENT_OBJECTS, Opinions},
    likeness::Likeness,
    remedy,
    result::MissedReport,
    scope::SearchScope,
    tally::Tally,
};
use crate::{
    check::Checker,
    client::{Client, ClientError, ObjectPath},
    model::{ApiResource, Snapshot, text},
    progress::Progress,
    replay::Replayer,
};

pub async fn find(
    checker: &Checker,
    cluster: &Snapshot,
    scope: &SearchScope,
    reviews_per_second: NonZeroU32,
) -> anyhow::Result<MissedReport> {
    let coverage = scope.coverage(&checker.client, cluster).await?;
    let replayer = Replayer::new(checker, cluster, reviews_per_second).await;
    let progress = Progress::with_message("Listing objects…".into());
    let mut tally = Tally::default();
    for webhook in &coverage.named_without_objects {
        tally.has_nothing_to_ask(webhook);
    }
    for (resource, webhooks) in &coverage.resources {
        let examiner = Examiner {
            client: Some(&checker.client),
            replayer: &replayer,
            cluster,
            resource,
            webhooks,
        };
        match examine_all(&checker.client, scope, &examiner, &mut tally, &progress).await {
            // Some kinds, such as bindings and reviews, can be created but are never stored.
            Err(ClientError::Status(status)) if matches!(status.code, 404 | 405) => {}
            Err(error) => tally.could_not_list(resource, webhooks, &error),
            Ok(()) => {}
        }
    }
    progress.set_message(|| "Trying whether the workloads' new pods would be admitted…".into());
    let remedies =
        remedy::for_workloads(checker, cluster, &replayer, tally.owners_of_listed_pods()).await;
    let user = replayer.own_user_name();
    let mut notes = vec![format!(
        "Every review was a dry run in the name of {user}, or of the controller that creates a workload's pods."
    )];
    notes.extend(coverage.notes.into_iter().chain(checker.policy.notes(cluster)));
    Ok(tally.report(&remedies, &cluster.context, notes))
}

async fn examine_all(
    client: &Client,
    scope: &SearchScope,
    examiner: &Examiner<'_>,
    tally: &mut Tally,
    progress: &Progress,
) -> Result<(), ClientError> {
    let resource = examiner.resource;
    let path = ObjectPath::new(resource, scope.namespace_of(resource), "");
    let mut pages =
        client.pages(path.map_err(|error| ClientError::Unusable(error.to_string()))?, "");
    let (mut known, mut read) = (HashMap::new(), 0);
    while let Some(mut page) = pages.next().await? {
        progress.set_message(|| reading(resource, read));
        read += page.len();
        page.retain(|object| scope.includes(object) && examiner.may_concern(object));
        examine_page(examiner, &page, &mut known, tally).await;
    }
    Ok(())
}

/// `known` holds the opinions on the groups of the last page. A list is sorted by name, so the pods of
/// one owner follow each other.
pub(super) async fn examine_page(
    examiner: &Examiner<'_>,
    page: &[Value],
    known: &mut HashMap<Likeness, Arc<Opinions>>,
    tally: &mut Tally,
) {
    let likenesses: Vec<_> = page.iter().map(Likeness::of).collect();
    if !page.is_empty() {
        known.retain(|likeness, _| likenesses.contains(likeness));
    }
    let new: HashMap<_, _> =
        likenesses.iter().zip(page).filter(|(likeness, _)| !known.contains_key(likeness)).collect();
    let asked = stream::iter(new)
        .map(async |(likeness, object)| (*likeness, Arc::new(examiner.examine(object).await)));
    let opinions: Vec<_> = asked.buffer_unordered(MAX_CONCURRENT_OBJECTS).collect().await;
    known.extend(opinions);
    for (likeness, object) in likenesses.iter().zip(page) {
        known.get(likeness).into_iter().for_each(|opinions| tally.add(object, opinions));
    }
}

fn reading(resource: &ApiResource, read: usize) -> String {
    text::one_line(&format!("Asking about {}: {read} done", resource.plural))
}
