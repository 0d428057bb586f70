//! Updates leave the selection, the focus and the row that is being read where they are.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

/// Fails with other words each time, as a handler that prints a request's ID does.
fn numbered_error(_: &Call) -> Reply {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    Reply::text(503, format!("request {} was lost", CALLS.fetch_add(1, Ordering::Relaxed)))
}

#[test]
fn selected_text_stays_selected_while_its_message_and_its_rank_change() {
    with_browser_and_cluster(|cluster| {
        let mut noisy = Hook::new("noisy").answer(numbered_error).install(cluster);
        let other = Hook::new("other").install(cluster);
        let (_serve, mut browser) = open_page(cluster);
        browser.click(&summary(&row("noisy")));
        let [in_row, in_cause] = [row("noisy"), cause("noisy")]
            .map(|row| format!("{row}.querySelector('.finding p').firstChild"));
        browser.eval(&format!(
            "getSelection().setBaseAndExtent({in_row}, 4, {in_row}, {in_row}.length - 1)"
        ));
        let selected = browser.text("String(getSelection())");
        assert!(selected.contains("was lost"), "{selected}");

        browser.eval(&format!("window.before = {in_cause}.data"));
        browser.wait_until(&format!("{in_cause}.data != before"));
        assert_eq!(browser.text("String(getSelection())"), selected);

        call_port(&other, 444);
        noisy.add_replica(Pod::default().answer(Reply::allow));
        wait_for_status(&mut browser, "noisy", "degraded");
        browser.wait_until("$('.webhook b').textContent == 'other.example.com'");
        assert_eq!(browser.text("String(getSelection())"), selected);

        browser.eval("getSelection().removeAllRanges()");
        browser.wait_until(&format!("{in_row}.data.includes('of the 2 replicas')"));

        // A selection must never keep an old status on the page.
        browser.eval("getSelection().selectAllChildren(document.body)");
        noisy.set_answer(Reply::allow);
        call_port(&other, 443);
        browser.wait_until(
            "$('h1').innerText == '✓ Gate open' && !$('.cause, .row.failing, .finding.error')",
        );
        assert_eq!(browser.complaints, [] as [Value; 0]);
    });
}

#[test]
fn the_row_that_is_being_read_stays_on_the_screen_and_keeps_the_focus() {
    with_browser_and_cluster(|cluster| {
        let [above, read] = ["above", "read"].map(|name| with_wrong_port(name).install(cluster));
        cluster.create(&crowd());
        let (_serve, mut browser) = open_page(cluster);
        let top = format!("{}.getBoundingClientRect().top", row("read"));
        let has_not_moved = format!("Math.abs({top} - rowTop) < 2");
        browser.click(&summary(&row("above")));
        browser.click(&summary(&row("read")));

        // Both are open and on the screen, and nothing but its position says which is being read.
        browser.eval(&format!(
            "document.activeElement.blur(); scrollBy(0, {top} - 300); window.rowTop = {top}"
        ));
        call_port(&above, 443);
        wait_for_status(&mut browser, "above", "healthy");
        assert_eq!(browser.eval(&has_not_moved), true, "the row above has recovered");

        browser.eval(&format!("window.button = {}.querySelector('button')", row("read")));
        browser.eval("button.focus({preventScroll: true})");
        call_port(&above, 444);
        wait_for_status(&mut browser, "above", "failing");
        assert_eq!(browser.eval(&has_not_moved), true, "the row above is broken again");
        assert_eq!(browser.eval("document.activeElement == button"), true);

        // Its fix goes, and with it the button. The row moves below a thousand others.
        call_port(&read, 443);
        wait_for_status(&mut browser, "read", "healthy");
        let has_focus = |row: &str| format!("document.activeElement == {}", summary(row));
        assert_eq!(browser.eval(&has_focus(&row("read"))), true);
        assert_eq!(browser.eval(&is_in_sight(&row("read"))), true);

        browser.type_into("#filter", "failing");
        browser.click(&summary(&row("above")));
        call_port(&above, 443);
        wait_for_status(&mut browser, "above", "healthy");
        assert_eq!(browser.eval(&has_focus(&row("above"))), true, "though it no longer matches");

        call_port(&above, 444);
        browser.wait_until(&format!("{} != null", cause("above")));
        browser.click(&summary(&cause("above")));
        call_port(&above, 443);
        browser.wait_until(&format!("{} == null", cause("above")));
        assert_eq!(browser.eval(&has_focus("$('.cause')")), true, "its own row is gone");
        assert_eq!(browser.complaints, [] as [Value; 0]);
    });
}
