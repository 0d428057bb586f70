//! Reads the objects of several files, within the limits that hold for all input together.

use std::path::PathBuf;

use super::{
    error::{InputError, UnfitObject},
    input,
    manifest::{self, Manifest},
    yaml,
};
use crate::model::{Location, text};

/// Hands every object in `paths` to `each`. `-` is standard input.
pub fn read(
    paths: &[PathBuf],
    mut each: impl FnMut(Manifest) -> Result<(), UnfitObject>,
) -> Result<(), InputError> {
    let (mut budget, mut copied) = (input::ByteBudget::default(), yaml::Copied::default());
    let mut objects = 0_usize;
    for input in input::expand(paths)? {
        let (name, before) = (input.name(), objects);
        let mut counted = |manifest| {
            objects += 1;
            each(manifest)
        };
        let mut file =
            manifest::File { name: &name, lenient: input.found_in_folder, each: &mut counted };
        file.parse(&input.bytes(&mut budget)?, &mut copied).map_err(|broken| {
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
