//! Finds the input files, and reads the bytes of a file or of standard input.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::error::InputError;
use crate::model::Command;

const MAX_INPUT_BYTES: u64 = 128 << 20;
const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub struct Input {
    path: PathBuf,
    /// It was not named on the command line, so it may be a YAML file that is not a manifest.
    pub found_in_folder: bool,
}

/// How many more bytes may be read. The limit is for all files together.
pub struct ByteBudget(u64);

impl Default for ByteBudget {
    fn default() -> Self {
        Self(MAX_INPUT_BYTES)
    }
}

/// The files in `paths`, in order, with each folder replaced by the YAML and JSON files in it.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<Input>, InputError> {
    let mut inputs = Vec::new();
    for path in paths {
        if path.is_dir() {
            walk(path, &mut inputs)?;
        } else if path
            .file_name()
            .is_some_and(|own| KUSTOMIZATION_FILES.iter().any(|name| own == *name))
        {
            return Err(kustomization(path.parent().unwrap_or(path)));
        } else {
            inputs.push(Input { path: path.clone(), found_in_folder: false });
        }
    }
    Ok(inputs)
}

fn kustomization(folder: &Path) -> InputError {
    // With ./ in front, an empty path means this folder, and none is taken for a flag or a URL.
    let folder =
        Path::new(".").join(folder).components().collect::<PathBuf>().display().to_string();
    InputError::Kustomization { build: Command::kubectl(&["kustomize", &folder]).into(), folder }
}

fn walk(folder: &Path, inputs: &mut Vec<Input>) -> Result<(), InputError> {
    let file = folder.display().to_string();
    if folder.join("Chart.yaml").is_file() {
        return Err(InputError::Chart(file));
    }
    if KUSTOMIZATION_FILES.iter().any(|name| folder.join(name).is_file()) {
        return Err(kustomization(folder));
    }
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|source| InputError::Unreadable { file, source })?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        // `file_type` does not follow links, so a link to a parent folder makes no loop.
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                walk(&path, inputs)?;
            }
        } else if ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        {
            inputs.push(Input { path, found_in_folder: true });
        }
    }
    Ok(())
}

impl Input {
    pub fn is_stdin(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    pub fn name(&self) -> String {
        if self.is_stdin() { "<stdin>".into() } else { self.path.display().to_string() }
    }

    pub fn bytes(&self, budget: &mut ByteBudget) -> Result<Vec<u8>, InputError> {
        let unreadable = |source| InputError::Unreadable { file: self.name(), source };
        let source: Box<dyn Read> = match self.is_stdin() {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(&self.path).map_err(unreadable)?),
        };
        let mut bytes = Vec::new();
        let read = source.take(budget.0 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        let too_large = || InputError::TooLarge { file: self.name(), mib: MAX_INPUT_BYTES >> 20 };
        budget.0 = budget.0.checked_sub(read as u64).ok_or_else(too_large)?;
        Ok(bytes)
    }
}
