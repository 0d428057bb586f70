//! `admitwatch preflight`

use std::{path::PathBuf, process::ExitCode};

use super::{cluster::ClusterArgs, ignore_code::IgnoreCodeArgs, output::OutputFormat};
use crate::{
    check::IgnoredCodes,
    gate::Strictness,
    model::Gate,
    output,
    preflight::{self, Forecast, Release},
    source::files,
    test_write::TestWriteMode,
};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if nothing is blocked, 1 if something is, 2 if nothing could be checked."
)]
pub struct Args {
    /// Manifests: a file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
    /// The namespace of objects that name none [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The Helm release's name, to check the write of its release Secret too
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// The namespace may be missing, since Helm will be told to create it
    #[arg(long)]
    create_namespace: bool,
    /// Close the gate for warnings too, and for whatever could not be tried
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    ignore_code: IgnoreCodeArgs,
    /// The output format
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let manifests = files::read_all(&args.files)?;
    // The dry runs of the release's own objects take the place of test writes.
    let checker = args.cluster.checker(TestWriteMode::Never).await?;
    let release = Release {
        manifests,
        namespace: args.namespace.unwrap_or_else(|| checker.client.default_namespace().into()),
        name: args.release,
        creates_namespace: args.create_namespace,
    };

    let cluster = checker.snapshot().await?;
    let strictness = Strictness::from_flag(args.strict);
    let forecast = preflight::predict(&checker, cluster, release, strictness).await?;
    let forecast = without_ignored(forecast, &args.ignore_code.codes(), strictness);

    args.output.print(&forecast, |layout| output::forecast::text(&forecast, layout))?;
    Ok(if forecast.gate == Gate::Open { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Each object keeps its result, so one that could not be tried still closes a strict gate.
fn without_ignored(forecast: Forecast, ignored: &IgnoredCodes, strictness: Strictness) -> Forecast {
    let Forecast { mut objects, mut notes, .. } = forecast;
    objects.iter_mut().for_each(|object| object.findings.retain(|finding| !ignored.drops(finding)));
    notes.extend(ignored.note_on_errors(objects.iter().flat_map(|object| &object.findings)));
    Forecast::new(objects, notes, strictness)
}
