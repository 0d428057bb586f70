//! The files that `scripts/release` makes. The binary under test stands in for its slow static build.

use super::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_manifests_name_the_version_of_the_crate() {
    for (path, field) in [
        ("chart/Chart.yaml", "/version"),
        ("chart/Chart.yaml", "/appVersion"),
        ("kustomization.yaml", "/images/0/newTag"),
        ("examples/sidecar/kustomization.yaml", "/images/0/newTag"),
    ] {
        let text = fs::read_to_string(format!("manifests/{path}")).unwrap();
        let yaml: Value = serde_saphyr::from_str(&text).unwrap();
        assert_eq!(yaml.pointer(field).unwrap(), VERSION, "{path}");
    }
}

#[test]
fn the_archive_the_chart_and_the_krew_manifest_fit_together() {
    if !["helm", "shasum"].into_iter().all(require) {
        return;
    }
    isolated(|| {
        let dist = scratch().join("a release");
        let release = |step: &[&str]| {
            Program::new("scripts/release", step)
                .env("DIST", &dist)
                .env("ADMITWATCH_BINARY", binary())
                .env("IMAGE", "registry.example.com:5000/admitwatch")
                .env("DOWNLOAD_URL", "https://example.com/files")
                .run()
        };
        assert!(release(&["collect"]).expect_status(2).stderr.contains("holds no archive"));
        release(&[]).expect_status(0);
        let in_dist = |script: &str| {
            Program::new("sh", &["-ec", script]).current_dir(&dist).run().expect_status(0).stdout
        };
        assert_eq!(in_dist("shasum --check SHA256SUMS").lines().count(), 3);

        let krew: Value = serde_saphyr::from_str(&in_dist("cat admitwatch.yaml")).unwrap();
        let [platform] = &krew["spec"]["platforms"].as_array().unwrap()[..] else {
            panic!("{krew}")
        };
        let [uri, sha256, bin] =
            ["uri", "sha256", "bin"].map(|key| platform[key].as_str().unwrap());
        let archive = uri.strip_prefix("https://example.com/files/").unwrap();
        assert_eq!(platform["selector"]["matchLabels"]["os"], "linux");
        assert!(in_dist("cat SHA256SUMS").contains(&format!("{sha256}  {archive}")));
        let unpacked = in_dist(&format!(
            "tar -xf {archive}; test -s LICENSE; bash -n completions/admitwatch.bash
             ln -s {bin} kubectl-admitwatch; PATH=$PWD:$PATH kubectl admitwatch --version"
        ));
        assert_eq!(unpacked, format!("admitwatch {VERSION}\n"));

        let rendered = in_dist(&format!(
            "helm template admitwatch-{VERSION}.tgz --set=prometheusRule.enabled=true,dashboard.enabled=true"
        ));
        let image = format!("registry.example.com:5000/admitwatch:{VERSION}");
        for words in [&image, "alert: AdmitwatchWebhookDown", "Admission webhooks"] {
            assert!(rendered.contains(words), "the packaged chart lacks {words}");
        }
    });
}
