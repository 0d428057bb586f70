//! Settings that take the place of the kubeconfig's, as Helm's flags `--kube-apiserver` and so on do.

use kube::config::{AuthInfo, Cluster};

use super::kubeconfig::ContextEntries;

#[derive(Default)]
pub struct Overrides {
    pub server: Option<String>,
    pub token: Option<String>,
    pub ca_file: Option<String>,
    pub tls_server_name: Option<String>,
    pub skips_tls_verification: bool,
}

impl Overrides {
    /// If `server` is set, a missing or unusable kubeconfig is not an error.
    pub(super) fn apply_to(
        self,
        found: Result<ContextEntries, String>,
    ) -> Result<ContextEntries, String> {
        let mut entries = match found {
            Err(_) if self.server.is_some() => ContextEntries {
                name: None,
                files: Vec::new(),
                cluster: Cluster::default(),
                user: AuthInfo::default(),
                namespace: "default".into(),
            },
            found => found?,
        };
        let ContextEntries { cluster, user, .. } = &mut entries;
        cluster.server = self.server.or(cluster.server.take());
        cluster.tls_server_name = self.tls_server_name.or(cluster.tls_server_name.take());
        if self.ca_file.is_some() || self.skips_tls_verification {
            (cluster.certificate_authority, cluster.certificate_authority_data) =
                (self.ca_file, None);
            cluster.insecure_skip_tls_verify = Some(self.skips_tls_verification);
        }
        if let Some(token) = self.token {
            (user.token, user.token_file, user.exec, user.auth_provider) =
                (Some(token.into()), None, None, None);
        }
        Ok(entries)
    }
}
