//! Makes a `Client` from the entries of a kubeconfig.

use std::{env, path::Path, sync::Arc};

use kube::config::{AuthInfo, Cluster, ExecAuthCluster};

use super::{
    address::HttpAddress,
    dialer::ServerRoute,
    error::ClientError::{self, Unconfigured},
    impersonation,
    kubeconfig::{self, ContextEntries, data_or_file},
    overrides::Overrides,
    proxy_rules::proxy_for,
    renewal::Renewal,
    requests::Client,
    transport::Access,
    user::CredentialSource,
};
use crate::{
    model::KubeContext,
    tls::{FileError, Reloading, Trust},
};

/// `kubeconfig` and `flags` are as the user gave them. Nothing is sent to the cluster yet.
pub async fn connect(kubeconfig: Option<&Path>, flags: KubeContext) -> Result<Client, ClientError> {
    connect_with(kubeconfig, flags, Overrides::default()).await
}

pub async fn connect_with(
    kubeconfig: Option<&Path>,
    flags: KubeContext,
    overrides: Overrides,
) -> Result<Client, ClientError> {
    // The URL may hold a login, which must not be printed.
    let server = overrides
        .server
        .as_deref()
        .map(|url| url.rsplit_once('@').map_or(url.into(), |(_, host)| format!("https://{host}")));
    let entries = overrides
        .apply_to(kubeconfig::find(kubeconfig, flags.name.as_deref()))
        .map_err(Unconfigured)?;
    connect_to(entries, KubeContext { server, ..flags }).await
}

pub(super) async fn connect_to(
    entries: ContextEntries,
    flags: KubeContext,
) -> Result<Client, ClientError> {
    let ContextEntries { name, files, cluster, user, namespace } = entries;
    let in_pod = name.is_none() && flags.server.is_none();
    let route = Arc::new(route(&cluster, in_pod)?);
    let impersonation = impersonation::headers(&user, &flags)?;
    let credentials = Renewal::start(credential_source(user, &cluster, &route.server)?);
    // The first login happens here, where no request's deadline can cut it short.
    credentials.current().await?;
    let server = route.server.to_string();
    let proxy = route.proxy.as_ref().map(ToString::to_string);
    tracing::debug!(server, proxy, context = name, in_pod, "found the cluster");
    let wants_gzip = cluster.disable_compression != Some(true);
    let access = Arc::new(Access { route, credentials, impersonation, namespace, wants_gzip });
    let context = KubeContext { name, ..flags }.with_kubeconfigs(&files);
    Ok(Client { kube: access.kube_client(false), access, server, context, in_pod })
}

fn route(cluster: &Cluster, in_pod: bool) -> Result<ServerRoute, ClientError> {
    let server = cluster.server.as_deref().and_then(HttpAddress::parse);
    let server = server.filter(|server| server.has_tls() || server.scheme == "http");
    let server = server.ok_or_else(|| {
        Unconfigured("the server of the kubeconfig's cluster is not an https or http URL".into())
    })?;
    // Proxy variables are ignored in a pod. There they are meant for traffic that leaves the
    // cluster, and that proxy can rarely reach the cluster's Services.
    let variable = |name: &str| env::var(name).ok().filter(|_| !in_pod);
    let proxy = proxy_for(&server, cluster.proxy_url.as_deref(), variable)?;
    let has_tls = server.has_tls() || proxy.as_ref().is_some_and(HttpAddress::has_tls);
    let has_authority =
        cluster.certificate_authority.is_some() || cluster.certificate_authority_data.is_some();
    if has_tls && has_authority && cluster.insecure_skip_tls_verify == Some(true) {
        let message = "the kubeconfig's cluster has both a certificate-authority and insecure-skip-tls-verify";
        return Err(Unconfigured(message.into()));
    }
    let verifies = has_tls && cluster.insecure_skip_tls_verify != Some(true);
    let trust = verifies.then(|| trust(cluster, in_pod)).transpose().map_err(Unconfigured)?;
    Ok(ServerRoute { server, proxy, trust, server_name: cluster.tls_server_name.clone() })
}

fn trust(cluster: &Cluster, in_pod: bool) -> Result<Reloading<Trust>, String> {
    let parse = |pem: &str| {
        let trust = Trust::from_bundle(pem.as_bytes());
        trust.map_err(|why| format!("the certificate-authority is unusable: {why}"))
    };
    match cluster.certificate_authority.as_deref().filter(|_| in_pod).map(Path::new) {
        // The kubelet replaces this file when the cluster's CA is rotated.
        Some(file) => {
            let owned = file.to_owned();
            let parse =
                move |[pem]: &[String; 1]| parse(pem).map_err(|e| FileError::new(&owned, e));
            Reloading::watch([file], parse).map_err(|error| error.to_string())
        }
        None => Ok(Reloading::fixed(parse(&authority(cluster)?.unwrap_or_default())?.into())),
    }
}

fn authority(cluster: &Cluster) -> Result<Option<String>, String> {
    let (data, file) = (&cluster.certificate_authority_data, &cluster.certificate_authority);
    data_or_file("certificate-authority", data.as_deref(), file.as_deref())
}

fn credential_source(
    mut user: AuthInfo,
    cluster: &Cluster,
    server: &HttpAddress,
) -> Result<CredentialSource, ClientError> {
    // kubectl sends none of the user's credentials without TLS.
    if !server.has_tls() {
        user = AuthInfo::default();
    }
    if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        let mut extensions = cluster.extensions.iter().flatten();
        let for_plugin = extensions.find(|entry| entry.name == "client.authentication.k8s.io/exec");
        plugin.cluster = Some(ExecAuthCluster {
            server: cluster.server.clone(),
            insecure_skip_tls_verify: cluster.insecure_skip_tls_verify,
            certificate_authority_data: authority(cluster).map_err(Unconfigured)?.map(Vec::from),
            proxy_url: cluster.proxy_url.clone(),
            tls_server_name: cluster.tls_server_name.clone(),
            config: for_plugin.map(|entry| entry.extension.clone()),
        });
    }
    // A user and password in the server's URL are meant for a gateway. They are used only if no
    // other credential needs the `Authorization` header.
    if let Some(login) = server.login.clone()
        && user.username.is_none()
        && user.exec.is_none()
        && user.auth_provider.is_none()
    {
        (user.username, user.password) = (Some(login.user), Some(login.password.into()));
    }
    CredentialSource::of(user)
}
