//! The memory of `preflight`, on manifests whose many small maps take the most when they are parsed.

use crate::{
    fleet::Fleet,
    harness::*,
    percent::Percent,
    scorecard::{Scorecard, run_for_peak_mib},
};

const SETTINGS_PER_DEPLOYMENT: usize = 400;

pub fn run(fleet: &Fleet, percent: Percent, card: &mut Scorecard) {
    for count in [200, 2000].map(|count| percent.of(count)) {
        let namespace = format!("release-{count}");
        fleet.cluster.create_namespace(&namespace);
        let yaml: String = (0..count).map(|number| as_yaml(number, "web:2")).collect();
        let (path, mib) = (file("release.yaml", &yaml), yaml.len() as f64 / f64::from(1 << 20));
        for action in ["install", "upgrade"] {
            if action == "upgrade" {
                fleet.create_all(
                    &(0..count).map(|number| stored(number, &namespace)).collect::<Vec<_>>(),
                );
            }
            let (run, peak) = run_for_peak_mib(fleet.cluster.admitwatch(&[
                "preflight",
                "-f",
                &path,
                "-n",
                &namespace,
            ]));
            let run = run.expect_status(0);
            assert!(run.stdout.contains(&format!("{count} ok")), "{run}");
            card.note(&format!("{action} of {mib:.1} MiB"), run.elapsed.as_secs_f64(), "s");
            card.note("its peak memory", peak, "MiB");
            card.at_most("that over the size of the input", peak / mib, 10.0, "");
        }
    }
}

fn as_yaml(number: usize, image: &str) -> String {
    let settings = (0..SETTINGS_PER_DEPLOYMENT)
        .map(|own| format!("        - name: SETTING_{own}\n          value: value-{own}\n"));
    format!(
        "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web-{number}}}\nspec:\n  selector: {{matchLabels: {{app: web}}}}\n  \
         template:\n    metadata: {{labels: {{app: web}}}}\n    spec:\n      containers:\n      - name: web\n        image: {image}\n        env:\n{}",
        settings.collect::<String>()
    )
}

fn stored(number: usize, namespace: &str) -> Value {
    let mut deployment: Value = serde_saphyr::from_str(&as_yaml(number, "web:1")).unwrap();
    deployment["metadata"]["namespace"] = namespace.into();
    deployment
}
