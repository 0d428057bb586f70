//! Results in the forms that CI systems show: annotations for GitHub Actions, JUnit XML and Markdown.
//!
//! `check` and `preflight` each become a `CiReport`, so that every format has one writer.

pub mod github;
pub mod junit;
pub mod markdown;
mod report;

pub use report::CiReport;
