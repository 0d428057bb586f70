//! All the contexts of a kubeconfig, for a command that reads several clusters at once.

use std::path::Path;

use kube::config::{ExecInteractiveMode, Kubeconfig};

use super::{
    connect::connect_to,
    error::ClientError::{self, Unconfigured},
    kubeconfig,
    requests::Client,
};
use crate::model::{KubeContext, without_repeats};

pub struct Contexts(Kubeconfig);

impl Contexts {
    /// `file` is the value of `--kubeconfig`.
    pub fn read(file: Option<&Path>) -> Result<Self, ClientError> {
        let mut config = kubeconfig::read_all(file).map_err(Unconfigured)?;
        // Several plugins cannot share a terminal, and one that waits there has no deadline.
        let users = config.auth_infos.iter_mut().filter_map(|entry| entry.auth_info.as_mut());
        for plugin in users.filter_map(|user| user.exec.as_mut()) {
            plugin.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        Ok(Self(config))
    }

    /// An empty name is left out, because it would stand for the current context.
    pub fn names(&self) -> Vec<String> {
        let names = self.0.contexts.iter().map(|entry| entry.name.clone());
        without_repeats(names.filter(|name| !name.is_empty()))
    }

    /// Like `connect`, for the context that `flags` name.
    pub async fn connect(&self, flags: KubeContext) -> Result<Client, ClientError> {
        let entries = kubeconfig::context_entries(self.0.clone(), flags.name.as_deref());
        connect_to(entries.map_err(Unconfigured)?, flags).await
    }
}
