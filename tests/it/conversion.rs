//! The conversion webhooks of CRDs.

use crate::harness::{Verdict::*, *};

const CRD: &str = "widgets.example.com";

pub fn convert(call: &Call) -> Reply {
    let request = call.request();
    let mut objects = request["objects"].as_array().cloned().unwrap_or_default();
    for object in &mut objects {
        object["apiVersion"] = request["desiredAPIVersion"].clone();
    }
    let result =
        json!({"allowed": null, "result": {"status": "Success"}, "convertedObjects": objects});
    Reply::review(call, result)
}

pub fn install_crd(cluster: &Cluster, hook: &Staged) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let version =
        |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": schema});
    cluster.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": CRD},
        "spec": {
            "group": "example.com", "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets", "shortNames": ["wd"]},
            "versions": [version("v1", true), version("v2", false)],
            "conversion": {"strategy": "Webhook", "webhook": {
                "conversionReviewVersions": ["v1"],
                "clientConfig": hook.configuration["webhooks"][0]["clientConfig"],
            }},
        },
    }))
}

pub fn widget(version: &str) -> Value {
    json!({
        "apiVersion": format!("example.com/{version}"), "kind": "Widget",
        "metadata": {"name": "one", "namespace": "default"},
    })
}

#[test]
fn a_conversion_webhook_is_judged_as_a_real_read_finds_it() {
    with_cluster(|cluster| {
        let hook = Hook::new("widgets").answer(convert).install_backend(cluster);
        let crd = install_crd(cluster, &hook);
        let stored =
            || cluster.api.post(&collection_path(&widget("v1")), &widget("v1")).status == 201;
        wait_until("the CRD is served", stored);
        let expect = |reads_work: bool, verdict: Verdict| {
            wait_until("reads follow", || {
                cluster.api.is_ok(&object_path(&widget("v2"))) == reads_work
            });
            for via in ["direct", "api-server"] {
                let report = cluster.check(&["--via", via]);
                verdict.expect(&report, CRD);
                assert_eq!(webhook(&report, CRD)["kind"], "conversion");
                assert_eq!(report["gate"] == "open", reads_work);
            }
        };

        expect(true, Healthy);
        hook.set_answer(|_| Reply::text(404, "conversion is switched off"));
        expect(false, Failing("path-not-found"));
        hook.set_answer(|call| Reply::review(call, json!({"uid": "other"})));
        expect(false, Failing("response-invalid"));
        hook.set_answer(convert);
        hook.replicas[0].server.set_transport(&Cert::ca("other").issue(&[&hook.host]));
        hook.replicas[0].server.disconnect();
        expect(false, Failing("cert-untrusted"));

        let serve = cluster.serve(&[]);
        assert_eq!(serve.get("/gate?resource=widgets.example.com").status, 503);
        assert!(
            serve.get("/gate?resource=wd.example.com").text().contains("No resource is named wd")
        );
        assert_eq!(serve.get("/gate?resource=gadgets.example.com").status, 200);
        assert_eq!(serve.get("/gate?resource=configmaps").status, 200);
        cluster.patch(&crd, json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}));
        serve.wait_for_gate(200);
    });
}
