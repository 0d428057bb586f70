//! Makes a `Release` of what Helm prints.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::Path,
};

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{arguments::HelmCommand, program::HelmProgram, refusal};
use crate::{
    model::{ApiResource, Location},
    preflight::{
        helm::{self, Action, CommandFacts, Method, Waiter, Waits},
        history::HISTORY_MAX,
        passwords::Passwords,
        record,
        release::Release,
    },
    source::files::{self, Manifest, PackedManifest},
};

#[derive(Deserialize)]
struct PrintedRelease {
    name: String,
    info: Info,
    chart: Chart,
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<Hook>>,
    /// The values that the user has given, also through a pipe or in an earlier revision.
    #[serde(default)]
    config: Value,
    apply_method: Option<String>,
}

#[derive(Deserialize)]
struct Info {
    status: String,
}

#[derive(Deserialize)]
struct Chart {
    metadata: ChartMetadata,
    files: Option<Vec<ChartFile>>,
}

#[derive(Deserialize)]
struct ChartMetadata {
    dependencies: Option<Vec<IgnoredAny>>,
}

pub struct Rendered {
    pub release: Release,
    /// It is an install of a chart with subcharts, which may have crds/ folders.
    pub may_lack_crds: bool,
}

#[derive(Deserialize)]
struct ChartFile {
    name: String,
    data: Option<String>,
}

#[derive(Deserialize)]
struct Hook {
    path: String,
    manifest: String,
}

/// From the output of Helm's dry run.
pub fn of_dry_run(
    helm: &HelmProgram,
    output: Vec<u8>,
    namespace: String,
) -> anyhow::Result<Rendered> {
    let command = helm.command;
    // The release is one line. Helm prints others before it when it fetches a chart.
    let json = output
        .split(|byte| *byte == b'\n')
        .rfind(|line| line.starts_with(b"{"))
        .unwrap_or_default();
    // The parser's error would quote the values.
    let printed: PrintedRelease =
        serde_json::from_slice(json).ok().context("Helm succeeded, but printed no release")?;
    let record_bytes = record::size_of(json);
    drop(output);
    let action =
        if printed.info.status == "pending-upgrade" { Action::Upgrade } else { Action::Install };

    let installs_crds = action == Action::Install && !command.has("skip-crds");
    let mut collector = Collector { command, manifests: Vec::new() };
    for ChartFile { name, data } in printed.chart.files.iter().flatten() {
        let is_manifest =
            [".yaml", ".yml", ".json"].iter().any(|end| name.to_lowercase().ends_with(end));
        if name.starts_with("crds/") && is_manifest && installs_crds {
            let text =
                BASE64_STANDARD.decode(data.as_deref().unwrap_or_default()).unwrap_or_default();
            collector.add(&text, Some(&format!("chart/{name}")))?;
        }
    }
    collector.add(printed.manifest.as_bytes(), None)?;
    for Hook { path, manifest } in printed.hooks.iter().flatten() {
        collector.add(format!("{manifest}\n").as_bytes(), Some(path))?;
    }
    let method = Method::of_release(printed.apply_method.as_deref());
    let facts = CommandFacts {
        record_bytes,
        ..facts(command, action, method, printed.apply_method.is_some())
    };
    let mut release = release(helm, collector.manifests, printed.name, namespace, facts);
    release.passwords.add_chart_values(Passwords::of(&printed.config));
    // A subchart need not be declared, if it lies in the folder charts/.
    let has_charts_folder = command
        .operands
        .last()
        .and_then(|chart| fs::read_dir(Path::new(chart).join("charts")).ok()?.next())
        .is_some();
    let has_subcharts = printed.chart.metadata.dependencies.is_some()
        || has_charts_folder
        || printed.manifest.contains("/charts/");
    Ok(Rendered { release, may_lack_crds: installs_crds && has_subcharts })
}

/// For a first install. Helm's dry run fails on one whose objects need the CRDs of its crds/ folder,
/// because it does not install those.
pub async fn of_template(
    helm: &HelmProgram<'_>,
    cluster: &Capabilities<'_>,
    namespace: String,
) -> anyhow::Result<Release> {
    let command = helm.command;
    let (mut manifests, templates) = crds_and_templates(helm, cluster, &namespace).await?;
    manifests.extend(templates);
    let is_helm_4 = helm.is_version_4_or_later().await?;
    let method = if is_helm_4 && command.switch("server-side") != Some(false) {
        Method::ServerSide
    } else {
        Method::ClientSide
    };
    let name = command.release_name().unwrap_or("release-name").into();
    let facts = CommandFacts {
        needs_ownership_check: !command.has("take-ownership"),
        ..facts(command, Action::Install, method, is_helm_4)
    };
    Ok(release(helm, manifests, name, namespace, facts))
}

/// Helm's dry run prints the crds/ folder of the chart itself, but not those of its subcharts.
pub async fn add_crds_of_subcharts(
    helm: &HelmProgram<'_>,
    cluster: &Capabilities<'_>,
    release: &mut Release,
) -> anyhow::Result<()> {
    let (crds, _) = crds_and_templates(helm, cluster, &release.namespace).await?;
    let known = crd_names(&release.manifests);
    release
        .manifests
        .splice(..0, crds.into_iter().filter(|crd| !known.contains(crd.unpack().name())));
    Ok(())
}

/// What `helm template` has to be told of the cluster.
pub struct Capabilities<'a> {
    pub resources: &'a [ApiResource],
    pub version: String,
}

fn crd_names(manifests: &[PackedManifest]) -> HashSet<String> {
    manifests
        .iter()
        .filter(|own| own.kind == CRD)
        .map(|own| own.unpack().name().to_owned())
        .collect()
}

/// The objects of all crds/ folders, and those of the templates.
async fn crds_and_templates(
    helm: &HelmProgram<'_>,
    cluster: &Capabilities<'_>,
    namespace: &str,
) -> anyhow::Result<(Vec<PackedManifest>, Vec<PackedManifest>)> {
    let command = helm.command;
    ensure!(
        !command
            .value_files()
            .any(|path| path.starts_with("/dev/fd/") || path.starts_with("/proc/")),
        "this chart has to be rendered more than once, and a pipe can be read only once. Put the values in a file, or pass them with -f -"
    );
    let served = cluster
        .resources
        .iter()
        .flat_map(|own| [own.api_version(), format!("{}/{}", own.api_version(), own.kind)]);
    let served: BTreeSet<_> = served.map(|version| format!("--api-versions={version}")).collect();
    let render = async |with_crds: bool| {
        let of_cluster = [
            format!("--kube-version={}", cluster.version),
            format!("--namespace={namespace}"),
            format!("--include-crds={with_crds}"),
        ];
        let output = helm.template(served.iter().cloned().chain(of_cluster)).await?;
        output.map_err(|error| refusal::cannot_render(&error, &command.all_values(&helm.input)))
    };
    // A post-renderer may drop the comments that name each file. So the chart is rendered with and without
    // `--include-crds`, and the extra CRDs are those of crds/.
    let mut templates = Collector { command, manifests: Vec::new() };
    templates.add(&render(false).await?, None)?;
    let crds_in_templates = crd_names(&templates.manifests);
    let mut crds = Collector { command, manifests: Vec::new() };
    if !command.has("skip-crds") {
        files::read_rendered(RENDERED, &render(true).await?, |manifest| {
            if manifest.kind() == CRD && !crds_in_templates.contains(manifest.name()) {
                let source = manifest.helm_source.clone().filter(|_| manifest.is_in_crds_folder());
                crds.keep(Manifest {
                    helm_source: source.or(Some("chart/crds/".into())),
                    ..manifest
                });
            }
        })?;
    }
    Ok((crds.manifests, templates.manifests))
}

const CRD: &str = "CustomResourceDefinition";
const RENDERED: &str = "the rendered chart";

struct Collector<'a> {
    command: &'a HelmCommand,
    manifests: Vec<PackedManifest>,
}

impl Collector<'_> {
    /// `source` is the chart's file, for text that does not name it in a comment.
    fn add(&mut self, text: &[u8], source: Option<&str>) -> anyhow::Result<()> {
        Ok(files::read_rendered(source.unwrap_or(RENDERED), text, |manifest| {
            self.keep(Manifest {
                helm_source: source.map(Into::into).or(manifest.helm_source),
                ..manifest
            });
        })?)
    }

    fn keep(&mut self, manifest: Manifest) {
        if !(self.command.has("no-hooks") && helm::is_hook(&manifest.object)) {
            let location = self.in_chart(&manifest).unwrap_or_else(|| manifest.location.clone());
            self.manifests
                .push(Manifest { location, webhook_lines: Vec::new(), ..manifest }.pack());
        }
    }

    /// The template that the object comes from. Helm gives no line number, so this uses the line with the object's
    /// `kind:`, or else line 1.
    fn in_chart(&self, manifest: &Manifest) -> Option<Location> {
        let source = manifest.helm_source.as_ref()?;
        let local = Path::new(self.command.operands.last()?).join(source.split_once('/')?.1);
        let Some(template) = local.is_file().then(|| fs::read_to_string(&local).ok()).flatten()
        else {
            return Some(Location { file: source.clone(), line: 1 });
        };
        let line = template
            .lines()
            .position(|line| line.trim_end() == format!("kind: {}", manifest.kind()));
        let file = local.strip_prefix(".").unwrap_or(&local).display().to_string();
        Some(Location { file, line: line.unwrap_or_default() as u64 + 1 })
    }
}

fn facts(command: &HelmCommand, action: Action, method: Method, is_helm_4: bool) -> CommandFacts {
    let history_max = command
        .setting("history-max", "HELM_MAX_HISTORY")
        .and_then(|number| number.parse::<i64>().ok());
    CommandFacts {
        action,
        method,
        is_helm_4,
        waits: waits(command, is_helm_4),
        is_install_command: command.is_install,
        needs_new_name: command.is_install && !command.has("replace"),
        forces_conflicts: command.has("force-conflicts"),
        replaces_objects: command.has("force") || command.has("force-replace"),
        history_max: history_max.map_or(HISTORY_MAX, |number| number.try_into().unwrap_or(0)),
        stores_in_config_maps: command.stores_in_config_maps(),
        needs_ownership_check: false,
        record_labels: command
            .values_of("labels")
            .flat_map(|list| list.split(','))
            .filter_map(|pair| pair.split_once('='))
            .map(|(key, value)| (key.into(), value.into()))
            .collect(),
        record_bytes: None,
    }
}

fn waits(command: &HelmCommand, is_helm_4: bool) -> Waits {
    let strategy = command.values_of("wait").next_back();
    let has_wait = command.has("wait") || matches!(strategy, Some("watcher" | "legacy"));
    Waits {
        waiter: if is_helm_4 && strategy != Some("legacy") {
            Waiter::Watcher
        } else {
            Waiter::Legacy
        },
        for_objects: has_wait || command.has("atomic") || command.has("rollback-on-failure"),
        // Helm has installed crds/ before those two flags turn the waiting on.
        for_crds_folder: has_wait,
    }
}

fn release(
    helm: &HelmProgram,
    manifests: Vec<PackedManifest>,
    name: String,
    namespace: String,
    facts: CommandFacts,
) -> Release {
    let (creates_namespace, mut passwords) =
        (helm.command.has("create-namespace"), Passwords::default());
    passwords.add_chart_values(helm.command.all_values(&helm.input));
    Release {
        manifests,
        namespace,
        name: Some(name),
        creates_namespace,
        command: Some(facts),
        passwords,
    }
}
