//! `admitwatch check`

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::bail;
use tokio::time::Instant;

use super::{Output, cluster::ClusterArgs, print};
use crate::{
    inspect::{self, Inspector, Progress, RestartGuard},
    model::{Gate, Report, Snapshot, Webhook, duration, text},
    output::terminal,
    source::{cluster::ClusterError, files},
};

const BETWEEN_PASSES: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(
    after_help = "The gate is closed while a webhook that fails closed is failing or degraded.\nExit status: 0 if the gate is open, 1 if it is closed, 2 if nothing could be checked."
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
    /// The form of the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// Show every webhook, with its replicas and notes
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report = match args.files.is_empty() {
        true => args.until_open(&args.cluster.inspector().await?).await?,
        false => args.of_files()?,
    };
    print(&match args.output {
        Output::Text => terminal::report(&report, args.verbose),
        Output::Json => serde_json::to_string_pretty(&report)? + "\n",
    })?;
    Ok(if report.gate == Gate::Open { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Args {
    fn of_files(&self) -> anyhow::Result<Report> {
        let snapshot = files::snapshot(&self.files, &self.namespace)?;
        self.require_names(&snapshot)?;
        Ok(inspect::offline(&snapshot, |webhook| self.wants(webhook), self.strict))
    }

    async fn until_open(&self, inspector: &Inspector) -> anyhow::Result<Report> {
        let deadline = Instant::now() + self.wait.unwrap_or_default();
        let mut guard = RestartGuard::default();
        loop {
            let pass = self.pass(inspector, &mut guard).await;
            let waiting_for = match &pass {
                _ if Instant::now() >= deadline => return pass,
                Ok(report) if report.gate == Gate::Closed => report.reason.clone(),
                Err(error) if !matches!(error.downcast_ref(), Some(ClusterError::Refused(_))) => {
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
        inspector: &Inspector,
        guard: &mut RestartGuard,
    ) -> anyhow::Result<Report> {
        let snapshot = inspector.snapshot().await?;
        self.require_names(&snapshot)?;
        Ok(inspector
            .guarded_report(&snapshot, |webhook| self.wants(webhook), self.strict, guard)
            .await)
    }

    fn wants(&self, webhook: &Webhook) -> bool {
        let named =
            self.names.is_empty() || self.names.iter().any(|name| webhook.id.is_named(name));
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
