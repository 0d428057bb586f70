//! The page says when it does not know the state of the gate, and why.

use super::*;

#[test]
fn without_contact_the_headline_no_longer_says_that_the_gate_is_open() {
    with_browser_and_cluster(|cluster| {
        let _hook = Hook::new("policy").install(cluster);
        let (serve, mut browser) = open_page(cluster);
        let is_open = "$('#gate.healthy h1').innerText == '✓ Gate open' && $('#lost').hidden";
        assert_eq!(browser.eval(is_open), true);
        let assert_contact_is_lost = |browser: &mut Browser| {
            browser.wait_until("$('#lost').checkVisibility()");
            assert_eq!(browser.eval("$('h1').innerText"), "? No contact with admitwatch");
            assert!(
                !browser.text("document.title + document.body.innerText").contains("Gate open")
            );
        };

        serve.process.signal("STOP");
        assert_contact_is_lost(&mut browser);
        serve.process.signal("CONT");
        browser.wait_until(is_open);

        drop(serve);
        assert_contact_is_lost(&mut browser);
        browser.screenshot("no-contact");
    });
}

#[test]
fn an_api_server_that_is_down_from_the_start_is_named_as_the_cause() {
    with_browser_and_cluster(|cluster| {
        let _hook = Hook::new("policy").install(cluster);
        cluster.kill_api_server();
        let serve = Serve::start(cluster.admitwatch(&["serve"]).args(SERVE));
        let mut browser = Browser::open(&address_of(&serve));
        browser.wait_until("$('#gate code').innerText == 'api-server-unreachable'");
        browser.screenshot("api-server-down");
        assert_eq!(browser.eval("$('h1').innerText"), "✗ Gate closed");
        let page = browser.text("$('#gate').innerText");
        for said in [page, serve.get("/gate").text(), serve.get("/report").text()] {
            assert!(said.contains(API_SERVER) && said.contains("refused"), "{said}");
        }
        assert!(!serve.get("/readyz").text().contains(API_SERVER), "it needs no token");

        cluster.start_api_server();
        wait_for_status(&mut browser, "policy", "healthy");
        browser.wait_until("$('h1').innerText == '✓ Gate open' && !$('#gate code')");
        assert_eq!(browser.complaints, [] as [Value; 0]);
    });
}
