//! Since when a webhook has been broken, and what changed then.
//!
//! A fault in the configuration, the Service or the endpoints has existed at least since the last write
//! to any of those objects. The cluster does not record when a server stopped answering, so such a
//! fault gets no time.

use jiff::{SignedDuration, Timestamp};

use super::case::Case;
use crate::model::{Code, LastWrite, Link, Onset, WebhookField};

/// An EndpointSlice that is written this close to a pod or a Service is only following that change.
const CONTROLLER_DELAY: SignedDuration = SignedDuration::from_secs(5);

pub fn of(case: &Case, code: Code) -> Option<Onset> {
    let onset = if code == Code::CertExpired {
        expiry(case)
    } else if code == Code::CaBundleInvalid {
        write_of(case, WebhookField::CaBundle)
    } else if code == Code::CertUntrusted {
        write_of(case, WebhookField::CaBundle)
            .filter(|write| is_newer_than_replicas(case, write.at))
    } else if code == Code::ServiceMissing {
        let namespace = &case.webhook.service()?.namespace;
        let at = case.snapshot.namespaces.as_ref()?.get(namespace)?.terminating_since?;
        Some(Onset { at, what_changed: format!("namespace {namespace} was deleted") })
    } else if code.breaks(Link::Port) || code.breaks(Link::Endpoints) {
        last_change_of_wiring(case, code)
    } else {
        None
    };
    let unavailable = || {
        let availability =
            case.webhook.aggregates()?.availability.as_ref().filter(|a| !a.is_available)?;
        Some(Onset {
            at: availability.since?,
            what_changed: "it was marked as not available".into(),
        })
    };
    unavailable().or(onset).filter(|onset| onset.at <= case.now)
}

fn expiry(case: &Case) -> Option<Onset> {
    let served = case.replicas.iter().filter_map(|replica| replica.refused_certificate());
    let of_leaf = served.map(|leaf| leaf.not_after).filter(|at| *at <= case.now).min();
    let of_ca = || {
        let anchors = case.replicas.first()?.target.call.trust.anchors();
        Some((anchors.into_iter().map(|ca| ca.not_after).max()?, "the CA expired"))
    };
    let (at, what) = of_leaf.map(|at| (at, "the certificate expired")).or_else(of_ca)?;
    Some(Onset { at, what_changed: what.into() })
}

/// If a pod or its certificate is newer than the caBundle, the fault may have come with that.
fn is_newer_than_replicas(case: &Case, at: Timestamp) -> bool {
    case.replicas.iter().all(|replica| {
        replica.refused_certificate().is_some_and(|leaf| leaf.not_before < at)
            && replica.pod.and_then(|pod| pod.ready_since).is_some_and(|ready| ready < at)
    })
}

/// A manager's time is that of its last change to any of its fields, which need not be this one.
fn write_of(case: &Case, field: WebhookField) -> Option<Onset> {
    from_write(&case.webhook.owner_of(field)?.last_write, "the configuration")
}

fn from_write(write: &LastWrite, what: &str) -> Option<Onset> {
    let what_changed = match write.manager.as_str() {
        LastWrite::UNNAMED_MANAGER => format!("{what} was last written"),
        manager => format!("{manager} last wrote {what}"),
    };
    Some(Onset { at: write.at?, what_changed })
}

fn last_change_of_wiring(case: &Case, code: Code) -> Option<Onset> {
    let state = case.snapshot.service_of(case.webhook)?;
    let of_service = state.known_service()?.last_write.as_ref();
    let of_service = of_service.and_then(|write| from_write(write, "the Service"));
    let pods = state.known_pods().iter().filter_map(|pod| {
        let what_changed = format!("pod {} was marked as not ready", pod.id.name);
        Some(Onset { at: pod.not_ready_since?, what_changed })
    });
    let suspect = if code == Code::EndpointsNotReady {
        pods.max_by_key(|onset| onset.at)
    } else {
        of_service
    };
    // A deleted pod or a removed port leaves no time of its own, but its EndpointSlice is rewritten.
    let slices = state.slices.as_ref().ok()?.iter();
    let of_backends = slices.filter_map(|slice| slice.last_written).max().map(|at| {
        let explains_it = |suspect: &Onset| at.duration_since(suspect.at).abs() <= CONTROLLER_DELAY;
        let unexplained = || Onset { at, what_changed: "the Service's endpoints changed".into() };
        suspect.clone().filter(explains_it).unwrap_or_else(unexplained)
    });
    if code != Code::ServicePortMissing {
        return of_backends;
    }
    let of_configuration = write_of(case, WebhookField::ServicePort);
    [of_backends, suspect, of_configuration].into_iter().flatten().max_by_key(|onset| onset.at)
}
