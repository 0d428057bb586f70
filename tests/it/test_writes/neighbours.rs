//! One write calls several webhooks, and each is blamed only for what it did.

use super::*;
use crate::harness::Verdict::*;

/// Makes a webhook intercept the ConfigMaps of another one's namespace.
fn beside(hook: Hook, other: &Staged) -> Hook {
    let selector = other.configuration["webhooks"][0]["namespaceSelector"].clone();
    hook.webhook(json!({"namespaceSelector": selector}))
}

fn panics_on_stored(call: &Call) -> Reply {
    if is_stored(call) { denial(call, 500, PANIC) } else { Reply::allow(call) }
}

#[test]
fn a_failure_is_traced_to_one_of_several_webhooks() {
    with_cluster(|cluster| {
        // As with cert-manager, a mutating and a validating webhook have the same name.
        let crashes = with_stored(cluster, Hook::new("crashes").answer(panics_on_stored));
        let same_name = Hook::new("same-name").webhook(json!({"name": "crashes.example.com"}));
        let _same_name = beside(same_name, &crashes).mutating().install(cluster);

        let bad_patch = |call: &Call| {
            let patch =
                base64(r#"[{"op": "add", "path": "/metadata/labels/latest", "value": "b"}]"#);
            let patched = json!({"patchType": "JSONPatch", "patch": patch});
            if is_stored(call) { Reply::review(call, patched) } else { Reply::allow(call) }
        };
        let patches = with_stored(cluster, Hook::new("patches").answer(bad_patch).mutating());
        let _earlier = beside(Hook::new("earlier"), &patches).mutating().install(cluster);

        let later = with_stored(cluster, Hook::new("later").answer(panics_on_stored));
        let hangs = Hook::new("hangs").answer(|_| Reply::Hang).timeout(3).fail_open();
        let _hangs = beside(hangs, &later).mutating().install(cluster);

        let report = cluster.check(&["--via", "direct"]);
        Degraded("handler-error").expect(&report, "crashes");
        Healthy.expect(&report, "same-name");
        Degraded("response-invalid").expect(&report, "patches");
        Healthy.expect(&report, "earlier");
        Degraded("handler-error").expect(&report, "later");

        let may_write = rights(&["list", "create"], &["configmaps"]);
        let account = cluster.account("no-metrics", &reader(&[may_write]));
        let report = cluster.check(&["--via", "direct", "--kubeconfig", &account.kubeconfig]);
        Unknown("handler-error").expect(&report, "crashes");
        Unknown("response-invalid").expect(&report, "patches");
    });
}
