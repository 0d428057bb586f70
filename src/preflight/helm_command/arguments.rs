//! Reads a Helm command line as Helm does, and refuses any that could not be kept a dry run.

use std::{ffi::OsStr, path::Path};

use anyhow::{Context, bail, ensure};

use super::flags::{SHORT_NAMES, WITH_VALUE, WITHOUT_VALUE};
use crate::{
    client::{self, Client, ClientError, Overrides},
    model::{KubeContext, text},
};

pub struct HelmCommand {
    pub(super) program: String,
    /// As they were given.
    pub(super) words: Vec<String>,
    /// It is `helm install`, and not `helm upgrade`.
    pub(super) is_install: bool,
    /// The release's name, unless Helm generates it, and the chart.
    pub(super) operands: Vec<String>,
    /// By their long names.
    pub(super) flags: Vec<(String, Option<String>)>,
    environment: fn(&str) -> Option<String>,
}

impl HelmCommand {
    /// An error names flags but no value, because a value can be a password.
    pub fn parse(
        command: &[String],
        environment: fn(&str) -> Option<String>,
    ) -> anyhow::Result<Self> {
        let (program, words) = command.split_first().context("expected a Helm command after --")?;
        ensure!(
            Path::new(program).file_name() == Some(OsStr::new("helm")),
            "the command after -- must be helm itself, because a script or a wrapper could apply the release for real"
        );
        ensure!(
            words.iter().all(|word| word != "--"),
            "the Helm command must not hold a bare --, because the flag that makes it a dry run would not count after that"
        );
        let (mut operands, mut flags) = (Vec::<String>::new(), Vec::new());
        let mut rest = words.iter().peekable();
        while let Some(word) = rest.next() {
            let Some((name, attached)) = split_flag(word, &mut flags)? else {
                operands.push(word.clone());
                continue;
            };
            let is_upgrade = operands.first().is_some_and(|verb| verb == "upgrade");
            let takes_value = WITH_VALUE.contains(&&*name) || (name == "server-side" && is_upgrade);
            let shown = text::excerpt(&name, 60);
            let value = match attached {
                None if takes_value => Some(
                    rest.next()
                        .with_context(|| format!("Helm's flag --{shown} needs a value"))?
                        .clone(),
                ),
                // Before the command's name, Helm takes the next word for the value of all but its global flags.
                None if operands.is_empty()
                    && !["debug", "kube-insecure-skip-tls-verify"].contains(&&*name) =>
                {
                    bail!("put Helm's flag --{shown} after upgrade or install")
                }
                None if !WITHOUT_VALUE.contains(&&*name)
                    && rest.peek().is_some_and(|next| !next.starts_with('-')) =>
                {
                    bail!(
                        "admitwatch does not know whether Helm's flag --{shown} takes a value. Write it with =, or put it last"
                    )
                }
                attached => attached,
            };
            flags.push((name, value));
        }
        let verb = if operands.is_empty() { String::new() } else { operands.remove(0) };
        ensure!(
            verb == "upgrade" || verb == "install",
            "only helm upgrade and helm install can be checked, and not helm {}",
            text::excerpt(&verb, 40)
        );
        let command = Self {
            program: program.clone(),
            words: words.into(),
            is_install: verb == "install",
            operands,
            flags,
            environment,
        };
        let driver = command.variable("HELM_DRIVER").unwrap_or_default();
        ensure!(
            ["", "secret", "secrets", "configmap", "configmaps"].contains(&driver.as_str()),
            "HELM_DRIVER={} is not supported. With the SQL driver, even Helm's dry run writes to the database",
            text::excerpt(&driver, 20)
        );
        Ok(command)
    }

    fn variable(&self, name: &str) -> Option<String> {
        (self.environment)(name).filter(|value| !value.is_empty())
    }

    pub(super) fn values_of(&self, name: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.flags
            .iter()
            .filter(move |(own, _)| own == name)
            .map(|(_, value)| value.as_deref().unwrap_or("true"))
    }

    /// The value of the last such flag, or else of the environment variable.
    pub(super) fn setting(&self, flag: &str, variable: &str) -> Option<String> {
        self.values_of(flag)
            .next_back()
            .map(Into::into)
            .or_else(|| self.variable(variable))
            .filter(|value| !value.is_empty())
    }

    /// `None` if the flag is absent, or has another value than true or false.
    pub(super) fn switch(&self, flag: &str) -> Option<bool> {
        parse_bool(self.values_of(flag).next_back()?)
    }

    pub(super) fn has(&self, flag: &str) -> bool {
        self.switch(flag) == Some(true)
    }

    pub(super) fn stores_in_config_maps(&self) -> bool {
        self.variable("HELM_DRIVER").is_some_and(|driver| driver.starts_with("configmap"))
    }

    /// `None` if Helm generates it.
    pub(super) fn release_name(&self) -> Option<&str> {
        if let [name, _chart] = self.operands.as_slice() { Some(name) } else { None }
    }

    pub fn namespace(&self, client: &Client) -> String {
        self.setting("namespace", "HELM_NAMESPACE")
            .unwrap_or_else(|| client.default_namespace().into())
    }

    /// A client for the cluster and the account that Helm will use.
    pub async fn connect(&self) -> Result<Client, ClientError> {
        let listed = self.variable("HELM_KUBEASGROUPS").unwrap_or_default();
        let mut as_groups: Vec<String> = self.values_of("kube-as-group").map(Into::into).collect();
        if as_groups.is_empty() {
            as_groups.extend(
                listed
                    .split(',')
                    .map(str::trim)
                    .filter(|group| !group.is_empty())
                    .map(String::from),
            );
        }
        let context = KubeContext {
            name: self.setting("kube-context", "HELM_KUBECONTEXT"),
            as_user: self.setting("kube-as-user", "HELM_KUBEASUSER"),
            as_groups,
            ..KubeContext::default()
        };
        let insecure =
            self.setting("kube-insecure-skip-tls-verify", "HELM_KUBEINSECURE_SKIP_TLS_VERIFY");
        let overrides = Overrides {
            server: self.setting("kube-apiserver", "HELM_KUBEAPISERVER"),
            token: self.setting("kube-token", "HELM_KUBETOKEN"),
            ca_file: self.setting("kube-ca-file", "HELM_KUBECAFILE"),
            tls_server_name: self.setting("kube-tls-server-name", "HELM_KUBETLS_SERVER_NAME"),
            skips_tls_verification: insecure.as_deref().and_then(parse_bool) == Some(true),
        };
        let kubeconfig = self.values_of("kubeconfig").next_back().filter(|path| !path.is_empty());
        client::connect_with(kubeconfig.map(Path::new), context, overrides).await
    }
}

/// As Go's `strconv.ParseBool`.
fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

/// The long name of the flag in `word`, and the value that is attached to it. `None` if the word is no
/// flag. Of several short flags in one word, as in `-in`, all but the last go into `earlier`.
fn split_flag(
    word: &str,
    earlier: &mut Vec<(String, Option<String>)>,
) -> anyhow::Result<Option<(String, Option<String>)>> {
    if let Some(long) = word.strip_prefix("--") {
        return Ok(Some(
            long.split_once('=')
                .map_or((long.into(), None), |(name, value)| (name.into(), Some(value.into()))),
        ));
    }
    let mut letters = word.strip_prefix('-').unwrap_or_default().chars();
    while let Some(letter) = letters.next() {
        let known = SHORT_NAMES.iter().find(|(short, _)| *short == letter);
        let (_, name) = known.with_context(|| {
            format!("admitwatch does not know Helm's flag -{}", letter.escape_default())
        })?;
        let rest = letters.as_str();
        if rest.is_empty() || rest.starts_with('=') || WITH_VALUE.contains(name) {
            let value = (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest).into());
            return Ok(Some((name.to_string(), value)));
        }
        earlier.push((name.to_string(), None));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> anyhow::Result<HelmCommand> {
        HelmCommand::parse(&shlex::split(line).unwrap(), |_| None)
    }

    #[test]
    fn flags_are_told_from_operands_as_helm_does() {
        for line in [
            "helm -n shop upgrade -i web ./chart --wait",
            "/usr/bin/helm upgrade --wait web --description install ./chart -inshop",
            "helm upgrade --server-side false --install web ./chart -n other --namespace=shop --new-flag",
            "helm --debug install --server-side web ./chart -n=shop",
        ] {
            let command = parse(line).unwrap();
            assert_eq!(command.operands, ["web", "./chart"], "{line}");
            assert_eq!(command.setting("namespace", "").as_deref(), Some("shop"), "{line}");
        }
    }

    #[test]
    fn what_could_write_for_real_is_refused() {
        for (line, reason) in [
            ("./deploy.sh upgrade web chart", "must be helm itself"),
            ("helm secrets upgrade web chart", "not helm secrets"),
            ("helm -n upgrade uninstall web", "not helm uninstall"),
            ("helm --wait upgrade uninstall web", "after upgrade or install"),
            ("helm upgrade web chart --description -- --dry-run=none", "bare --"),
            ("helm upgrade web chart --set", "needs a value"),
            ("helm upgrade --new-flag web chart", "takes a value"),
        ] {
            let error = parse(line).err().unwrap().to_string();
            assert!(error.contains(reason), "{line}: {error}");
        }
        let words = ["helm", "upgrade", "web", "chart"].map(String::from);
        assert!(
            HelmCommand::parse(&words, |name| (name == "HELM_DRIVER").then(|| "sql".into()))
                .is_err()
        );
    }
}
