//! Log lines of the commands that keep running.

use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct LogArgs {
    /// How log lines are written to standard error
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

impl LogArgs {
    pub fn start(&self) {
        let lines =
            tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
        let lines = match self.log_format {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        // Libraries stay silent: they log bodies that they cannot parse.
        let ours = Targets::new().with_target("admitwatch", Level::INFO);
        tracing_subscriber::registry().with(lines.with_filter(ours)).init();
    }
}
