//! The filter finds a webhook by everything that it is about.

use super::*;

#[test]
fn it_finds_pods_every_resource_and_what_a_wildcard_covers() {
    with_browser_and_cluster(|cluster| {
        let seven = json!({"rules": [{
            "operations": ["CREATE"], "apiGroups": ["", "apps", "batch"], "apiVersions": ["v1"],
            "resources": [
                "cronjobs", "daemonsets", "deployments", "jobs", "pods", "services", "statefulsets",
            ],
        }]});
        let all_of = |group| json!({"rules": rules("CREATE", group, "*/*")});
        let hooks = [
            Hook::new("down").pods([crash_looping("gatekeeper-7d9f8b6c5d-x2x9q")]),
            Hook::new("partly").pods([Pod::default(), crash_looping("kyverno-5c6b7d8e9f-abcde")]),
            Hook::new("seven").webhook(seven),
            Hook::new("wide").webhook(all_of("*")),
            Hook::new("network").webhook(all_of("networking.k8s.io")),
        ]
        .map(|hook| hook.install(cluster));
        let (_serve, mut browser) = open_page(cluster);
        let mut assert_finds = |words, expected: &[&str]| {
            browser.type_into("#filter", words);
            let names = format!("{VISIBLE_NAMES}.map(name => name.split('.')[0]).sort()");
            assert_eq!(browser.eval(&names), json!(expected), "{words}");
        };
        assert_finds("gatekeeper-7d9f8b6c5d-x2x9q", &["down"]);
        assert_finds("kyverno-5c6b7d8e9f-abcde", &["partly"]);
        assert_finds("statefulsets", &["seven", "wide"]);
        assert_finds("statefulsets.apps", &["seven", "wide"]);
        assert_finds("secrets", &["wide"]);
        assert_finds("Ingress", &["network", "wide"]);
        assert_finds("secrets.apps", &[]);

        assert_eq!(browser.eval(&is_in_sight("$('#no-match')")), true);
        browser.click("$('#clear-filter')");
        assert_eq!(browser.eval(&format!("{VISIBLE_NAMES}.length")), hooks.len());
        assert_eq!(browser.eval("$('#no-match').checkVisibility()"), false);

        let cause_is_shown = format!("{}.checkVisibility()", cause("down"));
        for (words, expected) in [("x2x9q", true), ("secrets", false)] {
            browser.type_into("#filter", words);
            assert_eq!(browser.eval(&cause_is_shown), expected, "{words}");
        }

        browser.type_into("#filter", "partly");
        assert_eq!(browser.eval("$('#matches').value"), "1 of 5, 1 cause hidden");
        let partly = row("partly");
        assert!(browser.text(&format!("{partly}.innerText")).contains("1 pod not ready"));
        browser.click(&summary(&partly));
        let replicas = browser.text(&format!("{partly}.querySelector('tbody').innerText"));
        for words in
            ["kyverno-5c6b7d8e9f-abcde", "not ready", "CrashLoopBackOff", "7 restarts", "webhook-0"]
        {
            assert!(replicas.contains(words), "no {words} in {replicas}");
        }
        browser.screenshot("unready");
        assert_eq!(browser.complaints, [] as [Value; 0]);
    });
}
