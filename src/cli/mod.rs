//! The command line: flags come in, and a result on standard output and an exit status go out.
//!
//! Each command has a file with its flags. These files only connect the other modules, so that all
//! decisions can be tested without starting a process.

mod check;
mod cluster;
mod contexts;
mod ctrl_c;
mod demo;
mod early_causes;
mod exit_status;
mod explain;
mod ignore_code;
mod logging;
mod missed;
mod output;
mod preflight;
mod proxy;
mod serve;
mod trace;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

use self::logging::LogLevel;
use crate::model::text;

/// Finds the broken link behind a failing Kubernetes admission webhook, and names its fix
#[derive(Parser)]
// A repeated flag overrides the earlier one, so that a chart's extraArgs can change the chart's own.
#[command(version, max_term_width = 100, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: logging::LogArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Check every webhook of a cluster once, the way the API server calls it
    Check(Box<check::Args>),
    /// Check continuously, and serve metrics, a gate for pipelines, the report and a page
    Serve(Box<serve::Args>),
    /// Predict whether a Helm command or applying manifests would succeed now, without changing anything
    Preflight(Box<preflight::Args>),
    /// Show what each webhook does to one object, and whose patch gets it refused
    Trace(Box<trace::Args>),
    /// List the stored objects that a webhook would change or deny, as after it failed open
    Missed(Box<missed::Args>),
    /// Name the cause of a pasted error or of a stuck object (KIND/NAME), or describe a code
    Explain(Box<explain::Args>),
    /// Run beside one webhook server, and turn its hangs into quick, named failures
    Proxy(Box<proxy::ProxyArgs>),
    /// Diagnose healthy and broken webhooks on loopback; needs no cluster
    Demo(Box<demo::Args>),
    /// Print a shell's completion script
    Completions {
        /// The shell that is to read the script
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let Cli { command, log } = Cli::parse();
    let keeps_running = matches!(command, Command::Serve(_) | Command::Proxy(_));
    log.start(if keeps_running { LogLevel::Info } else { LogLevel::Off });
    let result = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(anyhow::Error::from)
        .and_then(|runtime| {
            let result = runtime.block_on(dispatch(command));
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_background();
            result
        });
    result.unwrap_or_else(|error| {
        let line = text::excerpt(&format!("{error:#}"), 2000);
        let _ = writeln!(std::io::stderr(), "admitwatch: {line}");
        ExitCode::from(exit_status::COULD_NOT_CHECK)
    })
}

async fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Check(args) => check::run(*args).await,
        Command::Serve(args) => serve::run(*args).await,
        Command::Preflight(args) => preflight::run(*args).await,
        Command::Trace(args) => trace::run(*args).await,
        Command::Missed(args) => missed::run(*args).await,
        Command::Explain(args) => explain::run(*args).await,
        Command::Proxy(args) => proxy::run(*args).await,
        Command::Demo(args) => demo::run(*args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "admitwatch", &mut script);
            output::print(&String::from_utf8_lossy(&script))?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
