//! A value read from PEM files, and read again when they change.
//!
//! We poll the contents, because the kubelet updates a mounted Secret by swapping a symlink, and a
//! watch on the file would miss that.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use arc_swap::ArcSwap;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The most that a Secret can hold.
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}: {reason}", path.display())]
pub struct FileError {
    path: PathBuf,
    pub reason: String,
}

impl FileError {
    pub fn new(path: &Path, reason: impl ToString) -> Self {
        Self { path: path.to_owned(), reason: reason.to_string() }
    }
}

/// The text of a PEM file, without the byte order mark that some editors add.
pub fn read_pem(path: &Path) -> Result<String, FileError> {
    let mut bytes = Vec::new();
    let size = File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| FileError::new(path, error))?;
    if size as u64 > MAX_FILE_BYTES {
        return Err(FileError::new(path, "larger than 1 MiB, so not a certificate or key"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The latest valid value. If the files cannot be read or parsed, the previous value stays in use.
pub struct Reloading<T>(Arc<ArcSwap<T>>);

impl<T: Send + Sync + 'static> Reloading<T> {
    pub fn fixed(value: Arc<T>) -> Self {
        Self(Arc::new(ArcSwap::new(value)))
    }

    /// Parses the files now, and after every change for as long as a clone of the result lives.
    pub fn watch<const N: usize>(
        paths: [&Path; N],
        parse: impl Fn(&[String; N]) -> Result<T, FileError> + Send + 'static,
    ) -> Result<Self, FileError> {
        let paths = paths.map(Path::to_owned);
        let texts = read_all(&paths)?;
        let value = Self::fixed(Arc::new(parse(&texts)?));
        let first = paths.first().cloned().unwrap_or_default();
        let mut poller = Poller { paths, parse, seen: Ok(texts), settled: true };
        let shared = Arc::downgrade(&value.0);
        // Polling has its own thread, so that a volume that hangs cannot block any call.
        std::thread::Builder::new()
            .name("reload".into())
            .spawn(move || poller.run(&shared))
            .map_err(|error| FileError::new(&first, format!("cannot watch it: {error}")))?;
        Ok(value)
    }

    pub fn current(&self) -> Arc<T> {
        self.0.load_full()
    }
}

impl<T> Clone for Reloading<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> std::fmt::Debug for Reloading<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Reloading")
    }
}

fn read_all<const N: usize>(paths: &[PathBuf; N]) -> Result<[String; N], FileError> {
    let mut texts = [const { String::new() }; N];
    for (text, path) in texts.iter_mut().zip(paths) {
        *text = read_pem(path)?;
    }
    Ok(texts)
}

struct Poller<P, const N: usize> {
    paths: [PathBuf; N],
    parse: P,
    seen: Result<[String; N], FileError>,
    /// Whether `seen` has been acted on.
    settled: bool,
}

impl<T, P: Fn(&[String; N]) -> Result<T, FileError>, const N: usize> Poller<P, N> {
    fn run(&mut self, shared: &Weak<ArcSwap<T>>) {
        loop {
            std::thread::sleep(POLL_INTERVAL);
            let Some(shared) = shared.upgrade() else { return };
            match self.poll() {
                None => {}
                Some(Ok(value)) => {
                    shared.store(Arc::new(value));
                    tracing::info!(files = ?self.paths, "reloaded");
                }
                Some(Err(error)) => tracing::warn!("keeping what was loaded before: {error}"),
            }
        }
    }

    /// A change is applied only when two polls read the same contents, because a half-written chain
    /// or bundle can still parse.
    fn poll(&mut self) -> Option<Result<T, FileError>> {
        let texts = read_all(&self.paths);
        if texts != self.seen {
            (self.seen, self.settled) = (texts, false);
            return None;
        }
        if std::mem::replace(&mut self.settled, true) {
            return None;
        }
        Some(texts.and_then(|texts| (self.parse)(&texts)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_taken_once_and_only_after_it_has_settled() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let parse = |texts: &[String; 1]| Ok(texts.concat());
        let paths = [file.path().to_owned()];
        let mut poller = Poller { seen: read_all(&paths), paths, parse, settled: true };
        assert_eq!(poller.poll(), None);
        for text in ["ha", "half and half"] {
            std::fs::write(&file, text).unwrap();
            assert_eq!(poller.poll(), None);
        }
        assert_eq!(poller.poll(), Some(Ok("half and half".into())));
        assert_eq!(poller.poll(), None);
    }

    #[test]
    fn an_endless_file_is_refused() {
        assert!(read_pem(Path::new("/dev/zero")).unwrap_err().to_string().contains("1 MiB"));
    }
}
