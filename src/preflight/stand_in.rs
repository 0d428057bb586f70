//! Dry-runs an object in the namespace `default` if its own namespace does not exist yet.
//!
//! That shows whether the object is valid, and what the webhooks say that cover both namespaces.

use serde_json::Value;

use super::{caused, chain::ChainEntry, planned_write::PlannedWrite};
use crate::{
    client::{AttemptResult, DryRun, DryRunError, DryRunner, ObjectPath, Wait, Write},
    fields::workload,
    model::json::set,
    rejection::{Denier, Rejection, RejectionKind},
};

/// Every cluster has it.
pub const NAMESPACE: &str = "default";

pub enum StandInResult {
    Passed,
    /// It would be refused in its own namespace too.
    Refused(Box<Rejection>),
    NoNews,
}

/// `chain` holds the webhooks that match the object in its own namespace.
pub async fn dry_run(
    runner: &DryRunner<'_>,
    write: &PlannedWrite,
    object: &Value,
    chain: &[ChainEntry],
) -> Result<StandInResult, DryRunError> {
    // Secrets are left out, because in another namespace they could reach a webhook that would never get them.
    let resource = write.resource.as_ref().filter(|resource| !resource.is_secrets());
    let path = resource
        .and_then(|resource| ObjectPath::new(resource, Some(NAMESPACE), write.object.name()).ok());
    let Some(path) = &path else { return Ok(StandInResult::NoNews) };
    let mut object = object.clone();
    set(&mut object, &["metadata", "namespace"], NAMESPACE);
    if workload::is_pod(&object) {
        caused::use_default_account(&mut object);
    }
    // The wait is brief, because a webhook that hangs there may have nothing to do with this release.
    let attempt = runner
        .send(DryRun { write: Write::Create, path, object: &object, wait: Wait::Brief })
        .await?;
    Ok(match attempt.result {
        AttemptResult::Admitted(_) => StandInResult::Passed,
        AttemptResult::Rejected(rejection) if rejection.kind == RejectionKind::AlreadyExists => {
            StandInResult::Passed
        }
        AttemptResult::Rejected(rejection) if holds_in_own_namespace(&rejection, chain) => {
            StandInResult::Refused(rejection)
        }
        AttemptResult::Rejected(_) | AttemptResult::NotSent(_) | AttemptResult::NotAwaited => {
            StandInResult::NoNews
        }
    })
}

fn holds_in_own_namespace(rejection: &Rejection, chain: &[ChainEntry]) -> bool {
    match &rejection.kind {
        RejectionKind::Invalid { .. } | RejectionKind::Undecodable { .. } => true,
        RejectionKind::Denied { by: Denier::Webhook(name), reason } => {
            // Many clusters forbid the use of `default`, and such a denial says nothing about the real namespace.
            let mut words =
                reason.split(|character: char| !character.is_alphanumeric() && character != '-');
            let is_about_stand_in =
                words.any(|word| [NAMESPACE, "namespace"].contains(&word.to_lowercase().as_str()));
            !is_about_stand_in
                && chain.iter().any(|entry| entry.certain && entry.webhook.id.name == *name)
        }
        _ => false,
    }
}
