//! Finds the cluster and the user as kubectl does: in kubeconfig files, or else in our pod.

use std::{
    env, fs,
    path::{MAIN_SEPARATOR, Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{
    Config,
    config::{AuthInfo, Cluster, Kubeconfig},
};
use secrecy::ExposeSecret;

use crate::{model::text, tls};

/// The cluster, user and namespace of one context. Empty strings have become `None`, and relative
/// paths have been resolved against the kubeconfig's folder.
pub(super) struct ContextEntries {
    /// `None` in a pod.
    pub name: Option<String>,
    /// The kubeconfig files that were merged. There are none in a pod.
    pub files: Vec<PathBuf>,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: String,
}

/// `file` and `context` are the values of the flags.
pub(super) fn find(file: Option<&Path>, context: Option<&str>) -> Result<ContextEntries, String> {
    // If the user chose a kubeconfig or a context, never fall back to the pod's own cluster.
    // Otherwise a mistyped path in a CI job would check the cluster that the job runs in.
    let chosen = file.is_some() || !listed_files().is_empty() || context.is_some();
    let files = files_to_read(file);
    let merged = read_all(&files);
    let names_no_cluster = match &merged {
        Ok(merged) => merged.contexts.is_empty(),
        Err(_) => files.iter().all(|file| fs::File::open(file).is_err()),
    };
    match (!chosen && names_no_cluster).then(in_cluster_entries).flatten() {
        Some(entries) => Ok(entries),
        None => Ok(ContextEntries { files, ..context_entries(merged?, context)? }),
    }
}

pub(super) fn read_all(files: &[PathBuf]) -> Result<Kubeconfig, String> {
    files.iter().try_fold(Kubeconfig::default(), |merged, file| {
        merged.merge(read(file)?).map_err(|error| error.to_string())
    })
}

pub(super) fn files_to_read(file: Option<&Path>) -> Vec<PathBuf> {
    let mut files = file.map_or_else(listed_files, |file| vec![file.into()]);
    if files.is_empty() {
        files.extend(env::home_dir().map(|home| home.join(".kube").join("config")));
    }
    files
}

/// The files of KUBECONFIG. kubectl skips those that are missing.
fn listed_files() -> Vec<PathBuf> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let named = env::split_paths(&listed).filter(|file| !file.as_os_str().is_empty());
    let (present, missing): (Vec<_>, _) = named.partition(|file| file.exists());
    if present.is_empty() { missing } else { present }
}

fn in_cluster_entries() -> Option<ContextEntries> {
    let config = Config::incluster().ok()?;
    let cluster = Cluster {
        server: Some(config.cluster_url.to_string()),
        certificate_authority: Some(config.root_cert_file?.display().to_string()),
        ..Cluster::default()
    };
    let namespace = config.default_namespace.trim().to_owned();
    Some(ContextEntries {
        name: None,
        files: Vec::new(),
        cluster,
        user: config.auth_info,
        namespace,
    })
}

pub(super) fn context_entries(
    file: Kubeconfig,
    name: Option<&str>,
) -> Result<ContextEntries, String> {
    let name = name.filter(|name| !name.is_empty()).map(String::from).or(file.current_context);
    let name = name.ok_or("the kubeconfig has no current context")?;
    let missing =
        |what, name| format!("the kubeconfig has no {what} named {}", text::excerpt(name, 200));
    let context = file.contexts.into_iter().find(|entry| entry.name == name);
    let context =
        context.and_then(|entry| entry.context).ok_or_else(|| missing("context", &name))?;
    let cluster = file.clusters.into_iter().find(|entry| entry.name == context.cluster);
    let cluster = cluster.and_then(|entry| entry.cluster);
    let cluster = cluster.ok_or_else(|| missing("cluster", &context.cluster))?;
    // Without a user, kubectl asks anonymously.
    let user = file.auth_infos.into_iter().find(|entry| Some(&entry.name) == context.user.as_ref());
    let user = user.and_then(|entry| entry.auth_info).unwrap_or_default();
    let namespace = context.namespace.filter(|name| !name.is_empty()).unwrap_or("default".into());
    Ok(ContextEntries { name: Some(name), files: Vec::new(), cluster, user, namespace })
}

/// kube's own reader is not used, because it panics on truncated UTF-16 and resolves an empty path
/// to the kubeconfig's folder.
fn read(file: &Path) -> Result<Kubeconfig, String> {
    let bytes = fs::read(file)
        .map_err(|cause| format!("cannot read the kubeconfig {}: {cause}", file.display()))?;
    // The parser's message would quote the file, credentials and all.
    let mut config = Kubeconfig::from_yaml(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|_| format!("the kubeconfig {} does not parse", file.display()))?;
    let folder = file.parent().unwrap_or(file);
    drop_empty([&mut config.current_context]);
    for cluster in config.clusters.iter_mut().filter_map(|entry| entry.cluster.as_mut()) {
        let Cluster { server, proxy_url, tls_server_name, certificate_authority_data, .. } =
            cluster;
        drop_empty([server, proxy_url, tls_server_name, certificate_authority_data]);
        resolve(folder, [&mut cluster.certificate_authority]);
    }
    for user in config.auth_infos.iter_mut().filter_map(|entry| entry.auth_info.as_mut()) {
        let AuthInfo { username, client_certificate_data, impersonate, impersonate_uid, .. } = user;
        drop_empty([username, client_certificate_data, impersonate, impersonate_uid]);
        for secret in [&mut user.token, &mut user.client_key_data] {
            secret.take_if(|secret| secret.expose_secret().is_empty());
        }
        resolve(folder, [&mut user.token_file, &mut user.client_certificate, &mut user.client_key]);
        // A bare name is looked up on the PATH.
        let is_path = |command: &String| command.contains(MAIN_SEPARATOR);
        let command = user.exec.as_mut().map(|plugin| &mut plugin.command);
        resolve(folder, command.filter(|command| command.as_ref().is_some_and(is_path)));
    }
    Ok(config)
}

/// Turns empty strings into `None`, because kubectl treats an empty field as a missing one.
fn drop_empty<const N: usize>(fields: [&mut Option<String>; N]) {
    for field in fields {
        field.take_if(|text| text.is_empty());
    }
}

fn resolve<'a>(folder: &Path, paths: impl IntoIterator<Item = &'a mut Option<String>>) {
    for path in paths {
        let given = path.take().filter(|path| !path.is_empty());
        *path = given.map(|path| folder.join(path).display().to_string());
    }
}

/// The PEM text of a setting that can be given in place, as `FIELD-data`, or as a file.
pub(super) fn data_or_file(
    field: &str,
    data: Option<&str>,
    file: Option<&str>,
) -> Result<Option<String>, String> {
    let Some(data) = data else { return file.map(|file| read_named_file(field, file)).transpose() };
    let decoded = BASE64_STANDARD.decode(data.split_ascii_whitespace().collect::<String>());
    let decoded = decoded.map_err(|_| format!("the kubeconfig's {field}-data is not base64"))?;
    Ok(Some(String::from_utf8_lossy(&decoded).into_owned()))
}

/// The error leaves out the path, because people paste a key or a token where a path belongs.
pub(super) fn read_named_file(field: &str, file: &str) -> Result<String, String> {
    tls::read_pem(Path::new(file))
        .map_err(|error| format!("cannot read the file that {field} names: {}", error.reason))
}
