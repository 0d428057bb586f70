//! The only code that starts Helm. None of the commands that it runs changes the cluster.

use std::{io::Read, process::Stdio, time::Duration};

use anyhow::{Context, ensure};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
};

use super::{arguments::HelmCommand, flags::NOT_FOR_TEMPLATE};
use crate::model::text;

/// Helm may have to download the chart and its dependencies.
const DEADLINE: Duration = Duration::from_secs(300);
const MAX_OUTPUT_BYTES: u64 = 256 << 20;

pub struct HelmProgram<'a> {
    pub command: &'a HelmCommand,
    /// Our standard input, if the command reads values from it. Helm may be started several times.
    pub input: Vec<u8>,
}

/// Helm's standard output, or else its error. Either can hold passwords.
pub type HelmOutput = Result<Vec<u8>, String>;

impl<'a> HelmProgram<'a> {
    pub fn new(command: &'a HelmCommand) -> anyhow::Result<Self> {
        let mut input = Vec::new();
        if command.value_files().any(|path| path == "-" || path == "/dev/stdin") {
            std::io::stdin()
                .take(MAX_OUTPUT_BYTES)
                .read_to_end(&mut input)
                .context("cannot read standard input")?;
        }
        Ok(Self { command, input })
    }

    /// `--dry-run` comes last, so that it overrides one that the user gave. Another added flag comes before it, so
    /// that a flag of the user's that lacks its value cannot take `--dry-run` as that value.
    pub async fn dry_run(&self) -> anyhow::Result<HelmOutput> {
        let show_secrets = self.command.switch("hide-secret").map(|_| "--hide-secret=false");
        let added = show_secrets.into_iter().chain(["--output=json", "--dry-run=server"]);
        self.run(self.command.words.iter().cloned().chain(added.map(Into::into))).await
    }

    /// Renders without the cluster. `more` are flags of `helm template`.
    pub async fn template(
        &self,
        more: impl IntoIterator<Item = String>,
    ) -> anyhow::Result<HelmOutput> {
        let HelmCommand { operands, flags, .. } = self.command;
        let kept = flags.iter().filter(|(name, _)| !NOT_FOR_TEMPLATE.contains(&name.as_str()));
        let flags = kept.map(|(name, value)| {
            value.as_ref().map_or(format!("--{name}"), |value| format!("--{name}={value}"))
        });
        self.run(["template".into()].into_iter().chain(operands.clone()).chain(more).chain(flags))
            .await
    }

    pub async fn is_version_4_or_later(&self) -> anyhow::Result<bool> {
        let version = self
            .run(["version".into(), "--short".into()])
            .await?
            .ok()
            .context("helm version fails")?;
        Ok(!version.starts_with(b"v3."))
    }

    async fn run(&self, words: impl IntoIterator<Item = String>) -> anyhow::Result<HelmOutput> {
        let program = &self.command.program;
        let mut command = Command::new(program);
        command
            .args(words)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let mut child = command.spawn().with_context(|| format!("cannot start {program}"))?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            // Helm may end without reading it, and then says why.
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(&self.input).await;
            }
            Ok(())
        };
        let ended = async {
            tokio::try_join!(read(stdout), read(stderr), feed, async { Ok(child.wait().await?) })
        };
        let late = || format!("Helm did not end within {}", text::duration(DEADLINE));
        let (output, log, (), status) =
            tokio::time::timeout(DEADLINE, ended).await.ok().with_context(late)??;
        if status.success() {
            return Ok(Ok(output));
        }
        // Under --debug, the lines before the error hold a log.
        let log = format!("\n{}", String::from_utf8_lossy(&log));
        let error = log.split_once("\nError: ").map(|(_, error)| error.trim().to_owned());
        Ok(Err(error.unwrap_or_else(|| format!("it ended with {status}"))))
    }
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        let length = stream.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes).await?;
        ensure!(
            length as u64 <= MAX_OUTPUT_BYTES,
            "Helm printed more than {} MiB",
            MAX_OUTPUT_BYTES >> 20
        );
    }
    Ok(bytes)
}
