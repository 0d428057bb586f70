//! Examples of every code, as text and as JSON, pinned by the files in `snapshots/`.
//!
//! What admitwatch prints is its product, so a change to it has to show in a review. Each example
//! goes through the same code as a real run. After a change that was meant, accept the new output
//! with `INSTA_UPDATE=always cargo test --lib examples`.

mod example;
mod of_blockers;
mod of_check;
mod of_explain;
mod of_preflight;
mod of_probes;
mod of_replays;

use std::sync::Arc;

use self::example::Example;
use crate::{
    model::{Code, Report},
    output,
};

#[tokio::test]
async fn every_code_has_examples_and_they_are_unchanged() {
    let mut examples = of_check::examples();
    examples.extend(of_blockers::examples());
    examples.extend(of_probes::examples().await);
    examples.extend(of_preflight::examples());
    examples.extend(of_replays::examples().await);
    examples.extend(of_explain::examples());

    for &code in Code::ALL {
        let of_code: Vec<&Example> = examples.iter().filter(|e| e.code == code).collect();
        assert!(!of_code.is_empty(), "src/examples has no example of {}", code.as_str());
        let shown: String = of_code.iter().map(|example| example.to_string()).collect();
        let page = of_explain::documentation(code).to_string() + &shown;
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(code.as_str(), page);
        });
    }
}

#[test]
fn the_metrics_of_serve_are_unchanged() {
    let Report { api_services, policies, blocked, .. } = of_blockers::with_every_blocker().report();
    let report = Report { api_services, policies, blocked, ..of_check::monitored_report() };
    let page = output::metrics::render(Some(Arc::new(report))).unwrap();
    insta::with_settings!({
        prepend_module_to_snapshot => false,
        omit_expression => true,
        filters => vec![(env!("CARGO_PKG_VERSION"), "VERSION")],
    }, {
        insta::assert_snapshot!("metrics-of-serve", page);
    });
}
