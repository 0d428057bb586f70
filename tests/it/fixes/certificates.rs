//! The fixes for a caBundle.

use super::*;
use crate::conversion;

#[test]
fn the_ca_bundle_gets_the_certificates_of_the_file_or_stays_as_it_is() {
    with_cluster(|cluster| {
        let hook = Hook::new("stale").webhooks(2).ca_bundle("no certificate");
        let hook = installed_broken(cluster, hook);
        let crd = conversion::install_crd(cluster, &hook);
        let report = cluster.check(&["--via", "direct"]);
        let commands = commands_of(&report["causes"][0]);
        assert_eq!(commands.len(), 2, "{commands:#?}");
        let bundles = || {
            let of_crd = cluster.get(&crd)["spec"]["conversion"]["webhook"]["clientConfig"].take();
            let of_webhook = cluster.get(&hook.configuration)["webhooks"][1]["clientConfig"].take();
            [of_crd, of_webhook].map(|config| config["caBundle"].clone())
        };
        let before = bundles();
        let (_, key) = hook.ca.files("issuer");
        let key = std::fs::read_to_string(key).unwrap();

        for content in [None, Some(""), Some(&key)] {
            content.iter().for_each(|content| drop(file("ca.crt", content)));
            assert!(commands.iter().all(|command| cluster.paste(command).status != 0));
            assert_eq!(bundles(), before);
        }

        file("ca.crt", key + &hook.ca.pem);
        let changed = cluster.paste_twice(&commands);
        assert!(
            changed.len() == 3 && changed.iter().all(|field| field.ends_with(".caBundle")),
            "{changed:#?}"
        );
        assert_eq!(bundles(), [0, 1].map(|_| json!(base64(&hook.ca.pem))));
        wait_until("writes pass", || hook.write().admitted());
    });
}

#[test]
fn a_ca_bundle_that_an_operator_writes_is_not_patched() {
    with_cluster(|cluster| {
        let hook = Hook::new("rotated").install(cluster);
        let patch = json!({"webhooks": [{"name": "rotated.example.com", "clientConfig": {"caBundle": base64("none")}}]});
        let patch =
            ["patch", VALIDATING, "rotated", "--field-manager=rotator", "-p", &patch.to_string()];
        cluster.kubectl(&patch).run().expect_status(0);
        wait_until("writes fail", || hook.write().call_failed());

        let cause = cause(cluster, "rotated");
        assert!(cause["fix"].as_str().unwrap().contains("written by rotator"), "{cause:#}");
        assert_eq!(commands_of(&cause), [""; 0]);
        assert_eq!(cause["changed"], "rotator last wrote the configuration");
    });
}
