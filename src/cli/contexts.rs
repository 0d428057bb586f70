//! `admitwatch check --all-contexts` and `--contexts`

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::bail;
use glob::Pattern;

use super::{
    cluster::ClusterArgs,
    ctrl_c,
    exit_status::{self, INTERRUPTED},
    output::{ReportFormat, layout, layout_of_stderr, print, print_to_stderr},
};
use crate::{
    check::{
        CheckRequest,
        contexts::{self, ContextResult},
    },
    model::{Command, Gate, text},
    output::{
        Detail,
        ci::CiReport,
        contexts::{ContextRows, last_line},
    },
    progress,
    test_write::TestWriteMode,
};

pub struct SeveralContexts<'a> {
    /// Empty for all contexts.
    pub patterns: &'a [Pattern],
    pub cluster: &'a ClusterArgs,
    pub request: &'a CheckRequest,
    pub test_write: TestWriteMode,
    pub output: ReportFormat,
    pub detail: Detail,
    /// The same check as a command, still without a context.
    pub check_alone: Command,
}

impl SeveralContexts<'_> {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (kubeconfig, probing) = (self.cluster.contexts()?, self.cluster.probing()?);
        let names = matching(kubeconfig.names(), self.patterns)?;
        let connect = async |name: &str| {
            let client = kubeconfig.connect(self.cluster.with_context(name)).await?;
            Ok(probing.checker(client, self.test_write))
        };
        let row = |result: &ContextResult, detail, layout| {
            let mut command = self.check_alone.clone();
            let context = self.cluster.with_context(result.context());
            command.set_context(&context.with_kubeconfigs(&kubeconfig.files));
            ContextRows::new(&names, detail, layout).row(result, command)
        };

        // A pipe gets its rows at the end, in an order that does not depend on timing. Whoever
        // watches the terminal meanwhile gets them on standard error.
        let prints_at_once = self.output == ReportFormat::Text && io::stdout().is_terminal();
        let mut printed = Ok(());
        let on_result = |result: &ContextResult| {
            if prints_at_once && printed.is_ok() {
                printed = progress::make_room_for(|| print(&row(result, self.detail, layout())));
            } else if io::stderr().is_terminal() {
                print_to_stderr(&row(result, Detail::Normal, layout_of_stderr()));
            }
        };
        let ctrl_c = ctrl_c::listen()?;
        let report = contexts::check_all(&names, connect, self.request, &ctrl_c, on_result).await;
        printed?;
        let text = |layout| {
            let rows = report.clusters.iter().filter(|_| !prints_at_once);
            let rows: String = rows.map(|result| row(result, self.detail, layout)).collect();
            rows + &last_line(&report)
        };
        self.output.print(&report, text, CiReport::of_contexts)?;

        Ok(if ctrl_c.is_cancelled() && report.gate == Gate::Closed {
            ExitCode::from(INTERRUPTED)
        } else if report.count(Some(Gate::Closed)) > 0 {
            ExitCode::FAILURE
        } else if report.count(None) > 0 {
            ExitCode::from(exit_status::COULD_NOT_CHECK)
        } else {
            ExitCode::SUCCESS
        })
    }
}

/// Each pattern has to match, or a typo would leave a cluster out and the gate open.
fn matching(mut names: Vec<String>, patterns: &[Pattern]) -> anyhow::Result<Vec<String>> {
    if names.is_empty() {
        bail!("the kubeconfig has no contexts");
    }
    if let Some(idle) = patterns.iter().find(|glob| !names.iter().any(|name| glob.matches(name))) {
        bail!("no context matches {idle}; there are {}", text::list(&names, 8));
    }
    names.retain(|name| patterns.is_empty() || patterns.iter().any(|glob| glob.matches(name)));
    Ok(names)
}
