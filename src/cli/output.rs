//! Standard output, which gets a command's result and nothing else.

use std::io::{self, Write};

use serde::Serialize;
use terminal_size::{Width, terminal_size_of};

use crate::output::Layout;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum OutputFormat {
    Text,
    Json,
}

impl OutputFormat {
    pub fn print(
        self,
        result: &impl Serialize,
        text: impl FnOnce(Layout) -> String,
    ) -> anyhow::Result<()> {
        Ok(print(&match self {
            Self::Text => text(layout()),
            Self::Json => serde_json::to_string_pretty(result)? + "\n",
        })?)
    }
}

/// Text is wrapped at `COLUMNS` if that is set, else at the terminal's width. In a pipe it is not.
pub fn layout() -> Layout {
    let columns = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let terminal_width =
        || terminal_size_of(io::stdout()).map(|(Width(columns), _)| columns.into());
    Layout { width: columns.or_else(terminal_width) }
}

/// Colours are left out in a pipe, and if NO_COLOR is set.
pub fn print(result: &str) -> io::Result<()> {
    match anstream::stdout().lock().write_all(result.as_bytes()) {
        // A reader such as `head` has closed the pipe. That must not change our exit status.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
