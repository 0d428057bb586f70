//! Standard output gets a command's result and nothing else. Progress and preliminary results go to standard
//! error.

use std::{
    io::{self, Write},
    os::fd::AsFd,
};

use serde::Serialize;
use terminal_size::{Width, terminal_size_of};

use crate::{
    output::{
        Layout,
        ci::{self, CiReport},
    },
    progress,
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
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

/// The formats of a command that has a gate.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
    /// JUnit XML
    Junit,
    Markdown,
}

impl ReportFormat {
    pub fn print<'a, T: Serialize>(
        self,
        result: &'a T,
        text: impl FnOnce(Layout) -> String,
        for_ci: impl FnOnce(&'a T) -> CiReport<'a>,
    ) -> anyhow::Result<()> {
        let render = match self {
            Self::Text => return OutputFormat::Text.print(result, text),
            Self::Json => return OutputFormat::Json.print(result, text),
            Self::Github => ci::github::render,
            Self::Junit => ci::junit::render,
            Self::Markdown => ci::markdown::render,
        };
        Ok(print(&render(&for_ci(result)))?)
    }
}

/// Text is wrapped at `COLUMNS` if that is set, else at the terminal's width. With neither, it is not
/// wrapped.
pub fn layout() -> Layout {
    layout_of(io::stdout())
}

pub fn layout_of_stderr() -> Layout {
    layout_of(io::stderr())
}

fn layout_of(stream: impl AsFd) -> Layout {
    let columns = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let terminal_width = || terminal_size_of(stream).map(|(Width(columns), _)| columns.into());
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

/// Prints above the progress line, so that the lines are not erased with it. An error is ignored, because the
/// result can still go to standard output.
pub fn print_to_stderr(lines: &str) {
    let _ = progress::make_room_for(|| anstream::stderr().lock().write_all(lines.as_bytes()));
}
