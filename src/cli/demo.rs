//! `admitwatch demo`

use std::{process::ExitCode, time::Duration};

use super::{print, serve::ListenArgs};
use crate::{
    demo,
    inspect::{self, Progress},
    monitor,
    output::terminal,
    web,
};

const INTERVAL: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(mut_arg("listen", |listen| listen.default_value("127.0.0.1:8443")))]
pub struct Args {
    /// Go on checking, and serve the page, the gate and the metrics with no authentication
    #[arg(long)]
    serve: bool,
    /// Show every webhook, with its replicas and notes
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten, next_help_heading = "With --serve")]
    listen: ListenArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let listeners = args.serve.then(|| args.listen.bind()).transpose()?;
    let starting = Progress::with_message("Starting webhooks on loopback…".into());
    let demo::Demo { snapshot, settings } = demo::start().await?;
    drop(starting);
    print(&terminal::report(
        &inspect::standalone(&snapshot, settings.clone()).await,
        args.verbose,
    ))?;
    if let Some(listeners) = listeners {
        print(&format!(
            "The page is at http://{}/ until you press Ctrl-C.\n",
            listeners.plain.address()
        ))?;
        web::serve(monitor::spawn_standalone(snapshot, settings, INTERVAL), listeners, None)
            .await?;
    }
    Ok(ExitCode::SUCCESS)
}
