//! The page, in a real browser, against a real API server whose webhooks break and recover.

mod address;
mod causes;
mod contact;
mod filter;
mod place;
mod usability;

use crate::harness::*;

const MARKUP: &str =
    r#"</pre><img src=x onerror="document.title='run'"><script>document.title='run'</script>"#;

fn with_browser_and_cluster(test: impl FnOnce(&Cluster)) {
    if require("chromium") {
        with_cluster(test);
    }
}

const SERVE: [&str; 3] = ["--auth=none", "--via=direct", "--interval=1s"];

fn address_of(serve: &Serve) -> String {
    format!("http://{}/", serve.http.address)
}

fn open_page(cluster: &Cluster) -> (Serve, Browser) {
    let serve = cluster.serve(&SERVE);
    let browser = Browser::open(&address_of(&serve));
    (serve, browser)
}

/// Starts `serve` on the port of one that has been stopped, and does not wait for its report.
fn serve_again(cluster: &Cluster, address: &str) -> Process {
    let ports = ["--http-listen", address, "--listen", &free_address()];
    cluster.admitwatch(&["serve"]).args(SERVE).args(ports).spawn()
}

/// JavaScript for the row of `Hook::new(name)`.
fn row(name: &str) -> String {
    format!("document.getElementById('validating_{name}_{name}.example.com')")
}

/// JavaScript for the row of its cause.
fn cause(name: &str) -> String {
    format!("document.getElementById('cause_{name}-system_webhook')")
}

fn summary(row: &str) -> String {
    format!("{row}.firstElementChild")
}

fn wait_for_status(browser: &mut Browser, name: &str, status: &str) {
    browser.wait_until(&format!("{}.classList.contains('{status}')", row(name)));
}

/// JavaScript for whether the element starts on the screen, with nothing in front of it.
fn is_in_sight(element: &str) -> String {
    format!(
        "(element => {{ const {{ left, top }} = element.getBoundingClientRect();
           return element.contains(document.elementFromPoint(left + 8, top + 8)) }})({element})"
    )
}

/// The Service has only port 443.
fn call_port(hook: &Staged, port: u16) {
    hook.patch_webhook(json!({"clientConfig": {"service": {"port": port}}}));
}

fn with_wrong_port(name: &str) -> Hook {
    Hook::new(name).webhook(json!({"clientConfig": {"service": {"port": 444}}}))
}

fn named(name: &str) -> Pod {
    Pod::default().with(json!({"metadata": {"name": name}}))
}

fn crash_looping(name: &str) -> Pod {
    named(name).not_ready().not_listening().with(json!({"status": {"containerStatuses": [{
        "name": "webhook", "image": "webhook:1", "imageID": "", "ready": false, "restartCount": 7,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    }]}}))
}

const VISIBLE_NAMES: &str =
    "$$('.webhook').filter(r => r.checkVisibility()).map(r => r.querySelector('b').textContent)";
const OPEN_IDS: &str = "$$('details[open]').map(row => row.id)";

#[test]
fn it_shows_the_broken_link_and_keeps_markup_as_text() {
    with_browser_and_cluster(|cluster| {
        let _working = Hook::new("a-working").replicas(2).install(cluster);
        let _broken = Hook::new("z-broken").answer(|_| Reply::text(503, MARKUP)).install(cluster);
        let (_serve, mut browser) = open_page(cluster);
        assert_eq!(browser.eval("$('h1').innerText"), "✗ Gate closed");
        assert_eq!(
            browser.eval(VISIBLE_NAMES),
            json!(["z-broken.example.com", "a-working.example.com"])
        );
        browser.click(&summary(&row("z-broken")));
        assert_eq!(browser.eval("$('[open] .chain .broken').innerText"), "✗ answer");
        assert_eq!(browser.eval("$$('.webhook.healthy tbody tr').length"), 2);
        assert_eq!(browser.eval("$('[open] .dots').getAttribute('d').startsWith('M')"), true);

        let shown = browser.eval("$('[open] .finding').innerText");
        assert!(shown.as_str().unwrap().contains("<img src=x onerror="), "{shown}");
        assert_eq!(browser.eval("$$('body img, body script').length"), 0);

        browser.click("$('[open] button')");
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
        assert_eq!(browser.eval("[$$('.cause').length, $$('.webhook').length]"), json!([1, 1001]));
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

        call_port(&hook, 444);
        browser.wait_until("$('.webhook b').textContent == 'policy.example.com'");
        assert_eq!(browser.eval("document.title"), "✗ Gate closed · admitwatch");
        assert_eq!(browser.eval(place), before);

        cluster.delete(&hook.configuration);
        browser.wait_until("$('#matches').value == '1000 of 1000'");
        assert_eq!(browser.eval(place), before);
        assert_eq!(browser.complaints, [] as [Value; 0]);
    });
}
