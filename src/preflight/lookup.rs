//! Finds each object's kind, and the object of its name, in the cluster.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use kube::core::Status;
use serde_json::Value;

use super::{
    AT_ONCE,
    api::{Api, Unanswered, is_segment},
    helm,
    incoming::Incoming,
    refusal,
    target::{Target, text_at, untried},
};
use crate::model::{ApiResource, Code, Finding, Snapshot, text};

pub async fn kinds(
    api: &Api<'_>,
    targets: &mut [Target],
    incoming: &Incoming,
    cluster: &Snapshot,
) -> Result<(), Unanswered> {
    let versions: BTreeSet<_> = targets.iter().map(|t| t.api_version().to_owned()).collect();
    let ask = async |version: String| Ok::<_, Unanswered>((api.kinds(&version).await?, version));
    let answers = stream::iter(versions).map(ask).buffer_unordered(AT_ONCE);
    let served: HashMap<_, _> =
        answers.map_ok(|(kinds, version)| (version, kinds)).try_collect().await?;
    for target in targets {
        match served.get(target.api_version()) {
            _ if helm::is_left_out(target) => {
                let message = "Helm does not apply this hook in this install or upgrade.";
                target.stop(Finding::new(Code::NotCalled, message, "Nothing."));
            }
            Some(Ok(kinds)) => match kinds.iter().find(|kind| kind.kind == target.kind()) {
                Some(resource) => target.set_resource(resource.clone()),
                None => not_served(target, incoming.defines(target), cluster),
            },
            Some(Err(status)) => target.stop(undiscovered(target, status)),
            None => {}
        }
    }
    Ok(())
}

fn not_served(target: &mut Target, defined: Option<&ApiResource>, cluster: &Snapshot) {
    if let Some(resource) = defined {
        target.set_resource(resource.clone());
        let message = "Its CRD comes in the same input. That works only if the CRD is in a chart's \
                       crds/ folder, and only on an install; otherwise the kind is not known in time.";
        target.report(Finding::new(Code::InstallOrder, message, "Apply the CRD first."));
        let reason = "It cannot be tried before its CRD exists.";
        return target.stop(untried(reason, "Run preflight again once the CRD is installed."));
    }
    let namesakes = cluster.resources.iter().filter(|resource| resource.kind == target.kind());
    let versions = text::list(namesakes.map(ApiResource::api_version), 4);
    let missing =
        format!("The cluster does not serve {} in {}", target.kind(), target.api_version());
    target.stop(match versions.is_empty() {
        true => Finding::new(
            Code::CrdMissing,
            format!("{missing}, and the input has no CRD for it."),
            "Install the CRD first, or switch off the objects that need it. If it is in the chart's \
             crds/ folder, render with --include-crds.",
        ),
        false => Finding::new(Code::CrdMissing, format!("{missing}, only in {versions}."), "Update apiVersion."),
    });
}

fn undiscovered(target: &Target, status: &Status) -> Finding {
    match status.code {
        503 => {
            let message = format!("The aggregated API {} does not answer.", target.api_version());
            Finding::generic(Code::AggregatedApiUnavailable, message)
        }
        _ => refusal::of_a_read(target, status),
    }
}

/// Helm and kubectl read an object before they write it, so a refused read blocks it too.
pub async fn live_object(api: &Api<'_>, target: &mut Target) -> Result<(), Unanswered> {
    let Some(address) = target.address() else { return Ok(()) };
    let unfit = address.namespace.into_iter().chain([address.name]).find(|n| !is_segment(n));
    if let Some(name) = unfit {
        let message = format!("{name:?} cannot be a name or a namespace.");
        target.stop(Finding::generic(Code::InvalidObject, message));
    } else if !address.name.is_empty() {
        match api.get(address).await? {
            Ok(live) => target.live = Some(live),
            Err(status) if status.code == 404 => {}
            Err(status) => target.stop(refusal::of_a_read(target, &status)),
        }
    }
    Ok(())
}

/// The group and kind of each CRD whose schema the release changes.
pub fn changed_schemas(targets: &[Target]) -> HashSet<(String, String)> {
    fn schemas(crd: &Value) -> Vec<Option<&Value>> {
        let versions =
            crd.pointer("/spec/versions").and_then(Value::as_array).into_iter().flatten();
        versions.map(|version| version.get("schema")).collect()
    }
    let crds = targets.iter().filter(|target| target.kind() == "CustomResourceDefinition");
    crds.filter(|crd| crd.live.as_ref().is_some_and(|live| schemas(live) != schemas(&crd.object)))
        .map(|crd| {
            (
                text_at(&crd.object, "/spec/group").into(),
                text_at(&crd.object, "/spec/names/kind").into(),
            )
        })
        .collect()
}
