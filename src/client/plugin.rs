//! Runs the `exec` plugin of a kubeconfig. What it prints can hold credentials, so no error quotes it.

use std::{
    io::{self, IsTerminal},
    path::Path,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Command};

use super::{
    credential::{Credential, bearer},
    error::ClientError,
};
use crate::{model::text, tls};

/// A plugin without a terminal can still open a browser, and this leaves time to log in there.
const DEADLINE: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const NOT_SHOWN: &str = "Its output can hold credentials, so it is not shown. To see it, run \
                         kubectl version with the same kubeconfig";

pub(super) struct Plugin {
    config: ExecConfig,
    is_interactive: bool,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Printed,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Printed {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl Plugin {
    /// An interactive plugin writes to our standard error, so that it can ask the user to log in.
    /// That is allowed only on a terminal: in a CI log, nobody could answer and anybody could read
    /// the output.
    pub fn new(config: ExecConfig) -> Self {
        let has_user = io::stdin().is_terminal() && io::stderr().is_terminal();
        let is_interactive =
            has_user && config.interactive_mode != Some(ExecInteractiveMode::Never);
        Self { config, is_interactive }
    }

    pub async fn run(&self) -> Result<Credential, ClientError> {
        let output = if self.is_interactive {
            self.output().await?
        } else {
            tokio::time::timeout(DEADLINE, self.output()).await.map_err(|_| {
                self.failure(&format!(
                    "did not end within {}, and may be waiting for a login. To log in, run \
                     kubectl version with the same kubeconfig",
                    text::duration(DEADLINE)
                ))
            })??
        };
        credential_in(&output)
            .ok_or_else(|| self.failure(&format!("printed no usable ExecCredential. {NOT_SHOWN}")))
    }

    /// The error names only the program, because its arguments can hold credentials too.
    pub fn failure(&self, what: &str) -> ClientError {
        let program = text::excerpt(self.config.command.as_deref().unwrap_or_default(), 200);
        ClientError::NoCredentials(format!("the credential plugin {program} {what}"))
    }

    async fn output(&self) -> Result<Vec<u8>, ClientError> {
        let mut child = self.command().spawn().map_err(|cause| {
            let hint = self.config.install_hint.as_deref().filter(|hint| !hint.is_empty());
            let hint = hint.map(|hint| format!(". {}", text::excerpt(hint, 500)));
            self.failure(&format!("does not start: {cause}{}", hint.unwrap_or_default()))
        })?;
        let lost = |cause| self.failure(&format!("cannot be read: {cause}"));
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut output).await.map_err(lost)?;
        }
        if output.len() as u64 > MAX_OUTPUT_BYTES {
            return Err(self.failure(&format!("printed more than 1 MiB. {NOT_SHOWN}")));
        }
        match child.wait().await.map_err(lost)? {
            status if status.success() => Ok(output),
            status => Err(self.failure(&format!("ended with {status}. {NOT_SHOWN}"))),
        }
    }

    fn command(&self) -> Command {
        let ExecConfig { command, args, env, api_version, cluster, .. } = &self.config;
        let variables = env.iter().flatten().filter_map(|variable| {
            Some((variable.get("name")?, variable.get("value").map_or("", String::as_str)))
        });
        let mut spec = json!({"interactive": self.is_interactive});
        if let Some(cluster) = cluster {
            spec["cluster"] = json!(cluster);
        }
        let request = json!({"apiVersion": api_version, "kind": "ExecCredential", "spec": spec});
        let terminal = || if self.is_interactive { Stdio::inherit() } else { Stdio::null() };
        let mut command = Command::new(command.as_deref().unwrap_or_default());
        command.args(args.iter().flatten()).envs(variables);
        command.env("KUBERNETES_EXEC_INFO", request.to_string());
        command.stdin(terminal()).stderr(terminal()).stdout(Stdio::piped()).kill_on_drop(true);
        command
    }
}

fn credential_in(output: &[u8]) -> Option<Credential> {
    // client-go takes YAML as well.
    let ExecCredential { status } =
        serde_json::from_slice(output).ok().or_else(|| serde_saphyr::from_slice(output).ok())?;
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let authorization = given(status.token).as_deref().map(bearer).transpose().ok()?;
    let identity = match (given(status.client_certificate_data), given(status.client_key_data)) {
        (Some(certificate), Some(key)) => {
            let unnamed = Path::new("");
            Some(Arc::new(tls::parse_key_pair((unnamed, &certificate), (unnamed, &key)).ok()?))
        }
        (None, None) if authorization.is_some() => None,
        _ => return None,
    };
    // A plugin need not report an expiry time, so the certificate's own expiry counts too.
    let certificate_expiry = identity.as_ref().and_then(|pair| tls::expiry(pair.cert.first()?));
    let due = status.expiration_timestamp.into_iter().chain(certificate_expiry).min();
    Some(Credential { authorization, identity, due })
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn error_of(script: &str) -> String {
        let config = json!({"command": "sh", "args": ["-c", script]});
        let plugin =
            Plugin { config: serde_json::from_value(config).unwrap(), is_interactive: false };
        plugin.run().await.err().unwrap().to_string()
    }

    #[tokio::test]
    async fn what_a_plugin_printed_is_in_no_error() {
        for (script, expected) in [
            ("echo hunter2; exit 3", "ended with exit status: 3"),
            ("yes hunter2", "more than 1 MiB"),
            ("echo hunter2", "no usable"),
            ("echo '{status: {}, hunter2: 1}'", "no usable"),
            ("echo '{status: {token: a, expirationTimestamp: hunter2}}'", "no usable"),
            ("echo '{status: {token: a, clientKeyData: hunter2}}'", "no usable"),
            ("echo '{status: {clientCertificateData: a, clientKeyData: hunter2}}'", "no usable"),
            (r#"printf %s '{"status": {"token": "hunter2\nb"}}'"#, "no usable"),
        ] {
            let error = error_of(script).await;
            assert!(error.contains(expected) && !error.contains("hunter2"), "{script}: {error}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_plugin_that_nobody_can_answer_has_a_deadline() {
        let error = error_of("exec sleep 600").await;
        assert!(error.contains("the credential plugin sh did not end within"), "{error}");
    }
}
