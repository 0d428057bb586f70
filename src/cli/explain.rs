//! `admitwatch explain`

use std::{
    io::{self, IsTerminal, Read, Write},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, ensure};

use super::{cluster::ClusterArgs, output::OutputFormat};
use crate::{
    explain::{self, Cause, Explanation, PasteReader},
    model::{Code, text},
    output,
    test_write::TestWriteMode,
};

const MAX_PASTE_BYTES: u64 = 16 << 20;
/// The time allowed for connecting to the cluster and reading its objects. It is short because the
/// explanation from the text alone is ready, and is not printed until the cluster check ends.
const CLUSTER_READ_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if a cause was named, 1 if nothing was recognised, 2 for bad input."
)]
pub struct Args {
    /// The error as it was printed, or the code of a finding, such as http-error [default: standard input]
    text: Vec<String>,
    /// Read the text alone, and do not look at the cluster
    #[arg(long)]
    offline: bool,
    /// Have the API server call each webhook itself, by a server-side dry run that stores nothing
    #[arg(long, value_enum, value_name = "WHEN", default_value = "auto")]
    test_write: TestWriteMode,
    /// The output format
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let pasted = match args.text.join(" ") {
        text if args.text.is_empty() || text == "-" => standard_input()?,
        text => text,
    };
    let explanation = match Code::from_name(pasted.trim()) {
        Some(code) => Explanation::new(vec![Cause::from_code(code)]),
        None => diagnose(&pasted, &args).await?,
    };
    args.output.print(&explanation, |layout| output::explanation::text(&explanation, layout))?;
    Ok(if explanation.causes.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn diagnose(pasted: &str, args: &Args) -> anyhow::Result<Explanation> {
    let mut explanation = PasteReader::new()?.read(pasted);
    explanation.set_context(&args.cluster.named_context());
    if !args.offline
        && explain::concerns_webhooks(&explanation)
        && let Err(error) = check_cluster(args, &mut explanation).await
    {
        let reason = text::excerpt(&format!("{error:#}"), 400);
        explanation.notes.push(format!("The cluster was not checked: {reason}"));
    }
    Ok(explanation)
}

async fn check_cluster(args: &Args, explanation: &mut Explanation) -> anyhow::Result<()> {
    let read = tokio::time::timeout(CLUSTER_READ_TIMEOUT, async {
        let checker = args.cluster.checker(args.test_write).await?;
        anyhow::Ok((checker.snapshot().await?, checker))
    });
    let late = || format!("it could not be read within {}", text::duration(CLUSTER_READ_TIMEOUT));
    let (snapshot, checker) = read.await.ok().with_context(late)??;
    explain::check_cluster(&checker, &snapshot, explanation).await;
    explanation.set_context(&snapshot.context);
    Ok(())
}

fn standard_input() -> anyhow::Result<String> {
    if io::stdin().is_terminal() {
        writeln!(io::stderr(), "Paste the error, then press Ctrl-D on a line of its own.")?;
    }
    let mut bytes = Vec::new();
    let read = io::stdin().take(MAX_PASTE_BYTES + 1).read_to_end(&mut bytes);
    let read = read.context("cannot read standard input")?;
    ensure!(
        read as u64 <= MAX_PASTE_BYTES,
        "the text is larger than {} MiB",
        MAX_PASTE_BYTES >> 20
    );
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
