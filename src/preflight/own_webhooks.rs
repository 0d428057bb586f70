//! Checks the webhooks that the release itself installs. They do not run yet, so no probe and no
//! dry run can show what they will do.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    caused::WriteRole,
    chain::{self, ChainEntry},
    helm::Phase,
    object::ReleaseObject,
    placement::Placement,
    plan::ReleasePlan,
    planned_write::PlannedWrite,
};
use crate::{
    model::{Code, Command, Finding, Fix, Kind, Link, Severity, WebhookId, json::text_at},
    tls::Trust,
};

/// The findings on webhooks that are installed together with the object and intercept it.
pub fn order_findings(plan: &ReleasePlan, write: &PlannedWrite, position: usize) -> Vec<Finding> {
    if write.object.phase < Phase::PreHook(i64::MIN) {
        return Vec::new();
    }
    let own = Placement::of(write, position).1;
    let chain = chain::with_caused_writes(write, &plan.contents.snapshot.webhooks, &plan.cluster);
    let findings = chain.iter().filter_map(|entry| {
        let id = &entry.webhook.id;
        let configuration = plan.placements.get(id.kind.declared_by().1, None, &id.configuration);
        let is_met = configuration.is_some_and(|first| first.is_before(own))
            && entry.certain
            && entry.webhook.fails_closed();
        if let Some(error) = wrong_port(plan, id).filter(|_| is_met) {
            let message = format!(
                "It is applied after webhook {} of this release. {}",
                id.name, error.message
            );
            return Some(Finding { message, ..error.clone() });
        }
        if plan.cluster.webhooks.iter().any(|installed| installed.id == *id) {
            return None;
        }
        let is_certain = is_met && plan.command.is_some() && has_no_pod_yet(plan, entry, own);
        Some(not_ready_yet(entry, is_certain))
    });
    findings.collect()
}

/// Helm writes all the objects of one phase without waiting for pods. A controller tries again, so a
/// write of its own gets through later.
fn has_no_pod_yet(plan: &ReleasePlan, entry: &ChainEntry, own: Placement) -> bool {
    let service = entry
        .webhook
        .service()
        .and_then(|id| plan.placements.get("Service", Some(&id.namespace), &id.name));
    entry.role == WriteRole::Own
        && service.is_some_and(|service| service.is_new && service.phase >= own.phase)
}

fn not_ready_yet(entry: &ChainEntry, is_certain: bool) -> Finding {
    let (id, intercepted) = (&entry.webhook.id, entry.role.as_object());
    let when = match is_certain {
        true => {
            "right after the webhook's configuration, when none of the webhook's pods can be ready"
        }
        false => "perhaps before the webhook's own pods are ready",
    };
    let message = format!(
        "Webhook {} comes with this release and intercepts {intercepted}, {when}.",
        id.name
    );
    // A name that starts with a dash would be taken for a flag.
    let name = Some(id.configuration.as_str()).filter(|name| !name.starts_with('-'));
    let fix = Fix::say("Install the webhook in a release of its own first, and wait for it:")
        .then_run(Command::admitwatch(&["check", "--wait", "2m"]).args(name.as_slice()));
    Finding::new(Code::InstallOrder, message, fix).with_severity(if is_certain {
        Severity::Error
    } else {
        Severity::Warning
    })
}

/// Unlike a missing caBundle, which an injector fills in, a wrong port stays wrong after the install.
fn wrong_port<'a>(plan: &'a ReleasePlan, id: &WebhookId) -> Option<&'a Finding> {
    let report = plan.contents.report.webhooks.iter().find(|report| report.id == *id)?;
    report.findings.iter().find(|finding| finding.is_error() && finding.code.breaks(Link::Port))
}

/// Warnings about the faults that a webhook configuration or a CRD will have once it is applied.
pub fn configuration_findings(plan: &ReleasePlan, write: &PlannedWrite) -> Vec<Finding> {
    let Some(kind) = declared_kind(&write.object) else { return Vec::new() };
    let mut findings = overwritten_ca_bundles(write);
    let reports = plan.contents.report.webhooks.iter();
    for report in reports.filter(|r| r.id.kind == kind && r.id.configuration == write.object.name())
    {
        // The dry run reports a timeout out of range, and `overwritten_ca_bundles` an invalid
        // caBundle.
        let is_new_crd = kind == Kind::Conversion && write.stored().is_none();
        let reported_elsewhere =
            if is_new_crd { &[][..] } else { &[Code::TimeoutOutOfRange, Code::CaBundleInvalid] };
        let errors = report
            .findings
            .iter()
            .filter(|f| f.is_error() && !reported_elsewhere.contains(&f.code));
        findings.extend(errors.map(|error| {
            let message = format!("Webhook {} will not work. {}", report.id.name, error.message);
            Finding::new(error.code, message, error.fix.clone())
        }));
    }
    findings.into_iter().map(|finding| finding.with_severity(Severity::Warning)).collect()
}

/// The kind of webhook that the object can declare.
fn declared_kind(object: &ReleaseObject) -> Option<Kind> {
    let kinds = [Kind::Conversion, Kind::Mutating, Kind::Validating];
    kinds.into_iter().find(|kind| kind.declared_by() == (object.group(), object.kind()))
}

/// A caBundle that the manifest leaves out is kept. One that it sets replaces the injected one.
fn overwritten_ca_bundles(write: &PlannedWrite) -> Vec<Finding> {
    let working: Vec<_> =
        write.stored().into_iter().flat_map(ca_bundles).filter(|(_, valid)| *valid).collect();
    let overwritten = ca_bundles(&write.object.value)
        .filter(|(name, valid)| !valid && working.contains(&(name, true)));
    let warning = |(name, _)| {
        let message = format!(
            "It overwrites the working caBundle of {name} with a placeholder. Calls will fail until \
             the CA is injected again."
        );
        Finding::new(Code::CaBundleInvalid, message, "Leave caBundle out of the manifest.")
    };
    overwritten.map(warning).collect()
}

/// The name of each webhook that sets a caBundle, and whether that holds a certificate.
fn ca_bundles(object: &Value) -> impl Iterator<Item = (&str, bool)> {
    let entries = object.get("webhooks").and_then(Value::as_array).into_iter().flatten();
    let conversion = object.pointer("/spec/conversion/webhook");
    let named = entries.map(|entry| (text_at(entry, "/name"), entry));
    named.chain(conversion.map(|entry| ("its conversion webhook", entry))).filter_map(
        |(name, entry)| {
            let encoded = entry.pointer("/clientConfig/caBundle")?.as_str()?;
            let pem = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")).unwrap_or_default();
            Some((name, !pem.is_empty() && Trust::from_bundle(&pem).is_ok()))
        },
    )
}
