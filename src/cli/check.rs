//! `admitwatch check`

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::bail;
use tokio::time::Instant;

use super::{cluster::ClusterArgs, output::OutputFormat};
use crate::{
    check::{self, Checker, RestartGuard},
    client::ClientError,
    gate::{Filter, Strictness},
    model::{Gate, Report, Snapshot, Webhook, duration, text},
    output::{self, report::Detail},
    progress::Progress,
    source::files,
    test_write::TestWriteMode,
};

const BETWEEN_PASSES: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(
    after_help = "The gate is closed while a webhook that fails closed is failing or degraded.\nExit status: 0 if the gate is open, 1 if it is closed, 2 if the cluster could not be checked."
)]
pub struct Args {
    /// Check only these webhooks or configurations
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Check manifests, with no cluster: a file, a folder, or - for standard input; may be repeated
    #[arg(short, long = "filename", value_name = "PATH", conflicts_with = "wait")]
    files: Vec<PathBuf>,
    /// With -f: the namespace of objects that name none
    #[arg(short, long, default_value = "default", requires = "files")]
    namespace: String,
    /// Close the gate for fail-open webhooks, unknown statuses and warnings too
    #[arg(long)]
    strict: bool,
    /// Repeat until each NAME exists and the gate is open, for this long at most
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    wait: Option<Duration>,
    /// Have the API server call each webhook itself, by a server-side dry run that stores nothing
    #[arg(long, value_enum, value_name = "WHEN", default_value = "auto")]
    test_write: TestWriteMode,
    /// The output format
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    /// Show every webhook, with its replicas and notes
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report = match args.files.is_empty() {
        true => args.check_until_gate_opens(&args.cluster.checker(args.test_write).await?).await?,
        false => args.check_manifests()?,
    };
    args.output.print(&report, |layout| {
        output::report::text(&report, Detail::from_flag(args.verbose), layout)
    })?;
    if let Some(reason) = report.could_not_check {
        bail!(reason);
    }
    Ok(if report.gate == Gate::Open { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Args {
    fn check_manifests(&self) -> anyhow::Result<Report> {
        let snapshot = files::snapshot(&self.files, &self.namespace)?;
        self.require_names(&snapshot)?;
        Ok(check::check_manifests(&snapshot, |webhook| self.wants(webhook), &self.filter()))
    }

    async fn check_until_gate_opens(&self, checker: &Checker) -> anyhow::Result<Report> {
        let deadline = Instant::now() + self.wait.unwrap_or_default();
        let mut restart_guard = RestartGuard::default();
        loop {
            let pass = self.pass(checker, &mut restart_guard).await;
            let waiting_for = match &pass {
                _ if Instant::now() >= deadline => return pass,
                Ok(report) if report.gate == Gate::Closed => report.reason.clone(),
                Err(error) if !error.downcast_ref().is_some_and(ClientError::is_access_denied) => {
                    error.to_string()
                }
                _ => return pass,
            };
            let _progress =
                Progress::with_message(format!("Waiting: {}", text::excerpt(&waiting_for, 150)));
            tokio::time::sleep_until(deadline.min(Instant::now() + BETWEEN_PASSES)).await;
        }
    }

    async fn pass(
        &self,
        checker: &Checker,
        restart_guard: &mut RestartGuard,
    ) -> anyhow::Result<Report> {
        let snapshot = checker.snapshot().await?;
        self.require_names(&snapshot)?;
        Ok(checker
            .check_again(&snapshot, |webhook| self.wants(webhook), &self.filter(), restart_guard)
            .await)
    }

    fn filter(&self) -> Filter {
        Filter { strictness: Strictness::from_flag(self.strict), ..Filter::default() }
    }

    fn wants(&self, webhook: &Webhook) -> bool {
        let named = self.names.is_empty() || webhook.id.is_among(&self.names);
        named && !self.cluster.ignores(webhook)
    }

    fn require_names(&self, snapshot: &Snapshot) -> anyhow::Result<()> {
        let exists =
            |name: &&String| snapshot.webhooks.iter().any(|webhook| webhook.id.is_named(name));
        let Some(unknown) = self.names.iter().find(|name| !exists(name)) else { return Ok(()) };
        let mut known: Vec<_> =
            snapshot.webhooks.iter().map(|webhook| &webhook.id.configuration).collect();
        known.sort_by_key(|name| (!name.contains(unknown), *name));
        known.dedup();
        match known.as_slice() {
            [] => bail!("no webhook or configuration is named {unknown}; there are none"),
            _ => bail!(
                "no webhook or configuration is named {unknown}; there are {}",
                text::list(known, 8)
            ),
        }
    }
}
