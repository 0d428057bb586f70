//! `-o github`, `junit` and `markdown`. Text from a manifest or a webhook stays text in each.

use crate::harness::*;

const HOSTILE: &str =
    "a,b:c%0A\n::error::x\n##[error]y ```` </failure><b> & \"q\" ]]> \u{1b}[2J \u{ffff}";

/// Python's own parser reads the XML. Each test case comes back as its name, file, line and failure.
fn test_cases(xml: &str) -> Value {
    let script = "import json, sys, xml.etree.ElementTree as tree\n\
                  cases = tree.parse(sys.stdin.buffer).iter('testcase')\n\
                  print(json.dumps([[c.get('name'), c.get('file'), c.get('line'), c.findtext('failure')] for c in cases]))";
    Program::new("python3", &["-c", script]).stdin(xml).run().expect_status(0).json()
}

#[track_caller]
fn expect_reports(run: impl Fn(&str) -> String, code: &str, path: &str, line: u32) {
    let annotations = run("github");
    let (first, last) = (annotations.lines().next().unwrap(), annotations.lines().last().unwrap());
    assert!(
        first.starts_with(&format!(
            "::error file={},line={line},title={code}%3A ",
            path.replace(',', "%2C")
        )),
        "{annotations}"
    );
    assert!(first.contains("a,b:c%250A") && last.contains("::Gate closed."), "{annotations}");
    assert!(
        annotations.lines().all(|line| line.starts_with("::") && line.contains("title=")),
        "{annotations}"
    );

    let cases = test_cases(&run("junit"));
    assert_eq!((&cases[0][1], &cases[0][2]), (&json!(path), &json!(line.to_string())));
    assert!(cases[0][3].as_str().unwrap().contains("</failure><b> & \"q\""), "{cases}");
    assert_eq!(cases.as_array().unwrap().last().unwrap(), &json!(["gate", null, null, ""]));

    let markdown = run("markdown");
    let outside_blocks: String = markdown.split("\n`````").step_by(2).collect();
    assert!(
        markdown.contains("<b>") && !outside_blocks.contains("<b>") && !markdown.contains('\u{1b}'),
        "{markdown}"
    );
    assert!(outside_blocks.contains(&format!("`{code}` in `{path}:{line}`")), "{markdown}");
}

#[test]
fn check_and_preflight_name_the_file_and_the_line() {
    if !require("python3") {
        return;
    }
    with_cluster(|cluster| {
        let deny = |call: &Call| {
            Reply::review(call, json!({"allowed": false, "status": {"message": HOSTILE}}))
        };
        let _policy = Hook::new("default").answer(deny).install(cluster);
        let path = file(
            "a,b.yaml",
            "# settings\n\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n",
        );
        let preflight = |format: &str| {
            cluster
                .admitwatch(&["preflight", "-f", &path, "-o", format])
                .run()
                .expect_status(1)
                .stdout
        };
        expect_reports(preflight, "denied", &path, 3);

        let service = json!({"name": "hook", "namespace": "default"});
        let webhook = json!({"name": "a.example.com", "clientConfig": {"service": service}, "rules": rules("CREATE", "", "pods")});
        let manifests = [
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "a"}, "webhooks": [webhook]}),
            json!({"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": {"ports": [{"name": HOSTILE, "port": 80}]}}),
        ];
        let path = file("operator.json", format!("{}\n{}\n", manifests[0], manifests[1]));
        let check = |format: &str| {
            admitwatch(&["check", "-f", &path, "-o", format]).run().expect_status(1).stdout
        };
        expect_reports(check, "service-port-missing", &path, 2);

        let healthy =
            cluster.admitwatch(&["check", "--all-contexts", "-o", "junit"]).run().expect_status(0);
        assert!(
            test_cases(&healthy.stdout).as_array().unwrap().iter().all(|case| case[3].is_null())
        );
    });
}
