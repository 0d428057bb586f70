//! All the contexts of a kubeconfig, for a command that reads several clusters at once.

use std::path::{Path, PathBuf};

use kube::config::{ExecInteractiveMode, Kubeconfig};

use super::{
    connect::connect_to,
    error::ClientError::{self, Unconfigured},
    kubeconfig::{self, ContextEntries},
    requests::Client,
};
use crate::model::{KubeContext, without_repeats};

pub struct Contexts {
    config: Kubeconfig,
    pub files: Vec<PathBuf>,
}

impl Contexts {
    /// `file` is the value of `--kubeconfig`.
    pub fn read(file: Option<&Path>) -> Result<Self, ClientError> {
        let files = kubeconfig::files_to_read(file);
        let mut config = kubeconfig::read_all(&files).map_err(Unconfigured)?;
        // Several plugins cannot share a terminal, and one that waits there has no deadline.
        let users = config.auth_infos.iter_mut().filter_map(|entry| entry.auth_info.as_mut());
        for plugin in users.filter_map(|user| user.exec.as_mut()) {
            plugin.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        Ok(Self { config, files })
    }

    /// An empty name is left out, because it would stand for the current context.
    pub fn names(&self) -> Vec<String> {
        let names = self.config.contexts.iter().map(|entry| entry.name.clone());
        without_repeats(names.filter(|name| !name.is_empty()))
    }

    /// Like `connect`, for the context that `flags` name.
    pub async fn connect(&self, flags: KubeContext) -> Result<Client, ClientError> {
        let entries = kubeconfig::context_entries(self.config.clone(), flags.name.as_deref());
        let files = self.files.clone();
        connect_to(ContextEntries { files, ..entries.map_err(Unconfigured)? }, flags).await
    }
}
