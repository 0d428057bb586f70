//! Manifests, read as kubectl reads them.

mod input;
mod manifest;
mod scalar;
mod snapshot;
mod yaml;

use std::{io, path::PathBuf};

pub use manifest::Manifest;
pub use snapshot::{Collector, snapshot};

use crate::model::{Location, text};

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

/// Hands every object in `paths` to `each`, which may refuse it with a reason. `-` is standard input.
pub fn read(
    paths: &[PathBuf],
    mut each: impl FnMut(Manifest) -> Result<(), String>,
) -> Result<(), InputError> {
    let (mut allowance, mut copied) = (input::Allowance::default(), yaml::Copied::default());
    let mut objects = 0_usize;
    for input in input::expand(paths)? {
        let (name, before) = (input.name(), objects);
        let mut counted = |manifest| {
            objects += 1;
            each(manifest)
        };
        let mut file = manifest::File { name: &name, lenient: input.found, each: &mut counted };
        file.parse(&input.bytes(&mut allowance)?, &mut copied).map_err(|broken| {
            let location = Location { file: name.clone(), line: broken.line };
            InputError::Broken { location, reason: broken.reason }
        })?;
        if input.is_stdin() && objects == before {
            return Err(InputError::EmptyPipe);
        }
    }
    match objects {
        0 => Err(InputError::Empty(text::list(paths.iter().map(|path| path.display()), 5))),
        _ => Ok(()),
    }
}
