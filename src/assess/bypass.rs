//! The smallest change that lets writes through while a fail-closed webhook is down.

use serde_json::json;

use super::scope;
use crate::model::{Bypass, Code, Finding, Kind, ManagedBy, Webhook};

/// Even when it fails open, a webhook that hangs delays every write by its timeout. So that is
/// shortened too.
const SHORT_TIMEOUT_SECONDS: i64 = 3;

pub fn for_finding(webhook: &Webhook, cause: &Finding) -> Option<Bypass> {
    let blocks = cause.blocks_despite_ignore
        || (webhook.fails_closed() && cause.code != Code::AdmittedUnchecked);
    // Conversion cannot fail open, and switching it off would store objects in the wrong shape.
    if !blocks || webhook.converts().is_some() {
        return None;
    }
    let (step, patch, undo) = if cause.blocks_despite_ignore {
        // The condition's name must not change, or the undo command would not remove a bypass that
        // was applied with an earlier release of admitwatch.
        let condition = |key: &str, value: &str| json!({"matchConditions": [{"name": "admitwatch-way-out", key: value}]});
        (
            "Ignore does not help with this fault. Switching the webhook off",
            condition("expression", "false"),
            condition("$patch", "delete"),
        )
    } else if cause.code.can_hang() && webhook.timeout_seconds() > SHORT_TIMEOUT_SECONDS {
        let set = |policy: &str, timeout: i64| json!({"failurePolicy": policy, "timeoutSeconds": timeout});
        (
            "Failing open",
            set("Ignore", SHORT_TIMEOUT_SECONDS),
            set("Fail", webhook.timeout_seconds()),
        )
    } else {
        ("Failing open", json!({"failurePolicy": "Ignore"}), json!({"failurePolicy": "Fail"}))
    };
    let without = if webhook.id.kind == Kind::Mutating {
        "without this webhook's changes"
    } else {
        "unchecked"
    };
    Some(Bypass {
        backup: webhook.backup(),
        patch: webhook.patch(patch),
        undo: webhook.patch(undo),
        protection_lost: format!("{step} lets {} pass {without}.", scope::described(webhook)),
        restored_by: webhook.configuration.managed_by.as_ref().map(restored_by),
    })
}

fn restored_by(managed_by: &ManagedBy) -> String {
    match managed_by {
        ManagedBy::Helm { release, namespace } => {
            let place =
                namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
            format!("The next upgrade of Helm release {release}{place} will revert this.")
        }
        ManagedBy::ArgoCd { application } => {
            let application =
                application.as_ref().map(|name| format!(" application {name}")).unwrap_or_default();
            format!(
                "Argo CD{application} will revert this at its next sync, and at once with selfHeal."
            )
        }
        ManagedBy::Flux { name } => {
            format!("Flux ({name}) will revert this unless it is suspended.")
        }
        ManagedBy::Owner { kind, name } => {
            format!("The operator behind {kind} {name} will revert this while it runs.")
        }
        ManagedBy::Manager(manager) => {
            format!("The configuration is written by {manager}, which may revert this.")
        }
    }
}
