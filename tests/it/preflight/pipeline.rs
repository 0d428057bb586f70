//! A pipeline that asks `preflight` about a Helm command, and then runs that command.

use std::{
    fs,
    os::unix::fs::symlink,
    sync::atomic::{AtomicUsize, Ordering},
};

use super::*;

pub struct Pipeline<'a> {
    pub cluster: &'a Cluster,
    /// The path of the program.
    pub helm: String,
    pub is_helm_4: bool,
    /// `preflight` runs under this account, so that the audit log tells its requests from Helm's real ones.
    pub account: Account,
}

/// `program` is "helm" or "helm3".
pub fn with_pipeline(program: &str, test: impl FnOnce(&Pipeline)) {
    with_pipeline_of(program, Options::default(), test);
}

pub fn with_pipeline_of(program: &str, options: Options, test: impl FnOnce(&Pipeline)) {
    if !require(program) {
        return;
    }
    with_cluster_of(Options { audit_log: true, ..options }, |cluster| {
        fs::create_dir(scratch().join("bin")).unwrap();
        let helm = scratch().join("bin/helm");
        symlink(path_of(program).unwrap(), &helm).unwrap();
        let account = cluster.account("deployer", &[rights(&["*"], &["*"])]);
        test(&Pipeline {
            cluster,
            helm: helm.display().to_string(),
            is_helm_4: program == "helm",
            account,
        });
    });
}

/// A new chart with these templates. Gives its folder.
pub fn chart(templates: &[Value]) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let folder = format!("chart-{}", NEXT.fetch_add(1, Ordering::Relaxed));
    for inner in ["templates", "crds"] {
        fs::create_dir_all(scratch().join(&folder).join(inner)).unwrap();
    }
    file(&format!("{folder}/Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}");
    for (number, object) in templates.iter().enumerate() {
        file(&format!("{folder}/templates/{number}.yaml"), format!("{object:#}\n"));
    }
    scratch().join(folder).display().to_string()
}

pub fn with_file(chart: String, path: &str, content: impl AsRef<[u8]>) -> String {
    fs::write(format!("{chart}/{path}"), content).unwrap();
    chart
}

impl Pipeline<'_> {
    pub fn preflight(&self, helm_words: &[&str]) -> Program {
        let preflight = self.cluster.admitwatch(&[
            "preflight",
            "--via",
            "direct",
            "-o",
            "json",
            "--",
            &self.helm,
        ]);
        preflight.args(helm_words).env("KUBECONFIG", &self.account.kubeconfig)
    }

    pub fn really(&self, helm_words: &[&str]) -> Run {
        self.cluster.program(&self.helm, helm_words).run()
    }

    /// Asserts that the forecast has exactly these codes as errors, and that Helm then fails just if it has any.
    #[track_caller]
    pub fn agrees(&self, helm_words: &[&str], errors: &[&str]) -> Value {
        let run = self.preflight(helm_words).run();
        let real = self.really(helm_words);
        assert_eq!(
            real.status != 0,
            !errors.is_empty(),
            "the case is staged wrongly: {helm_words:?}: {real}"
        );
        let forecast = run.json();
        let holders = [&forecast].into_iter().chain(forecast["objects"].as_array().unwrap());
        let mut found: Vec<_> = holders
            .flat_map(findings)
            .filter(|own| own["severity"] == "error")
            .map(|own| &own["code"])
            .collect();
        found.dedup();
        assert_eq!(found, errors, "{helm_words:?}: {run}\nHelm: {real}");
        run.expect_status(i32::from(!errors.is_empty()));
        forecast
    }

    /// `helm upgrade --install shop CHART -n NAMESPACE FLAGS…`
    #[track_caller]
    pub fn upgrade(&self, namespace: &str, chart: &str, flags: &[&str], errors: &[&str]) -> Value {
        self.agrees(
            &[&["upgrade", "--install", "shop", chart, "-n", namespace], flags].concat(),
            errors,
        )
    }

    /// Every write that `preflight` and Helm's dry run have sent carried dryRun, and so did a DELETE's body.
    #[track_caller]
    pub fn expect_nothing_stored(&self) {
        let is_write = |event: &Value| {
            !["get", "list", "watch"].iter().any(|verb| event["verb"] == *verb)
                && event["objectRef"]["subresource"] != "proxy"
        };
        let writes: Vec<_> = audited("ResponseComplete").into_iter().filter(is_write).collect();
        assert!(!writes.is_empty());
        for write in writes {
            let uri = write["requestURI"].as_str().unwrap();
            assert!(uri.contains("?dryRun=All&") || uri.contains("?dryRun=Canary&"), "{write}");
            assert!(
                write["verb"] != "delete" || write["requestObject"]["dryRun"].is_array(),
                "{write}"
            );
        }
    }
}

/// A fail-closed webhook in namespace `name`, on whose port nothing listens.
pub fn dead<'a>(cluster: &'a Cluster, name: &str, rules: Value) -> Staged<'a> {
    Hook::new(name)
        .webhook(json!({"rules": rules}))
        .pods([Pod::default().not_listening()])
        .install(cluster)
}
