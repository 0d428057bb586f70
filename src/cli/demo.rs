//! `admitwatch demo`

use std::{process::ExitCode, time::Duration};

use super::{
    output::{layout, print},
    serve::ListenArgs,
};
use crate::{
    check, demo, monitor,
    output::{self, Detail},
    progress::Progress,
    web,
};

const INTERVAL: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(mut_arg("listen", |listen| listen.default_value("127.0.0.1:8443")))]
pub struct Args {
    /// Go on checking, and serve the page, the gate and the metrics with no authentication. One webhook breaks and recovers now and then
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
    let demo::Demo { snapshot, settings, outage } = demo::start().await?;
    drop(starting);
    let report = check::without_api_server(&snapshot, settings.clone()).await;
    let (trace, detail) =
        (demo::chain::trace(settings.clone()).await?, Detail::from_flag(args.verbose));
    print("admitwatch trace shows what each webhook does to one object:\n\n")?;
    print(&output::trace::block(&trace, detail, layout()))?;
    print("admitwatch check finds the webhooks that are broken:\n\n")?;
    print(&output::report::text(&report, detail, layout()))?;
    if let Some(listeners) = listeners {
        print(&format!(
            "The page is at http://{}/ until you press Ctrl-C.\n",
            listeners.plain.address()
        ))?;
        tokio::spawn(outage.come_and_go());
        web::serve(
            monitor::spawn_without_api_server(snapshot, settings, INTERVAL),
            listeners,
            None,
        )
        .await?;
    }
    Ok(ExitCode::SUCCESS)
}
