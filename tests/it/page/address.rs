//! The address is a link to what the reader sees.

use super::*;

#[test]
fn a_copied_address_opens_and_shows_that_webhook() {
    with_browser_and_cluster(|cluster| {
        let _hook = Hook::new("policy").install(cluster);
        cluster.create(&crowd());
        let (serve, mut browser) = open_page(cluster);
        let policy = row("policy");
        browser.click(&summary(&policy));
        browser.wait_until("location.hash == '#validating_policy_policy.example.com'");
        let link = browser.text("location.href");

        let is_shown = is_in_sight(&format!("{policy}.querySelector('.chain')"));
        browser.go_to(&link);
        assert_eq!(browser.eval(&is_shown), true);

        browser.call("Emulation.setScriptExecutionDisabled", json!({"value": true}));
        browser.go_to(&link);
        assert_eq!(browser.eval(&is_shown), true, "without JavaScript");
        browser.call("Emulation.setScriptExecutionDisabled", json!({"value": false}));

        browser.go_to(&format!("{}#validating_policy_policy.example.com", address_of(&serve)));
        browser.wait_until(&format!("{policy}.querySelector('.chain').checkVisibility()"));
        assert_eq!(browser.eval(&is_in_sight(&policy)), true);
        assert_eq!(browser.eval("$('#gone').checkVisibility()"), false);

        browser.go_to(&link.replace("policy", "uninstalled"));
        assert_eq!(browser.eval(&is_in_sight("$('#gone')")), true);
        assert_eq!(browser.complaints, [] as [Value; 0]);
    });
}

#[test]
fn the_filter_and_the_open_rows_survive_back_a_reload_and_a_restart() {
    with_browser_and_cluster(|cluster| {
        let _hooks = [with_wrong_port("shop-a"), Hook::new("shop-b"), Hook::new("other")]
            .map(|hook| hook.install(cluster));
        let (serve, mut browser) = open_page(cluster);
        assert_eq!(browser.eval(OPEN_IDS), json!(["cause_shop-a-system_webhook"]));
        browser.type_into("#filter", "shop- example");
        browser.click(&summary(&cause("shop-a")));
        browser.click(&summary(&row("shop-b")));
        browser.wait_until("location.hash.includes('shop-b')");
        let view = format!("[$('#filter').value, {VISIBLE_NAMES}, {OPEN_IDS}]");
        let expected = json!([
            "shop- example",
            ["shop-a.example.com", "shop-b.example.com"],
            ["validating_shop-b_shop-b.example.com"],
        ]);
        assert_eq!(browser.eval(&view), expected);

        browser.click("$('a[href=report]')");
        browser.wait_until("location.pathname == '/report'");
        browser.eval("setTimeout(() => history.back())");
        browser.wait_until("location.pathname == '/' && document.readyState == 'complete'");
        assert_eq!(browser.eval(&view), expected, "after Back");

        browser.reload();
        assert_eq!(browser.eval(&view), expected, "after a reload");

        // With the API server frozen, the new server has no report for as long as the test likes.
        let address = serve.http.address.clone();
        drop(serve);
        cluster.signal_api_server("STOP");
        let _serve = serve_again(cluster, &address);
        browser.wait_until("$('h1').innerText == '✗ Gate closed' && $('#lost').checkVisibility()");
        assert_eq!(browser.eval(&view), expected, "while the new server has no report");
        browser.reload();
        cluster.signal_api_server("CONT");
        wait_for_status(&mut browser, "shop-b", "healthy");
        assert_eq!(browser.eval(&view), expected, "after a restart");
        assert_eq!(browser.eval("$('#lost').checkVisibility()"), false);

        // A busy browser handles both clicks before it sends the toggle event of the first.
        browser.eval(&format!(
            "(async () => {{ {}.click(); await null; {}.querySelector('dd a').click() }})()",
            summary(&cause("shop-a")),
            cause("shop-a"),
        ));
        let linked = row("shop-a");
        assert_eq!(browser.eval(&format!("{linked}.open && {}", is_in_sight(&linked))), true);
        browser.eval("history.back()");
        browser.wait_until(&format!("!{linked}.open && {}.open", cause("shop-a")));
        assert_eq!(browser.eval("$('#filter').value"), "shop- example");
    });
}
