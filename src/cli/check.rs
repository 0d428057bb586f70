//! `admitwatch check`

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, bail};
use clap::builder::NonEmptyStringValueParser;
use glob::Pattern;

use super::{
    cluster::{ClusterArgs, flag_with_value},
    contexts::SeveralContexts,
    ctrl_c,
    early_causes::EarlyCauses,
    exit_status::INTERRUPTED,
    ignore_code::IgnoreCodeArgs,
    output::ReportFormat,
};
use crate::{
    check::{CheckOutcome, CheckRequest, Selection},
    gate::{self, Filter, Strictness},
    model::{Command, Gate, RootCause, duration},
    output::{self, Detail, ci::CiReport},
    source::files,
    test_write::TestWriteMode,
};

#[derive(clap::Args)]
#[command(
    after_help = "The gate is closed while a webhook or an admission policy that fails closed is failing or degraded.\nExit status: 0 if the gate is open, 1 if it is closed, 2 if the cluster could not be checked.\nCtrl-C prints what is known so far, and the exit status is then 130."
)]
pub struct Args {
    /// Check only these webhooks, configurations, APIServices or policy bindings, or what runs in these namespaces
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Check manifests, with no cluster: a file, a folder, or - for standard input; may be repeated
    #[arg(short, long = "filename", value_name = "PATH", conflicts_with = "wait")]
    files: Vec<PathBuf>,
    /// Check only the webhooks that can match a write in this namespace. With -f: the namespace of objects that name none [default with -f: default]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Check only the webhooks that can match a write of this resource, such as pods or deployments.apps
    #[arg(long, value_parser = gate::parse_resource, conflicts_with = "files")]
    resource: Option<String>,
    #[command(flatten)]
    ignore_code: IgnoreCodeArgs,
    /// Judge as if the pods on this node were gone; may be repeated
    #[arg(long, value_name = "NODE", value_parser = NonEmptyStringValueParser::new(), conflicts_with_all = ["files", "all_contexts", "contexts"])]
    if_drained: Vec<String>,

    /// Check every context of the kubeconfig, and print a row for each
    #[arg(long, conflicts_with_all = ["files", "context", "contexts"])]
    all_contexts: bool,
    /// Like --all-contexts, for the contexts whose names match, such as 'prod-*'; may be repeated
    #[arg(long, value_name = "GLOB", conflicts_with_all = ["files", "context"])]
    contexts: Vec<Pattern>,
    /// Close the gate for fail-open webhooks, unknown statuses and warnings too
    #[arg(long)]
    strict: bool,
    /// Repeat until each NAME exists and the gate is open, for this long at most
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    wait: Option<Duration>,
    /// Have the API server call each webhook itself, by a server-side dry run that stores nothing [default: auto, or never with several contexts]
    #[arg(long, value_enum, value_name = "WHEN")]
    test_write: Option<TestWriteMode>,
    /// The output format
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: ReportFormat,
    /// Show every webhook, with its replicas and notes
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (request, detail) = (args.request()?, Detail::from_flag(args.verbose));
    if args.all_contexts || !args.contexts.is_empty() {
        let several = SeveralContexts {
            patterns: &args.contexts,
            cluster: &args.cluster,
            request: &request,
            test_write: args.test_write.unwrap_or(TestWriteMode::Never),
            output: args.output,
            detail,
            check_alone: args.as_command(),
        };
        return several.run().await;
    }
    let outcome = if args.files.is_empty() {
        args.check_cluster(&request).await?
    } else {
        let namespace = args.namespace.as_deref().unwrap_or("default");
        request.run_on_manifests(&files::snapshot(&args.files, namespace)?)?
    };
    let text = |layout| output::report::text(&outcome.report, detail, layout);
    args.output.print(&outcome, text, |outcome| CiReport::of_check(&outcome.report))?;
    if outcome.interrupted.is_some() {
        return Ok(ExitCode::from(INTERRUPTED));
    }
    if let Some(reason) = outcome.report.could_not_check {
        bail!(reason);
    }
    Ok(if outcome.report.gate == Gate::Open { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Args {
    fn request(&self) -> anyhow::Result<CheckRequest> {
        let namespace = self.namespace.as_deref().filter(|_| self.files.is_empty());
        let namespace = namespace.map(gate::parse_namespace).transpose();
        let filter = Filter {
            namespace: namespace.map_err(anyhow::Error::msg).context("--namespace")?,
            resource: self.resource.clone(),
            strictness: Strictness::from_flag(self.strict),
            ..Filter::default()
        };
        let (names, ignored) = (self.names.clone(), self.cluster.ignored().to_vec());
        Ok(CheckRequest {
            selection: Selection { names, ignored, filter },
            ignored_codes: self.ignore_code.codes(),
            wait: self.wait.unwrap_or_default(),
            drained_nodes: self.if_drained.clone(),
        })
    }

    async fn check_cluster(&self, request: &CheckRequest) -> anyhow::Result<CheckOutcome> {
        // Until the local files are read, which can be standard input, Ctrl-C just ends the process.
        let probing = self.cluster.probing()?;
        let ctrl_c = ctrl_c::listen()?;
        let client = match ctrl_c.run_until_cancelled(self.cluster.connect()).await {
            // Ctrl-C also ends a credential plugin. That is reported as an interruption, and not as the
            // plugin's error.
            Some(client) if !ctrl_c.is_cancelled() => client?,
            _ => return Ok(CheckOutcome::interrupted_before_reading(self.cluster.named_context())),
        };
        let checker = probing.checker(client, self.test_write.unwrap_or(TestWriteMode::Auto));
        let Some(early) = EarlyCauses::on_terminal() else {
            return request.run(&checker, &ctrl_c, None).await;
        };
        let show = |causes: &[RootCause]| early.show_new(causes);
        let outcome = request.run(&checker, &ctrl_c, Some(&show)).await?;
        early.finish(&outcome.report);
        Ok(outcome)
    }

    /// This check, for one context. It keeps every flag that limits what is sent or what counts.
    fn as_command(&self) -> Command {
        let codes = self.ignore_code.codes().0;
        let values = (self.namespace.iter().map(|name| format!("--namespace={name}")))
            .chain(self.resource.iter().map(|name| format!("--resource={name}")))
            .chain(codes.iter().map(|code| format!("--ignore-code={}", code.as_str())))
            .chain(flag_with_value(
                "--test-write",
                &self.test_write.unwrap_or(TestWriteMode::Never),
            ))
            .chain(self.strict.then(|| "--strict".into()));
        let words = self.names.iter().cloned().chain(values).chain(self.cluster.probe_flags());
        words.fold(Command::admitwatch(&["check"]), Command::arg)
    }
}
