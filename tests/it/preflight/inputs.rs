//! `preflight` sends the objects that kubectl sends, and refuses the files that kubectl refuses.

use super::*;

const MAP: &[u8] = b"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";

#[test]
fn a_webhook_gets_the_same_objects_from_both() {
    with_cluster(|cluster| {
        let recorder = Hook::new("default").install(cluster);
        let objects_sent_by = |program: Program| {
            let before = recorder.real_reviews().len();
            let is_accepted = program.run().status == 0;
            let reviews = recorder.real_reviews().split_off(before);
            let mut objects: Vec<_> = reviews
                .iter()
                .map(|own| json!([own["name"], own["object"]["data"]]).to_string())
                .collect();
            objects.sort();
            is_accepted.then_some(objects)
        };
        let endings: [(&[u8], bool); 12] = [
            (b"data:\n  a: |\n    b", true),
            (b"data:\r\n  a: >+\r\n    b\r\n\r\n    c", true),
            (b"data:\n  a: !!binary aGVsbG8=\n", true),
            (b"data: {a: -, b: c:d}\n", true),
            (b"data:\n  a: \"b\"# why\n", true),
            (b"# Andr\xe9\n", true),
            (b"---# next\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n", true),
            (b"data:\n  a: 'b\n c'\n  d: \"e\nf\"\n", true),
            (b"data:\n  a: 2024-01-02\n  1.0: !!str 3\n", true),
            (b"  namespace: 2024\n", false),
            (b"---\napiVersion: v1\nkind: List\nitems:\n", false),
            (b"---\ndata: {a: b}\n", false),
        ];
        std::fs::create_dir(scratch().join("input")).unwrap();
        let folder = scratch().join("input").display().to_string();
        for (ending, is_accepted) in endings {
            file("input/a.yaml", [MAP, ending].concat());
            let by_kubectl =
                objects_sent_by(cluster.kubectl(&["create", "--dry-run=server", "-f", &folder]));
            let by_preflight = objects_sent_by(cluster.admitwatch(&[
                "preflight",
                "--via",
                "direct",
                "-f",
                &folder,
            ]));
            assert_eq!(
                (by_kubectl.is_some(), by_preflight),
                (is_accepted, by_kubectl),
                "{}",
                String::from_utf8_lossy(ending)
            );
        }

        file("input/a.yaml", MAP);
        file("input/kustomization.yaml", "namespace: default\nresources: [a.yaml]");
        let refusal =
            cluster.admitwatch(&["preflight", "-f", &folder]).run().expect_status(2).stderr;
        let build = refusal.split_once("build it first: ").unwrap().1.split(" | ").next().unwrap();
        assert_eq!(
            results(&preflight(cluster, &cluster.paste(build).expect_status(0).stdout, &[])),
            ["ok"]
        );
    });
}
