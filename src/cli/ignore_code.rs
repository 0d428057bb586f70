//! The flag `--ignore-code`, which `check`, `serve` and `preflight` share.

use crate::{
    check::IgnoredCodes,
    model::{Code, Severity, text},
};

#[derive(clap::Args)]
pub struct IgnoreCodeArgs {
    /// Drop the warnings and notes that have this code. A strict gate no longer closes for them. Errors and statuses stay; may be repeated
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = code)]
    ignore_code: Vec<Code>,
}

impl IgnoreCodeArgs {
    pub fn codes(&self) -> IgnoredCodes {
        IgnoredCodes(self.ignore_code.clone())
    }
}

fn code(name: &str) -> Result<Code, String> {
    Code::from_name(name).ok_or_else(|| {
        let harmless = Code::ALL.iter().filter(|code| code.severity() != Severity::Error);
        let names = text::list(harmless.map(|code| code.as_str()), usize::MAX);
        format!("no finding has this code. The usual warnings and notes are {names}")
    })
}
