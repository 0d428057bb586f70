//! `admitwatch explain`

use std::{
    io::{self, IsTerminal, Read, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, ensure};

use super::{cluster::ClusterArgs, exit_status::COULD_NOT_CHECK, output::OutputFormat};
use crate::{
    explain::{self, Cause, Explanation, Leads, PasteReader},
    gate,
    model::{Code, text},
    output,
    source::files,
    test_write::TestWriteMode,
};

const MAX_PASTE_BYTES: u64 = 16 << 20;
/// The time allowed for connecting to the cluster and reading its objects. It is short because the
/// explanation from the text alone is ready, and is not printed until the cluster check ends.
const CLUSTER_READ_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if a cause was named, 1 if nothing was recognised or admission is not what holds up KIND/NAME, 2 for bad input or if that cannot be told."
)]
pub struct Args {
    /// The error as it was printed; or KIND/NAME of an object that is stuck, such as deploy/web; or the code of a finding, such as http-error [default: standard input]
    text: Vec<String>,
    /// Read the text alone, and do not look at the cluster
    #[arg(long)]
    offline: bool,
    /// The manifests that were refused, to find the webhook whose patch is the cause; may be repeated
    #[arg(short, long = "filename", value_name = "PATH", conflicts_with = "offline")]
    files: Vec<PathBuf>,
    /// The namespace of KIND/NAME [default: the context's], or of the refused write if the error does not name it
    #[arg(short, long, value_parser = gate::parse_namespace)]
    namespace: Option<String>,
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
        text if args.text.is_empty() || text == "-" => {
            let is_taken = args.files.iter().any(|path| path == "-");
            ensure!(!is_taken, "-f - takes standard input, so give the error as an argument");
            standard_input()?
        }
        text => text,
    };
    // Text on standard input is a log, whatever it looks like.
    let object = explain::object_named(pasted.trim())
        .filter(|_| args.text.first().is_some_and(|first| first != "-"));
    let explanation = match (Code::from_name(pasted.trim()), object) {
        (Some(code), _) => Explanation::new(vec![Cause::from_code(code)]),
        (None, Some((kind, name))) => of_object((&kind, name), &args).await?,
        (None, None) => diagnose(&pasted, &args).await?,
    };
    args.output.print(&explanation, |layout| output::explanation::text(&explanation, layout))?;
    Ok(match (explanation.causes.is_empty(), explanation.could_not_tell) {
        (false, _) => ExitCode::SUCCESS,
        (true, false) => ExitCode::FAILURE,
        (true, true) => COULD_NOT_CHECK.into(),
    })
}

async fn of_object(kind_and_name: (&str, &str), args: &Args) -> anyhow::Result<Explanation> {
    ensure!(!args.offline, "KIND/NAME is read from the cluster, which --offline rules out");
    ensure!(args.files.is_empty(), "-f goes with a pasted error, and not with KIND/NAME");
    let checker = args.cluster.checker(args.test_write).await?;
    let namespace = args.namespace.as_deref().unwrap_or(checker.client.default_namespace());
    explain::of_object(&checker, kind_and_name, namespace).await
}

async fn diagnose(pasted: &str, args: &Args) -> anyhow::Result<Explanation> {
    let mut explanation = PasteReader::new()?.read(pasted);
    explanation.set_context(&args.cluster.named_context());
    let manifests = if args.files.is_empty() { Vec::new() } else { files::read_all(&args.files)? };
    let leads =
        Leads { pasted, manifests, workloads: Vec::new(), namespace: args.namespace.as_deref() };
    if !args.offline
        && explain::needs_cluster(&explanation, args.test_write)
        && let Err(error) = check_cluster(args, leads, &mut explanation).await
    {
        let reason = text::excerpt(&format!("{error:#}"), 400);
        explanation.notes.push(format!("The cluster was not checked: {reason}"));
    }
    Ok(explanation)
}

async fn check_cluster(
    args: &Args,
    leads: Leads<'_>,
    explanation: &mut Explanation,
) -> anyhow::Result<()> {
    let read = tokio::time::timeout(CLUSTER_READ_TIMEOUT, async {
        let checker = args.cluster.checker(args.test_write).await?;
        anyhow::Ok((checker.snapshot().await?, checker))
    });
    let late = || format!("it could not be read within {}", text::duration(CLUSTER_READ_TIMEOUT));
    let (snapshot, checker) = read.await.ok().with_context(late)??;
    explain::check(&checker, &snapshot, leads, Default::default(), explanation).await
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
