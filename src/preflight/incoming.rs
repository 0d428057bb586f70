//! What the release itself brings: objects that others wait for, CRDs and webhooks.

use std::{collections::HashSet, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    encounters, helm,
    target::{Target, text_at},
};
use crate::{
    inspect,
    model::{
        ApiResource, Code, Finding, Kind, Namespace, Report, Severity, Snapshot, Webhook, text,
    },
    source::files::{Collector, Manifest},
    tls::Trust,
};

/// How the API server says that an object of a kind is missing: the words before and after its name.
const MISSING: [(&str, &str, &str); 6] = [
    ("Namespace", "namespaces \"", "\" not found"),
    ("ServiceAccount", "serviceaccount \"", "\" not found"),
    ("ClusterRole", "clusterroles.rbac.authorization.k8s.io \"", "\" not found"),
    ("Role", "roles.rbac.authorization.k8s.io \"", "\" not found"),
    ("PriorityClass", "no PriorityClass with name ", " was found"),
    ("RuntimeClass", "RuntimeClass \"", "\" not found"),
];

pub struct Incoming {
    snapshot: Snapshot,
    /// The wiring of its webhooks, as `check -f` sees it.
    report: Report,
    objects: HashSet<Key>,
}

/// A kind, a namespace and a name.
type Key = (String, String, String);

/// Of the kinds in `MISSING`, only two are namespaced.
fn key(kind: &str, namespace: &str, name: &str) -> Key {
    let namespace = if matches!(kind, "ServiceAccount" | "Role") { namespace } else { "" };
    (kind.into(), namespace.into(), name.into())
}

impl Incoming {
    pub fn new<'a>(
        manifests: impl Iterator<Item = &'a Manifest>,
        namespace: &str,
        creates_namespace: bool,
    ) -> Self {
        let mut collector = Collector::default();
        let mut objects =
            HashSet::from_iter(creates_namespace.then(|| key("Namespace", "", namespace)));
        for manifest in manifests {
            // The dry run says better what is wrong with an object that does not fit its kind.
            let _ = collector.add(manifest, namespace);
            objects.insert(key(manifest.kind(), manifest.namespace_or(namespace), manifest.name()));
        }
        let mut snapshot = collector.finish();
        if let Some(namespaces) = snapshot.namespaces.as_mut().filter(|_| creates_namespace) {
            let labels = Namespace::bare_labels(namespace);
            let created = Namespace { labels, ..Namespace::default() };
            Arc::make_mut(namespaces).entry(namespace.into()).or_insert(created.into());
        }
        Self { report: inspect::offline(&snapshot, |_| true, false), snapshot, objects }
    }

    /// Lets namespace selectors see the labels of the namespaces that are yet to be created.
    pub fn add_namespaces_to(&self, cluster: &mut Snapshot) {
        if let Some((known, new)) =
            cluster.namespaces.as_mut().zip(self.snapshot.namespaces.as_ref())
        {
            for (name, namespace) in new.iter() {
                Arc::make_mut(known).entry(name.clone()).or_insert_with(|| namespace.clone());
            }
        }
    }

    /// The object's kind, if a CRD in the release defines it.
    pub fn defines(&self, target: &Target) -> Option<&ApiResource> {
        let mut resources = self.snapshot.resources.iter();
        resources.find(|r| r.kind == target.kind() && r.api_version() == target.api_version())
    }

    /// The kind and name of the object that a refusal misses, if the release brings it.
    pub fn brings<'a>(&self, target: &Target, refusal: &'a str) -> Option<(&'static str, &'a str)> {
        let (kind, name) = MISSING.into_iter().find_map(|(kind, before, after)| {
            Some((kind, refusal.split_once(before)?.1.split_once(after)?.0))
        })?;
        let missing = key(kind, target.namespace().unwrap_or_default(), name);
        self.objects.contains(&missing).then_some((kind, name))
    }

    /// Warns of a webhook that is installed together with an object that it intercepts.
    pub fn check_order(&self, targets: &mut [Target], cluster: &Snapshot) {
        let installed: HashSet<_> = cluster.webhooks.iter().map(|webhook| &webhook.id).collect();
        let mut applied = HashSet::new();
        for target in targets.iter_mut().filter(|target| !helm::is_release_secret(target)) {
            for met in encounters::admission(target, &self.snapshot.webhooks, cluster) {
                let id = &met.webhook.id;
                let follows = applied.contains(&(id.kind, id.configuration.clone()));
                let blocks =
                    follows && met.certain && met.webhook.fails_closed() && !helm::is_hook(target);
                if let Some(fault) = self.wrong_port(&met.webhook).filter(|_| blocks) {
                    let message = format!(
                        "It follows webhook {} in this release. {}",
                        id.name, fault.message
                    );
                    target.report(Finding { message, ..fault.clone() });
                } else if !installed.contains(id) {
                    let whom = if met.for_pods { "its pods" } else { "it" };
                    let message = format!(
                        "Webhook {} comes with this release and intercepts {whom}, perhaps before \
                         the webhook's own pods are ready.",
                        id.name
                    );
                    let fix = "Install the webhook in a release of its own first, and wait for it:\n  \
                               admitwatch check --wait 2m ";
                    let fix = format!("{fix}{}", text::shell_word(&id.configuration));
                    target.report(Finding::new(Code::InstallOrder, message, fix));
                }
            }
            applied.extend(declares(target).map(|kind| (kind, target.name().to_owned())));
        }
    }

    /// A fault that no controller will mend after the install, as one may a caBundle.
    fn wrong_port(&self, webhook: &Webhook) -> Option<&Finding> {
        let report = self.report.webhooks.iter().find(|report| report.id == webhook.id)?;
        report.findings.iter().find(|finding| {
            let of_port =
                matches!(finding.code, Code::ServicePortMissing | Code::TargetPortUnresolved);
            of_port && finding.severity == Severity::Error
        })
    }

    /// Warns of the faults that a configuration or CRD will have once it is applied.
    pub fn check_webhooks(&self, target: &mut Target) {
        let Some(kind) = declares(target) else { return };
        let reports = self.report.webhooks.iter();
        let own = reports.filter(|r| r.id.kind == kind && r.id.configuration == target.name());
        let mut warnings = lost_bundles(target);
        for report in own {
            let miswired = report.findings.iter().filter(|finding| {
                let elsewhere =
                    matches!(finding.code, Code::TimeoutOutOfRange | Code::CaBundleInvalid);
                finding.severity == Severity::Error && !elsewhere
            });
            warnings.extend(miswired.map(|finding| {
                let message =
                    format!("Webhook {} will not work. {}", report.id.name, finding.message);
                Finding::new(finding.code, message, &finding.fix)
            }));
        }
        warnings.into_iter().for_each(|w| target.report(w.with_severity(Severity::Warning)));
    }
}

fn declares(target: &Target) -> Option<Kind> {
    let kinds = [Kind::Conversion, Kind::Mutating, Kind::Validating];
    kinds.into_iter().find(|kind| kind.resource().eq_ignore_ascii_case(target.kind()))
}

/// A caBundle that the manifest leaves out is kept. One that it sets replaces the injected one.
fn lost_bundles(target: &Target) -> Vec<Finding> {
    let injected: Vec<_> = target.live.iter().flat_map(bundles).filter(|(_, pem)| *pem).collect();
    let lost =
        bundles(&target.object).filter(|(name, pem)| !pem && injected.contains(&(name, true)));
    let warn = |(name, _)| {
        let message = format!(
            "It overwrites the working caBundle of {name} with a placeholder. Calls will fail until \
             the CA is injected again."
        );
        Finding::new(Code::CaBundleInvalid, message, "Leave caBundle out of the manifest.")
    };
    lost.map(warn).collect()
}

/// The name of each webhook that sets a caBundle, and whether that holds a certificate.
fn bundles(object: &Value) -> impl Iterator<Item = (&str, bool)> {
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
