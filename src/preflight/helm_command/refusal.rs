//! What it means if Helm's own dry run fails. Either the real command would fail in the same way, or
//! Helm could not render the chart.

use crate::{
    model::{Code, Finding, Fix, text},
    preflight::passwords::Passwords,
    rejection::{self, RejectionKind},
};

/// Whether an install failed on a kind that the cluster does not serve. For an upgrade Helm says "new
/// release manifest" or "current release manifest".
pub fn is_for_unknown_kind_on_install(error: &str) -> bool {
    error.contains("unable to build kubernetes objects from release manifest")
        && error.contains("no matches for kind")
}

pub fn is_for_missing_release(error: &str) -> bool {
    error.ends_with("has no deployed releases")
}

/// `None` if the error does not come from the cluster or the release. `of_history` are the findings on
/// the release's revisions, which say more than Helm does.
pub fn findings(error: &str, of_history: Vec<Finding>) -> Option<Vec<Finding>> {
    use RejectionKind::{
        FailedCall, Forbidden, KindNotServed, NotOwnedByRelease, ReleasePending, ReleaseUnreadable,
        Undecodable,
    };
    let found =
        rejection::find_all(error, |_| error.len()).into_iter().map(|found| found.rejection);
    let from_cluster: Vec<_> = found
        .filter(|own| {
            matches!(
                own.kind,
                FailedCall(_)
                    | Forbidden { .. }
                    | KindNotServed { .. }
                    | NotOwnedByRelease { .. }
                    | ReleasePending
                    | ReleaseUnreadable
                    | Undecodable { .. }
            )
        })
        .collect();
    let has_no_release = is_for_missing_release(error);
    if (has_no_release || from_cluster.iter().any(|own| own.kind == ReleasePending))
        && !of_history.is_empty()
    {
        return Some(of_history);
    }
    if has_no_release {
        let message = "There is no deployed release of this name in this namespace, so helm upgrade has nothing to start from.";
        return Some(vec![Finding::with_advice(Code::HelmRefuses, message)]);
    }
    let findings = from_cluster.iter().flat_map(|own| own.findings(None)).map(|finding| {
        match finding.code == Code::CrdMissing {
            true => Finding {
                fix: Fix::say("Helm applies a chart's crds/ folder only on an install.")
                    .then(finding.fix),
                ..finding
            },
            false => finding,
        }
    });
    Some(findings.collect()).filter(|all: &Vec<_>| !all.is_empty())
}

/// Helm's error can quote any of `values`.
pub fn cannot_render(error: &str, values: &Passwords) -> anyhow::Error {
    anyhow::anyhow!(
        "Helm cannot render the chart: {}",
        text::excerpt(&values.redact_helms_error(error), 1500)
    )
}
