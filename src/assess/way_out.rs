//! The smallest change that lets writes through while a fail-closed webhook is down.

use serde_json::json;

use super::reach;
use crate::model::{Code, Finding, Keeper, Kind, WayOut, Webhook};

/// A webhook that hangs still costs every write its timeout when it fails open.
const SHORT_TIMEOUT_SECONDS: i64 = 3;

pub(super) fn of(webhook: &Webhook, cause: &Finding) -> Option<WayOut> {
    let blocks = cause.fatal || (webhook.fails_closed() && cause.code != Code::AdmittedUnchecked);
    // Conversion cannot fail open, and switching it off would store objects in the wrong shape.
    if !blocks || webhook.id.kind == Kind::Conversion {
        return None;
    }
    let (step, patch, undo) = if cause.fatal {
        let condition = |key: &str, value: &str| json!({"matchConditions": [{"name": "admitwatch-way-out", key: value}]});
        (
            "Ignore does not help with this fault. Switching the webhook off",
            condition("expression", "false"),
            condition("$patch", "delete"),
        )
    } else if cause.code.can_hang() && webhook.timeout_seconds > SHORT_TIMEOUT_SECONDS {
        let set = |policy: &str, timeout: i64| json!({"failurePolicy": policy, "timeoutSeconds": timeout});
        ("Failing open", set("Ignore", SHORT_TIMEOUT_SECONDS), set("Fail", webhook.timeout_seconds))
    } else {
        ("Failing open", json!({"failurePolicy": "Ignore"}), json!({"failurePolicy": "Fail"}))
    };
    let without = if webhook.id.kind == Kind::Mutating {
        "without this webhook's changes"
    } else {
        "unchecked"
    };
    Some(WayOut {
        backup: webhook.id.backup(),
        patch: webhook.patch(patch),
        undo: webhook.patch(undo),
        protection_lost: format!("{step} lets {} pass {without}.", reach::described(webhook)),
        restored_by: webhook.configuration.keeper.as_ref().map(restored_by),
    })
}

fn restored_by(keeper: &Keeper) -> String {
    match keeper {
        Keeper::Helm { release, namespace } => {
            let place =
                namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
            format!("The next upgrade of Helm release {release}{place} will revert this.")
        }
        Keeper::ArgoCd { application } => {
            let application =
                application.as_ref().map(|name| format!(" application {name}")).unwrap_or_default();
            format!(
                "Argo CD{application} will revert this at its next sync, and at once with selfHeal."
            )
        }
        Keeper::Flux { name } => format!("Flux ({name}) will revert this unless it is suspended."),
        Keeper::Owner { kind, name } => {
            format!("The operator behind {kind} {name} will revert this while it runs.")
        }
        Keeper::Manager(manager) => {
            format!("The configuration is written by {manager}, which may revert this.")
        }
    }
}
