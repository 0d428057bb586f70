//! Checks the webhooks that the release itself installs. They do not run yet, so no probe and no
//! dry run can show what they will do.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{chain, object::ReleaseObject, plan::ReleasePlan, planned_write::PlannedWrite};
use crate::{
    model::{Code, Command, Finding, Fix, Kind, Link, Severity, WebhookId, json::text_at},
    tls::Trust,
};

/// For each write, the findings on webhooks that are installed together with it and intercept it.
pub fn order_findings(plan: &ReleasePlan) -> Vec<Vec<Finding>> {
    let installed: HashSet<_> = plan.cluster.webhooks.iter().map(|webhook| &webhook.id).collect();
    let mut applied_before = HashSet::new();
    let of_write = |write: &PlannedWrite| {
        let object = &write.object;
        if object.is_release_secret() {
            return Vec::new();
        }
        let chain = chain::of_admission(write, &plan.contents.snapshot.webhooks, &plan.cluster);
        let findings = chain.iter().filter_map(|entry| {
            let id = &entry.webhook.id;
            let is_applied_after_webhook =
                applied_before.contains(&(id.kind, id.configuration.clone())) && !object.is_hook();
            match wrong_port(plan, id).filter(|_| {
                is_applied_after_webhook && entry.certain && entry.webhook.fails_closed()
            }) {
                Some(error) => Some(Finding {
                    message: format!(
                        "It is applied after webhook {} of this release. {}",
                        id.name, error.message
                    ),
                    ..error.clone()
                }),
                None => (!installed.contains(id))
                    .then(|| not_ready_yet(id, if entry.for_pods { "its pods" } else { "it" })),
            }
        });
        let findings = findings.collect();
        applied_before.extend(declared_kind(object).map(|kind| (kind, object.name().to_owned())));
        findings
    };
    plan.writes.iter().map(of_write).collect()
}

fn not_ready_yet(id: &WebhookId, intercepted: &str) -> Finding {
    let message = format!(
        "Webhook {} comes with this release and intercepts {intercepted}, perhaps before the webhook's \
         own pods are ready.",
        id.name
    );
    // A name that starts with a dash would be taken for a flag.
    let name = Some(id.configuration.as_str()).filter(|name| !name.starts_with('-'));
    let fix = Fix::say("Install the webhook in a release of its own first, and wait for it:")
        .then_run(Command::admitwatch(&["check", "--wait", "2m"]).args(name.as_slice()));
    Finding::new(Code::InstallOrder, message, fix)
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
        let reported_elsewhere = [Code::TimeoutOutOfRange, Code::CaBundleInvalid];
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
