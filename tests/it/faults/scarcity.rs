//! admitwatch never blames a webhook for its own lack of sockets or CPU.

use std::{thread, time::Duration};

use crate::harness::{Verdict::*, *};

fn statuses(report: &Value) -> Vec<&str> {
    let webhooks = report["webhooks"].as_array().unwrap();
    webhooks.iter().map(|webhook| webhook["status"].as_str().unwrap()).collect()
}

#[test]
fn too_few_sockets_or_no_cpu() {
    with_cluster(|cluster| {
        let unhurried = |call: &Call| Reply::allow(call).after(Duration::from_millis(500));
        let hook = Hook::new("policy").answer(unhurried).timeout(3).install(cluster);
        for via in ["direct", "api-server"] {
            let asked = || hook.calls().iter().filter(|call| call.method == "POST").count();
            let before = asked();
            let check = cluster.admitwatch(&["check", "-o", "json", "--via", via]).spawn();
            wait_until("the review is on its way", || asked() > before);
            check.signal("STOP");
            thread::sleep(Duration::from_secs(6));
            check.signal("CONT");
            let report = check.wait().expect_status(0).json();
            assert!(
                !codes(webhook(&report, "policy")).contains(&"latency-near-timeout"),
                "{report:#}"
            );
        }

        let mut many = hook.configuration.clone();
        many["metadata"]["name"] = json!("many");
        many["webhooks"] = (0..150)
            .map(|index| {
                let mut webhook = hook.configuration["webhooks"][0].clone();
                let path = json!({"service": {"path": format!("/admit/{index}")}});
                let name = format!("number-{index}.example.com");
                merge(
                    &mut webhook,
                    json!({"name": name, "timeoutSeconds": 30, "clientConfig": path}),
                );
                webhook
            })
            .collect();
        cluster.create(&many);
        let with_files = |limit: u32, via| {
            let args = [
                &format!("--nofile={limit}"),
                &binary(),
                "check",
                "many",
                "-o",
                "json",
                "--via",
                via,
            ];
            cluster.program("prlimit", &args).run().expect_status(0).json()
        };
        assert_eq!(statuses(&with_files(1024, "direct")), ["healthy"; 150]);
        for via in ["direct", "api-server"] {
            let report = with_files(48, via);
            assert!(statuses(&report).iter().all(|status| ["healthy", "unknown"].contains(status)));
        }
        Healthy.expect(&cluster.check(&["policy"]), "policy");
    });
}
