//! The page, in a real browser.

use crate::harness::*;

const MARKUP: &str =
    r#"</pre><img src=x onerror="document.title='run'"><script>document.title='run'</script>"#;

fn with_browser_and_cluster(test: impl FnOnce(&Cluster)) {
    if require("chromium") {
        with_cluster(test);
    }
}

fn open_page(cluster: &Cluster) -> (Serve, Browser) {
    let serve = cluster.serve(&["--auth=none", "--via=direct", "--interval=5s"]);
    let browser = Browser::open(&format!("http://{}/", serve.http.address));
    (serve, browser)
}

const VISIBLE_NAMES: &str =
    "$$('.webhook').filter(r => r.checkVisibility()).map(r => r.querySelector('b').textContent)";

#[test]
fn it_shows_the_cause_keeps_markup_as_text_and_admits_when_it_is_out_of_date() {
    with_browser_and_cluster(|cluster| {
        let _working = Hook::new("a-working").replicas(2).install(cluster);
        let _broken = Hook::new("z-broken").answer(|_| Reply::text(503, MARKUP)).install(cluster);
        let (serve, mut browser) = open_page(cluster);
        assert_eq!(browser.eval("$('h1').innerText"), "✗ Gate closed");
        assert_eq!(
            browser.eval(VISIBLE_NAMES),
            json!(["z-broken.example.com", "a-working.example.com"])
        );
        assert_eq!(browser.eval("$('[open] .chain .broken').innerText"), "✗ answer");
        assert_eq!(browser.eval("$$('.webhook.healthy tbody tr').length"), 2);
        assert_eq!(browser.eval("$('[open] .dots').getAttribute('d').startsWith('M')"), true);

        let shown = browser.eval("$('[open] .finding').innerText");
        assert!(shown.as_str().unwrap().contains("<img src=x onerror="), "{shown}");
        assert_eq!(browser.eval("$$('body img, body script').length"), 0);

        browser.eval("$('[open] button').click()");
        browser.wait_until("$('[data-done]') != null");
        let copied = browser.eval("navigator.clipboard.readText()");
        assert!(copied.as_str().unwrap().starts_with("kubectl "), "{copied}");
        assert_eq!(copied, browser.eval("$('[open] pre').textContent"));

        let backgrounds = ["light", "dark"].map(|scheme| {
            let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
            browser.call("Emulation.setEmulatedMedia", json!({"features": features}));
            browser.eval("getComputedStyle(document.body).backgroundColor")
        });
        assert_ne!(backgrounds[0], backgrounds[1]);

        cluster.kill_api_server();
        browser.wait_until("$('.stale') != null");
        assert_eq!(browser.eval("$$('body img, body script').length"), 0);
        assert_eq!(browser.complaints, [] as [Value; 0]);

        browser.eval(
            "document.body.insertAdjacentHTML('beforeend', '<img src=x onerror=window.ran=1>')",
        );
        wait_until("the policy refuses an inline handler", || {
            assert_eq!(browser.eval("window.ran ?? 0"), 0);
            json!(browser.complaints).to_string().contains("Content Security Policy")
        });

        drop(serve);
        browser.wait_until("$('#lost').checkVisibility()");
    });
}

/// One configuration of 1,000 webhooks whose Service is missing.
fn crowd() -> Value {
    let webhook = |number| {
        json!({
            "name": format!("hook-{number}.example.com"), "failurePolicy": "Ignore",
            "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 1,
            "rules": rules("CREATE", "example.com", "widgets"),
            "clientConfig": {"service": {"name": "gone", "namespace": "default"}},
        })
    };
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "crowd"}, "webhooks": (0..1000).map(webhook).collect::<Vec<_>>(),
    })
}

#[test]
fn among_a_thousand_webhooks_it_filters_and_keeps_the_readers_place() {
    with_browser_and_cluster(|cluster| {
        let hook = Hook::new("policy").install(cluster);
        cluster.create(&crowd());
        let (serve, mut browser) = open_page(cluster);
        assert_eq!(browser.eval("$$('.webhook').length"), 1001);
        assert!(serve.get("/").body.len() < 1 << 20);

        browser.type_into("#filter", "POLICY-system webhook-0");
        assert_eq!(browser.eval(VISIBLE_NAMES), json!(["policy.example.com"]));
        browser.type_into("#filter", "example");

        browser.eval(
            "window.row = $$('.webhook')[500]; row.scrollIntoView({block: 'center'});
             row.firstElementChild.focus(); row.firstElementChild.click()",
        );
        browser.wait_until("row.querySelector('.chain .broken')?.innerText == '✗ Service'");
        browser.eval("getSelection().selectAllChildren(row.querySelector('.finding p'))");
        let place =
            "[row.isConnected, row.open, Math.abs(row.getBoundingClientRect().top - rowTop) < 2,
            row.contains(document.activeElement), String(getSelection()), $('#filter').value]";
        browser.eval("window.rowTop = row.getBoundingClientRect().top");
        let before = browser.eval(place);

        hook.patch_webhook(json!({"clientConfig": {"service": {"port": 444}}}));
        browser.wait_until("$('.webhook b').textContent == 'policy.example.com'");
        assert_eq!(browser.eval("document.title"), "✗ Gate closed · admitwatch");
        assert_eq!(browser.eval(place), before);

        cluster.delete(&hook.configuration);
        browser.wait_until("$('#matches').value == '1000 of 1000'");
        assert_eq!(browser.eval(place), before);
        assert_eq!(browser.complaints, [] as [Value; 0]);
    });
}
