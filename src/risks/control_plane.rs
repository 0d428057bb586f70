//! A webhook whose outage would stop the writes that keep the cluster itself running.

use std::sync::LazyLock;

use super::{
    edit::{self, Edit},
    users,
};
use crate::{
    matching::{self, Match, Request},
    model::{
        AdmissionWebhook, ApiResource, Code, Finding, Fix, Labels, Operation, Snapshot, User,
        Workload, text, without_repeats,
    },
};

/// A leader must renew its lease within 10 s, and gives each attempt 5 s.
const TOLERATED_SECONDS_FOR_LEASES: u64 = 3;
const TOLERATED_SECONDS_FOR_OTHERS: u64 = 15;

struct CriticalWrite {
    request: Request,
    /// What stops working without it.
    stops: &'static str,
    /// A fail-open webhook that hangs for longer than this stops it too.
    tolerated_seconds: u64,
}

static CRITICAL_WRITES: LazyLock<Vec<CriticalWrite>> = LazyLock::new(|| {
    const SYSTEM: Option<&str> = Some("kube-system");
    const COORDINATION: &str = "coordination.k8s.io";
    const RBAC: &str = "rbac.authorization.k8s.io";
    const NETWORKING: &str = "networking.k8s.io";
    const AGGREGATED: &str = "logins to kubelets and aggregated APIs";
    const BOOTSTRAP: &str = "the start of an upgraded API server";
    let manager = Some(users::component("kube-controller-manager"));
    let kubelet = Some(users::kubelet());
    [
        writes((COORDINATION, "Lease"), SYSTEM, &manager, "leader election"),
        writes((COORDINATION, "Lease"), Some("kube-node-lease"), &kubelet, "node heartbeats"),
        writes(("", "Node"), None, &kubelet, "node join"),
        writes(
            ("", "Pod"),
            SYSTEM,
            &users::pod_creator(&Workload::new("apps/v1", "Deployment", "coredns")),
            "DNS and network pods",
        ),
        writes(("", "Secret"), SYSTEM, &None, "node join"),
        writes(("", "ConfigMap"), SYSTEM, &None, BOOTSTRAP),
        writes((RBAC, "Role"), SYSTEM, &Some(users::component("apiserver")), BOOTSTRAP),
        writes((RBAC, "RoleBinding"), SYSTEM, &Some(users::component("apiserver")), BOOTSTRAP),
        writes((RBAC, "ClusterRole"), None, &Some(users::component("apiserver")), BOOTSTRAP),
        writes((RBAC, "ClusterRoleBinding"), None, &Some(users::component("apiserver")), BOOTSTRAP),
        writes((NETWORKING, "ServiceCIDR"), None, &Some(users::component("apiserver")), BOOTSTRAP),
        writes((NETWORKING, "IPAddress"), None, &Some(users::component("apiserver")), BOOTSTRAP),
        writes(("authentication.k8s.io", "TokenReview"), None, &kubelet, AGGREGATED),
        writes(("authorization.k8s.io", "SubjectAccessReview"), None, &kubelet, AGGREGATED),
    ]
    .into_iter()
    .flatten()
    .collect()
});

fn writes(
    (group, kind): (&str, &str),
    namespace: Option<&str>,
    user: &Option<User>,
    stops: &'static str,
) -> Vec<CriticalWrite> {
    use Operation::{Create, Update};
    let (label, changes): (_, &[_]) = match kind {
        "Node" => {
            (Some(("kubernetes.io/os", "linux")), &[(Create, ""), (Update, ""), (Update, "status")])
        }
        "Pod" => (Some(("k8s-app", "kube-dns")), &[(Create, ""), (Update, "")]),
        "TokenReview" | "SubjectAccessReview" | "ServiceCIDR" | "IPAddress" => {
            (None, &[(Create, "")])
        }
        _ => (None, &[(Create, ""), (Update, "")]),
    };
    let labels: Labels = label.map(|(key, value)| (key.into(), value.into())).into_iter().collect();
    let plural = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
    let resource = ApiResource::new(group, "v1", &plural, kind, namespace.is_some());
    let write = |&(operation, subresource): &(Operation, &str)| CriticalWrite {
        request: Request {
            subresource: subresource.into(),
            namespace: namespace.map(Into::into),
            user: user.clone(),
            ..Request::new(resource.clone(), operation).with_labels(&labels)
        },
        stops: if (kind, operation) == ("Node", Update) { "node heartbeats" } else { stops },
        tolerated_seconds: if kind == "Lease" {
            TOLERATED_SECONDS_FOR_LEASES
        } else {
            TOLERATED_SECONDS_FOR_OTHERS
        },
    };
    changes.iter().map(write).collect()
}

pub fn find(webhook: AdmissionWebhook<'_>, snapshot: &Snapshot) -> Option<Finding> {
    let seconds = webhook.timeout().as_secs();
    let hits: Vec<_> = CRITICAL_WRITES
        .iter()
        .filter(|write| webhook.fails_closed() || seconds > write.tolerated_seconds)
        .map(|write| (write, matching::decide(webhook, &write.request, snapshot).certainty()))
        .filter(|(_, certainty)| *certainty != Match::No)
        .collect();
    let targets = |wanted: Match| {
        let targets =
            without_repeats(hits.iter().filter(|hit| hit.1 == wanted).map(|hit| target(hit.0)));
        (!targets.is_empty()).then(|| format!("{} {}", wanted.intercepts(), text::list(targets, 5)))
    };
    let intercepted: Vec<_> = [Match::Yes, Match::Maybe].into_iter().filter_map(targets).collect();
    let tolerated = hits.iter().map(|(write, _)| write.tolerated_seconds).min()?;
    let (policy, fix) = if webhook.fails_closed() {
        (
            "fails closed".to_owned(),
            exemption(webhook, hits.iter().map(|hit| &hit.0.request), snapshot),
        )
    } else {
        let advice = "Lower its timeoutSeconds:";
        let fix = edit::fix(advice, webhook, &[Edit::Timeout(tolerated)], snapshot.origin);
        (format!("fails open only after {seconds} s"), fix)
    };
    let message = format!(
        "It {policy} and {}. Its outage would stop {}.",
        intercepted.join(", and "),
        without_repeats(hits.iter().map(|(write, _)| write.stops)).join("; "),
    );
    Some(Finding::new(Code::ControlPlaneIntercepted, message, fix))
}

fn target(write: &CriticalWrite) -> String {
    let plural = &write.request.resource.plural;
    write
        .request
        .namespace
        .as_ref()
        .map_or_else(|| plural.clone(), |ns| format!("{plural} in {ns}"))
}

fn exemption<'a>(
    webhook: AdmissionWebhook<'_>,
    requests: impl Iterator<Item = &'a Request> + Clone,
    snapshot: &Snapshot,
) -> Fix {
    let namespaces =
        without_repeats(requests.clone().filter_map(|request| request.namespace.as_deref()));
    let cluster_scoped = requests.filter(|request| request.namespace.is_none());
    let resources = without_repeats(cluster_scoped.map(|request| request.resource.plural.as_str()));
    let advice = format!("Exempt {}:", [namespaces.as_slice(), &resources].concat().join(", "));
    let edits = [
        (!namespaces.is_empty()).then_some(Edit::ExemptNamespaces(namespaces)),
        (!resources.is_empty()).then_some(Edit::ExemptResources(resources)),
    ];
    edit::fix(&advice, webhook, &edits.into_iter().flatten().collect::<Vec<_>>(), snapshot.origin)
}
