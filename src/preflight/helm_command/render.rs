//! Makes a `Release` of what Helm prints.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::Path,
};

use anyhow::{Context, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use super::{arguments::HelmCommand, program::HelmProgram};
use crate::{
    model::{Location, Snapshot, text},
    preflight::{
        helm::{self, Action, CommandFacts, Method},
        history::HISTORY_MAX,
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
    apply_method: Option<String>,
}

#[derive(Deserialize)]
struct Info {
    status: String,
}

#[derive(Deserialize)]
struct Chart {
    files: Option<Vec<ChartFile>>,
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
    command: &HelmCommand,
    output: Vec<u8>,
    namespace: String,
) -> anyhow::Result<Release> {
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

    let mut collector = Collector { command, manifests: Vec::new() };
    for ChartFile { name, data } in printed.chart.files.iter().flatten() {
        let is_manifest =
            [".yaml", ".yml", ".json"].iter().any(|end| name.to_lowercase().ends_with(end));
        if name.starts_with("crds/")
            && is_manifest
            && action == Action::Install
            && !command.has("skip-crds")
        {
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
    Ok(release(command, collector.manifests, printed.name, namespace, facts))
}

/// For a first install. Helm's dry run fails on one whose objects need the CRDs of its crds/ folder,
/// because it does not install those.
pub async fn of_template(
    helm: &HelmProgram<'_>,
    cluster: &Snapshot,
    server_version: &str,
    namespace: String,
) -> anyhow::Result<Release> {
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
            format!("--kube-version={server_version}"),
            format!("--namespace={namespace}"),
            format!("--include-crds={with_crds}"),
        ];
        match helm.template(served.iter().cloned().chain(of_cluster)).await? {
            Ok(output) => Ok(output),
            Err(error) => bail!(
                "Helm cannot render the chart: {}",
                text::excerpt(&command.all_values(&helm.input).redact(&error), 1500)
            ),
        }
    };
    // A post-renderer may drop the comments that name each file, so crds/ is told by what it adds.
    let (mut templates, mut crds_in_templates) =
        (Collector { command, manifests: Vec::new() }, HashSet::new());
    templates.add(&render(false).await?, None)?;
    crds_in_templates.extend(
        templates
            .manifests
            .iter()
            .filter(|own| own.kind == CRD)
            .map(|own| own.unpack().name().to_owned()),
    );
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
    crds.manifests.extend(templates.manifests);
    let is_helm_4 = helm.is_version_4_or_later().await?;
    let method = if is_helm_4 && command.switch("server-side") != Some(false) {
        Method::ServerSide
    } else {
        Method::ClientSide
    };
    let name = command.release_name().unwrap_or("release-name").into();
    Ok(release(
        command,
        crds.manifests,
        name,
        namespace,
        facts(command, Action::Install, method, is_helm_4),
    ))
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

    /// The template that the object comes from. Helm does not tell the line, so it is that of the
    /// object's kind, where the template has one.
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
        is_install_command: command.is_install,
        needs_new_name: command.is_install && !command.has("replace"),
        forces_conflicts: command.has("force-conflicts"),
        replaces_objects: command.has("force") || command.has("force-replace"),
        history_max: history_max.map_or(HISTORY_MAX, |number| number.try_into().unwrap_or(0)),
        stores_in_config_maps: command.stores_in_config_maps(),
        record_bytes: None,
    }
}

fn release(
    command: &HelmCommand,
    manifests: Vec<PackedManifest>,
    name: String,
    namespace: String,
    facts: CommandFacts,
) -> Release {
    let (creates_namespace, passwords) =
        (command.has("create-namespace"), command.passwords_in_flags());
    Release {
        manifests,
        namespace,
        name: Some(name),
        creates_namespace,
        command: Some(facts),
        passwords,
    }
}
