//! Why manifests could not be read.

use std::io;

use crate::{model::Location, source::reduce::ReduceError};

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("cannot read {file}")]
    Unreadable { file: String, source: io::Error },
    #[error("{file}: the input is larger than {mib} MiB")]
    TooLarge { file: String, mib: u64 },
    #[error("{0} is a Helm chart; render it first: helm template CHART | admitwatch COMMAND -f -")]
    Chart(String),
    #[error("{location}: {reason}")]
    Broken { location: Location, reason: String },
    #[error("no Kubernetes objects in {0}")]
    Empty(String),
    #[error("no Kubernetes objects on standard input; did the command before the pipe fail?")]
    EmptyPipe,
}

/// An object that is well-formed YAML, and whose fields do not fit its kind.
#[derive(Debug, thiserror::Error)]
#[error("{kind} {name}: {cause}")]
pub struct UnfitObject {
    pub kind: String,
    pub name: String,
    pub cause: ReduceError,
}
