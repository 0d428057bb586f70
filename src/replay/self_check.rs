//! Compares a replay with the result of the API server's own dry run.

use serde_json::Value;

use super::{defaults::is_zero, replayer::Replay, suspects};
use crate::{
    fields::{Change, FieldPath, differences, is_built_in, pattern},
    model::json::text_at,
    rejection::LAST_APPLIED,
};

/// What the API server sets after the mutating webhooks. An empty kind stands for all.
const SET_BY_STORAGE: [(&str, &[&str]); 6] = [
    (
        "",
        &[
            "status",
            "metadata/uid",
            "metadata/creationTimestamp",
            "metadata/resourceVersion",
            "metadata/generation",
            "metadata/managedFields",
        ],
    ),
    (
        "Service",
        &[
            "spec/clusterIP",
            "spec/clusterIPs",
            "spec/ipFamilies",
            "spec/ipFamilyPolicy",
            "spec/healthCheckNodePort",
            "spec/ports/*/nodePort",
        ],
    ),
    ("Job", &["spec/selector"]),
    ("Namespace", &["spec/finalizers"]),
    ("CertificateSigningRequest", &["spec/username", "spec/uid", "spec/groups", "spec/extra"]),
    ("PersistentVolumeClaim", &["spec/dataSource", "spec/dataSourceRef"]),
];

/// The labels and annotations that the API server maintains itself.
const KEYS_SET_BY_STORAGE: [&str; 6] = [
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
    "controller-uid",
    "job-name",
    "deprecated.daemonset.template.generation",
    LAST_APPLIED,
];

pub struct SelfCheck {
    /// The differences between the replay's final object and the API server's result.
    pub unexplained: Vec<Change>,
    /// What may have made those changes.
    pub suspects: Vec<String>,
    /// The values that differ only because a webhook makes them anew at each call.
    pub varying: Vec<FieldPath>,
}

/// The differences between `sent` and the API server's `result` that admission must account for.
fn made_by_admission(sent: &Value, result: &Value) -> Vec<Change> {
    let kind = text_at(sent, "/kind");
    let of_kind = SET_BY_STORAGE.iter().filter(|(own, _)| own.is_empty() || *own == kind);
    let mut patterns: Vec<&str> = of_kind.flat_map(|(_, patterns)| *patterns).copied().collect();
    patterns.extend(text_at(sent, "/metadata/name").is_empty().then_some("metadata/name"));
    // From these, the API server derives other fields of a new pod.
    let says = |start: &str| {
        kind == "Pod" && pattern::strings(sent).iter().any(|text| text.starts_with(start))
    };
    let derived = [
        ("labelSelector", says("matchLabelKeys") || says("mismatchLabelKeys")),
        ("appArmorProfile", says("container.apparmor.security.beta.kubernetes.io/")),
    ];
    let mut changes = differences(sent, result);
    changes.retain(|change| {
        let is_below = |field: &str| change.path.field_names().any(|name| name == field);
        // Go writes "" for some fields that are not set, and leaves out some that are false or 0.
        let is_zero_or_absent = is_built_in(sent)
            && !(is_below("labels") || is_below("annotations") || is_below("data"))
            && match (&change.old, &change.new) {
                (Some(sent), None) => is_zero(sent) && !is_below("securityContext"),
                (None, Some(added)) => *added == "",
                _ => false,
            };
        let is_derived = change.old.is_none()
            && derived.iter().any(|(field, applies)| *applies && is_below(field));
        let last_name = change.path.field_names().next_back().unwrap_or_default();
        !(change.is_only_structure()
            || is_zero_or_absent
            || is_derived
            || KEYS_SET_BY_STORAGE.contains(&last_name)
            || patterns.iter().any(|pattern| change.path.is_within_pattern(pattern)))
    });
    changes
}

impl Replay<'_> {
    /// `None` if the API server returned no object.
    pub async fn self_check(&self) -> Option<SelfCheck> {
        let mut unexplained = made_by_admission(&self.end, self.write.outcome.dry_run_object()?);
        let is_patched = |difference: &Change| {
            let mut patched = self.steps.iter().flat_map(|step| step.changes());
            patched.any(|change| change.path.overlaps(&difference.path))
        };
        let mut varying = Vec::new();
        if unexplained.iter().any(is_patched) {
            let second = self.varying().await;
            let varies = |change: &mut Change| match change.old {
                Some(_) => {
                    is_patched(change)
                        && (second.includes(&change.path) || change.is_new_timestamp())
                }
                None => second.renames_a_sibling_of(&change.path),
            };
            let taken = unexplained.extract_if(.., varies);
            varying.extend(taken.filter(|change| change.old.is_some()).map(|change| change.path));
        }
        let suspects =
            if unexplained.is_empty() { Vec::new() } else { suspects::of(self, &unexplained) };
        Some(SelfCheck { unexplained, suspects, varying })
    }
}
