//! Reads the objects of several files, within the limits that hold for all input together.

use std::path::PathBuf;

use super::{
    error::{InputError, InvalidObject},
    input,
    manifest::{self, Manifest, PackedManifest},
    yaml,
};
use crate::{
    model::{Location, text},
    progress,
};

/// Hands every object in `paths` to `each`. `-` is standard input.
pub fn read(
    paths: &[PathBuf],
    mut each: impl FnMut(Manifest) -> Result<(), InvalidObject>,
) -> Result<(), InputError> {
    let (mut budget, mut copied) = (input::ByteBudget::default(), yaml::CopiedBytes::default());
    let (mut objects, mut skipped) = (0_usize, Vec::new());
    for input in input::expand(paths)? {
        let (name, objects_before) = (input.name(), objects);
        let mut counted = |manifest| {
            objects += 1;
            each(manifest)
        };
        let mut file = manifest::File {
            name: &name,
            may_hold_no_manifests: input.found_in_folder,
            each: &mut counted,
        };
        file.parse(&input.bytes(&mut budget)?, &mut copied)
            .map_err(|error| located(&name, error))?;
        if input.is_stdin() && objects == objects_before {
            return Err(InputError::EmptyPipe);
        }
        if input.found_in_folder && objects == objects_before {
            skipped.push(name);
        }
    }
    if objects > 0 && !skipped.is_empty() {
        progress::tell(&format!(
            "These files hold no Kubernetes object, and were skipped: {}.",
            text::list(skipped, 20)
        ));
    }
    match objects {
        0 => Err(InputError::Empty(text::list(paths.iter().map(|path| path.display()), 5))),
        _ => Ok(()),
    }
}

/// Every object in `paths`, in their order.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<PackedManifest>, InputError> {
    let mut manifests = Vec::new();
    read(paths, |manifest| {
        manifests.push(manifest.pack());
        Ok(())
    })?;
    Ok(manifests)
}

/// Hands every object in text that Helm has rendered to `each`. There may be none.
pub fn read_rendered(
    name: &str,
    text: &[u8],
    mut each: impl FnMut(Manifest),
) -> Result<(), InputError> {
    let each = &mut |manifest| {
        each(manifest);
        Ok(())
    };
    let mut file = manifest::File { name, may_hold_no_manifests: false, each };
    file.parse(text, &mut yaml::CopiedBytes::default()).map_err(|error| located(name, error))
}

fn located(file: &str, error: yaml::ParseError) -> InputError {
    InputError::Parse {
        location: Location { file: file.into(), line: error.line },
        reason: error.reason,
    }
}
