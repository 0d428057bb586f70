//! Causes come first, each with one bypass, and a bypass is shown until it is undone.

use jiff::{SignedDuration, Timestamp};

use super::*;

/// Gives the configuration three webhooks on its one Service, as operators have.
fn multiply(cluster: &Cluster, hook: &Staged) {
    let copies = ["a", "b", "c"].map(|letter| {
        let mut webhook = hook.configuration["webhooks"][0].clone();
        webhook["name"] = json!(format!("{letter}.{}.example.com", hook.name));
        webhook
    });
    cluster.patch(&hook.configuration, json!({"webhooks": copies}));
}

/// Presses the only button whose name starts so, and runs what it has copied.
fn copy_and_paste(cluster: &Cluster, browser: &mut Browser, name: &str) {
    let buttons = format!("$$('button').filter(button => button.ariaLabel?.startsWith('{name}'))");
    assert_eq!(browser.eval(&format!("{buttons}.length")), 1, "{name}");
    browser.click(&format!("{buttons}[0]"));
    browser.wait_until(&format!("'done' in {buttons}[0].dataset"));
    let command = browser.text("navigator.clipboard.readText()");
    cluster.program("sh", &["-ec", &command]).current_dir(scratch()).run().expect_status(0);
}

#[test]
fn causes_come_first_in_the_order_of_the_report() {
    with_browser_and_cluster(|cluster| {
        let many = with_wrong_port("a-many").install(cluster);
        multiply(cluster, &many);
        let on_pods = json!({"rules": rules("CREATE", "", "pods")});
        let late = Hook::new("z-late").webhook(on_pods).install(cluster);
        let (serve, mut browser) = open_page(cluster);
        let names = "$$('.cause > summary b').map(name => name.innerText)";
        assert_eq!(browser.eval(names), json!(["a-many-system/webhook"]));
        assert_eq!(browser.eval("$$('.cause dd a').length"), 3);

        // Nothing in the cluster tells when a handler begins to fail.
        let broken_at = Timestamp::now();
        late.set_answer(|_| Reply::text(404, "not here"));
        browser.wait_until(&format!("{names}.length == 2"));
        let ranked = json!(["z-late-system/webhook", "a-many-system/webhook"]);
        assert_eq!(browser.eval(names), ranked);
        let first = browser.text("$('.row').innerText");
        for words in ["z-late-system/webhook", "blocks pods", "path-not-found", "for at least"] {
            assert!(first.contains(words), "no {words} in {first}");
        }
        assert_eq!(browser.eval(&is_in_sight("$('.row')")), true);
        let since: Timestamp =
            serve.report()["causes"][0]["since"].as_str().unwrap().parse().unwrap();
        assert!((broken_at - SignedDuration::from_secs(1)..Timestamp::now()).contains(&since));
        assert_eq!(browser.complaints, [] as [Value; 0]);
    });
}

#[test]
fn a_bypass_is_shown_with_its_age_and_its_undo_until_it_is_undone() {
    with_browser_and_cluster(|cluster| {
        let hook = Hook::new("policy").install(cluster);
        multiply(cluster, &hook);
        let webhooks_before = cluster.get(&hook.configuration)["webhooks"].take();
        hook.replicas[0].server.stop();
        let (_serve, mut browser) = open_page(cluster);

        browser.click("$('.bypass summary')");
        browser.screenshot("before-bypass");
        copy_and_paste(cluster, &mut browser, "Copy bypass");
        wait_until("writes pass", || hook.write().admitted());
        browser.wait_until("$('h1').innerText == '▲ Gate open, with a bypass active'");
        assert_eq!(browser.eval("document.activeElement.closest('.cause') != null"), true);
        browser.eval("scrollTo(0, 0)");
        browser.screenshot("bypassed");

        hook.replicas[0].server.restart();
        browser.wait_until("!$('.cause') && $$('.webhook.healthy').length == 3");
        browser.reload();
        assert_eq!(
            browser.eval("document.title"),
            "▲ Gate open, with a bypass active · admitwatch"
        );
        let said = browser.text("$('#gate.warning').innerText");
        assert!(said.contains("bypass-active on policy-system/webhook for "), "{said}");
        browser.screenshot("bypass-outlives-outage");

        browser.click("$('#gate a')");
        assert_eq!(browser.eval(&is_in_sight("$('.active-bypass pre')")), true);
        copy_and_paste(cluster, &mut browser, "Copy undo");
        assert_eq!(cluster.get(&hook.configuration)["webhooks"], webhooks_before);
        browser.wait_until("$('#gate.healthy h1').innerText == '✓ Gate open'");
        assert!(!browser.text("document.body.textContent").contains("bypass-active"));
        assert_eq!(browser.complaints, [] as [Value; 0]);
    });
}
