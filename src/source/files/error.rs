//! Why manifests could not be read.

use std::io;

use crate::{
    model::{Command, Location},
    source::reduce::ReduceError,
};

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("cannot read {file}")]
    Unreadable { file: String, source: io::Error },
    #[error("{file}: the input is larger than {mib} MiB")]
    TooLarge { file: String, mib: u64 },
    #[error("{0} is a Helm chart; render it first: helm template CHART | admitwatch COMMAND -f -")]
    Chart(String),
    #[error(
        "{folder} is a kustomization, whose files are not the objects that get applied; build it first: \
         {build} | admitwatch COMMAND -f -"
    )]
    Kustomization { folder: String, build: Box<Command> },
    #[error("{location}: {reason}")]
    Parse { location: Location, reason: String },
    #[error("no Kubernetes objects in {0}")]
    Empty(String),
    #[error("no Kubernetes objects on standard input; did the command before the pipe fail?")]
    EmptyPipe,
}

/// An object that is valid YAML, but has a field that is not valid for its kind.
#[derive(Debug, thiserror::Error)]
#[error("{kind} {name}: {cause}")]
pub struct InvalidObject {
    pub kind: String,
    pub name: String,
    pub cause: ReduceError,
}
