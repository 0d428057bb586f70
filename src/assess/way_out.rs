//! The smallest change that lets writes through while a fail-closed webhook is down.

use serde_json::json;

use super::reach;
use crate::model::{Code, Keeper, Kind, WayOut, Webhook};

/// A webhook that hangs still costs every write its timeout when it fails open.
const SHORT_TIMEOUT_SECONDS: i64 = 3;

pub(super) fn of(webhook: &Webhook, cause: Code) -> Option<WayOut> {
    // Conversion cannot fail open, and switching it off would store objects in the wrong shape.
    if !webhook.fails_closed()
        || webhook.id.kind == Kind::Conversion
        || cause == Code::AdmittedUnchecked
    {
        return None;
    }
    let set = |policy: &str, timeout: i64| match cause.can_hang()
        && webhook.timeout_seconds > SHORT_TIMEOUT_SECONDS
    {
        true => webhook.patch(json!({"failurePolicy": policy, "timeoutSeconds": timeout})),
        false => webhook.patch(json!({"failurePolicy": policy})),
    };
    let without = if webhook.id.kind == Kind::Mutating {
        "without this webhook's changes"
    } else {
        "unchecked"
    };
    Some(WayOut {
        backup: webhook.id.backup(),
        patch: set("Ignore", SHORT_TIMEOUT_SECONDS),
        undo: set("Fail", webhook.timeout_seconds),
        protection_lost: format!("Failing open lets {} pass {without}.", reach::described(webhook)),
        restored_by: webhook.configuration.keeper.as_ref().map(restored_by),
    })
}

fn restored_by(keeper: &Keeper) -> String {
    match keeper {
        Keeper::Helm { release, namespace } => {
            let place =
                namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
            format!("The next upgrade of Helm release {release}{place} will put it back.")
        }
        Keeper::ArgoCd { application } => {
            let application =
                application.as_ref().map(|name| format!(" application {name}")).unwrap_or_default();
            format!(
                "Argo CD{application} will put it back at its next sync, and at once with selfHeal."
            )
        }
        Keeper::Flux { name } => format!("Flux ({name}) will put it back unless it is suspended."),
        Keeper::Owner { kind, name } => {
            format!("The operator behind {kind} {name} will put it back while it runs.")
        }
        Keeper::Manager(manager) => format!("It is written by {manager}, which may put it back."),
    }
}
