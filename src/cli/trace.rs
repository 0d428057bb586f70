//! `admitwatch trace`

use std::{path::PathBuf, process::ExitCode};

use super::{cluster::ClusterArgs, exit_status::COULD_NOT_CHECK, output::OutputFormat};
use crate::{
    gate,
    output::{self, Detail},
    preflight::Release,
    source::files,
    test_write::TestWriteMode,
    trace::{self, StoredWrite, TraceResult},
};

#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("input").required(true)),
    after_help = "Only dry runs are sent. A workload gives two traces: its own, and then its pod's.\nExit status: 0 if all is admitted, 1 if something is refused, 2 if it could not be traced."
)]
pub struct Args {
    /// An object in the cluster, such as deployment/web
    #[arg(value_name = "KIND/NAME", group = "input", value_parser = kind_and_name)]
    object: Option<(String, String)>,
    /// Manifests: a file, a folder, or - for standard input; may be repeated
    #[arg(short, long = "filename", value_name = "PATH", group = "input")]
    files: Vec<PathBuf>,
    /// The namespace of KIND/NAME, or of manifests that name none [default: the context's]
    #[arg(short, long, value_parser = gate::parse_namespace)]
    namespace: Option<String>,
    /// Trace KIND/NAME as if it were created anew, and not as an update that changes nothing
    #[arg(long, conflicts_with = "files")]
    create: bool,
    /// The output format
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    /// Show every value in full, and the webhooks that have no rule for the write
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let manifests = if args.files.is_empty() { Vec::new() } else { files::read_all(&args.files)? };
    let checker = args.cluster.checker(TestWriteMode::Never).await?;
    let namespace = args.namespace.unwrap_or_else(|| checker.client.default_namespace().into());
    let cluster = checker.snapshot().await?;
    let traces = match &args.object {
        None => {
            trace::of_manifests(&checker, cluster, Release::of_manifests(manifests, namespace))
                .await?
        }
        Some((kind, name)) => {
            let (resource, stored) =
                trace::read_named(&checker.client, &cluster, (kind, name), &namespace).await?;
            let write = if args.create { StoredWrite::Create } else { StoredWrite::Update };
            trace::of_stored(&checker, cluster, resource, stored, write).await?
        }
    };
    let detail = Detail::from_flag(args.verbose);
    args.output.print(&traces, |layout| output::trace::text(&traces, detail, layout))?;
    let has = |result| traces.traces.iter().any(|trace| trace.result == result);
    Ok(match (has(TraceResult::Refused), has(TraceResult::Unknown)) {
        (true, _) => ExitCode::FAILURE,
        (false, true) => COULD_NOT_CHECK.into(),
        (false, false) => ExitCode::SUCCESS,
    })
}

fn kind_and_name(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('/') {
        Some((kind, name)) if !kind.is_empty() && !name.is_empty() => {
            Ok((kind.to_ascii_lowercase(), name.into()))
        }
        _ => Err("expected KIND/NAME, such as deployment/web. For a file, use -f"),
    }
}
