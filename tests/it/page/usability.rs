//! The page on a phone, by keyboard, for a screen reader, and without a clipboard.

use std::collections::BTreeSet;

use super::*;

const POD: &str = "opentelemetry-operator-controller-manager-7d9f8b6c5d";

/// Tabs through the whole page and back, and returns what had the focus while it was covered.
fn covered_while_focused(browser: &mut Browser) -> Vec<Value> {
    let stops = "$$('a, button, summary, input').filter(stop => stop.checkVisibility()).length";
    let stops = browser.eval(stops).as_u64().unwrap();
    browser.eval("$('a').focus()");
    let mut covered = Vec::new();
    for with_shift in [false, true] {
        for _ in 1..stops {
            browser.press_tab(with_shift);
            covered.push(browser.eval(
                "{ const focused = document.activeElement, box = focused.getClientRects()[0];
                   const front = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
                   focused.matches('pre') || focused.contains(front) ? null : focused.outerHTML }",
            ));
        }
    }
    covered.retain(|element| !element.is_null());
    covered
}

#[test]
fn on_a_narrow_screen_nothing_is_cut_off_or_covered() {
    with_browser_and_cluster(|cluster| {
        let pods = [
            named(&format!("{POD}-x2x9q")),
            named(&format!("{POD}-k4m7p")).not_listening(),
            crash_looping(&format!("{POD}-b8n2w")),
        ];
        let _hooks = [
            Hook::new("opentelemetry-operator").pods(pods),
            with_wrong_port("ingress"),
            Hook::new("working"),
        ]
        .map(|hook| hook.install(cluster));
        let (serve, mut browser) = open_page(cluster);
        browser.resize(390, 844);
        browser.screenshot("narrow-top");
        browser.eval("$$('details').forEach(fold => { fold.open = true })");
        let replicas = format!("{}.querySelector('.replicas')", row("opentelemetry-operator"));
        for (width, height) in [(390, 844), (1000, 700), (1280, 800)] {
            browser.resize(width, height);
            browser.eval(&format!("{replicas}.scrollIntoView({{block: 'center'}})"));
            browser.screenshot(&format!("replicas-at-{width}"));
            let statuses = format!(
                "[...{replicas}.querySelectorAll('.badge')]
                   .filter(status => status.getBoundingClientRect().right < innerWidth && {})
                   .map(status => status.innerText).sort()",
                is_in_sight("status")
            );
            assert_eq!(browser.eval(&statuses), json!(["▲ not ready", "✓ healthy", "✗ failing"]));
            let scrolls_sideways = "$('html').scrollWidth > $('html').clientWidth";
            assert_eq!(browser.eval(scrolls_sideways), false, "at {width} px");
        }

        drop(serve);
        browser.wait_until("$('#lost').checkVisibility()");
        for (width, height) in [(390, 844), (1280, 800)] {
            browser.resize(width, height);
            assert_eq!(covered_while_focused(&mut browser), [] as [Value; 0], "at {width} px");
            assert_eq!(browser.eval(&is_in_sight("$('#lost')")), true);
            browser.eval("scrollTo(0, document.body.scrollHeight)");
            browser.screenshot(&format!("end-at-{width}"));
            let last_row_is_clear = "$$('.row').at(-1).getBoundingClientRect().bottom
                <= $('#lost').getBoundingClientRect().top";
            assert_eq!(browser.eval(last_row_is_clear), true, "at {width} px");
        }
    });
}

#[test]
fn each_button_says_what_it_copies_and_whether_it_could() {
    with_browser_and_cluster(|cluster| {
        let _hooks = ["one", "two"].map(|name| with_wrong_port(name).install(cluster));
        let (_serve, mut browser) = open_page(cluster);
        browser.eval("$$('details').forEach(fold => { fold.open = true })");
        let tree = browser.call("Accessibility.getFullAXTree", json!({}));
        let buttons = tree["nodes"].as_array().unwrap().iter();
        let buttons = buttons.filter(|node| node["role"]["value"] == "button");
        let names = Vec::from_iter(buttons.map(|node| node["name"]["value"].as_str().unwrap()));
        assert!(names.contains(&"Copy undo for service-port-missing of two-system/webhook"));
        assert_eq!(BTreeSet::from_iter(&names).len(), names.len(), "{names:#?}");

        browser.click("$('.commands button')");
        browser.wait_until("$('.commands output').value == 'Copied.'");

        // This also denies every permission that it does not name.
        browser.call("Browser.grantPermissions", json!({"permissions": []}));
        browser.click("$('.commands button')");
        browser.wait_until("$('.commands output').innerText.startsWith('Not copied')");
        browser.eval("window.before = $('.masthead').innerText");
        browser.wait_until("$('.masthead').innerText != before");
        browser.screenshot("clipboard-refused");
        assert!(browser.text("$('.commands output').innerText").starts_with("Not copied"));
        assert_eq!(browser.eval(&is_in_sight("$('.commands output')")), true);
        assert_eq!(browser.eval("String(getSelection())"), browser.eval("$('pre').textContent"));
        assert_eq!(browser.complaints, [] as [Value; 0]);
    });
}
