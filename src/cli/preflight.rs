//! `admitwatch preflight`

use std::{path::PathBuf, process::ExitCode};

use anyhow::ensure;

use super::{cluster::ClusterArgs, ignore_code::IgnoreCodeArgs, output::ReportFormat};
use crate::{
    check::IgnoredCodes,
    gate::Strictness,
    model::Gate,
    output::{self, ci::CiReport},
    preflight::{self, Forecast, HelmCommand, Release},
    source::files,
    test_write::TestWriteMode,
};

#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("input").required(true)),
    override_usage = "admitwatch preflight [OPTIONS] -- helm upgrade|install …\n       admitwatch preflight [OPTIONS] -f <PATH>",
    after_help = "Nothing is applied. With a Helm command, Helm's own flags choose the cluster, the account and the namespace.\nExit status: 0 if nothing is blocked, 1 if something is, 2 if nothing could be checked."
)]
pub struct Args {
    /// The Helm command that is about to run. It is only dry-run
    #[arg(last = true, value_name = "HELM COMMAND", group = "input")]
    helm: Vec<String>,
    /// Manifests: a file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", group = "input")]
    files: Vec<PathBuf>,
    /// With -f: the namespace of objects that name none [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// With -f: the Helm release's name, to check its history and the write of its release Secret too
    #[arg(long, value_name = "NAME", conflicts_with = "helm")]
    release: Option<String>,
    /// With -f: the namespace may be missing, since Helm will be told to create it
    #[arg(long, conflicts_with = "helm")]
    create_namespace: bool,
    /// Close the gate for warnings too, and for whatever could not be tried
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    ignore_code: IgnoreCodeArgs,
    /// The output format
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: ReportFormat,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let strictness = Strictness::from_flag(args.strict);
    let forecast = match args.helm.is_empty() {
        true => args.predict_manifests(strictness).await?,
        false => args.predict_command(strictness).await?,
    };
    let forecast = without_ignored(forecast, &args.ignore_code.codes(), strictness);
    args.output.print(
        &forecast,
        |layout| output::forecast::text(&forecast, layout),
        CiReport::of_forecast,
    )?;
    Ok(if forecast.gate == Gate::Open { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The dry runs of the release's own objects take the place of test writes.
const TEST_WRITES: TestWriteMode = TestWriteMode::Never;

impl Args {
    async fn predict_manifests(&self, strictness: Strictness) -> anyhow::Result<Forecast> {
        let manifests = files::read_all(&self.files)?;
        let checker = self.cluster.checker(TEST_WRITES).await?;
        let namespace =
            self.namespace.clone().unwrap_or_else(|| checker.client.default_namespace().into());
        let mut release = Release::of_manifests(manifests, namespace);
        (release.name, release.creates_namespace) = (self.release.clone(), self.create_namespace);
        Ok(preflight::predict(&checker, checker.snapshot().await?, release, strictness).await?)
    }

    async fn predict_command(&self, strictness: Strictness) -> anyhow::Result<Forecast> {
        let command = HelmCommand::parse(&self.helm, |name| std::env::var(name).ok())?;
        let (probing, client) = (self.cluster.probing()?, command.connect().await?);
        // A forecast for another cluster or account than Helm's would be worthless.
        let (ours, helms) = (self.cluster.named_context(), &client.context);
        let groups = |groups: &[String]| (!groups.is_empty()).then(|| groups.join("\n"));
        for (flag, helms_flag, ours, helms) in [
            ("--kubeconfig", "--kubeconfig", ours.kubeconfig, helms.kubeconfig.clone()),
            ("--context", "--kube-context", ours.name, helms.name.clone()),
            ("--as", "--kube-as-user", ours.as_user, helms.as_user.clone()),
            ("--as-group", "--kube-as-group", groups(&ours.as_groups), groups(&helms.as_groups)),
            (
                "--namespace",
                "--namespace",
                self.namespace.clone(),
                Some(command.namespace(&client)),
            ),
        ] {
            ensure!(
                ours.is_none() || ours == helms,
                "{flag} differs from what the Helm command uses. Give it to Helm instead, as {helms_flag}"
            );
        }
        preflight::predict_command(&probing.checker(client, TEST_WRITES), &command, strictness)
            .await
    }
}

/// Each object keeps its result, so one that could not be tried still closes a strict gate.
fn without_ignored(forecast: Forecast, ignored: &IgnoredCodes, strictness: Strictness) -> Forecast {
    let Forecast { mut objects, mut findings, mut notes, .. } = forecast;
    for own in objects.iter_mut().map(|object| &mut object.findings).chain([&mut findings]) {
        own.retain(|finding| !ignored.drops(finding));
    }
    notes.extend(
        ignored.note_on_errors(objects.iter().flat_map(|object| &object.findings).chain(&findings)),
    );
    Forecast::new(objects, findings, notes, strictness)
}
