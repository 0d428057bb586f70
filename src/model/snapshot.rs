//! What a source knows at one moment: the webhooks, and only those objects that they refer to.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use super::{
    admission_policy::BoundPolicy,
    command::KubeContext,
    names::{ApiResource, ObjectRef, ShortName},
    objects::{EndpointSlice, Namespaces, NetworkPolicy, Pod, PodWarning, Service},
    webhook::{AdmissionWebhook, Webhook},
};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub origin: Origin,
    pub context: KubeContext,
    /// Sorted by kind, configuration and position, which is also the order of mutating calls.
    pub webhooks: Vec<Arc<Webhook>>,
    /// The APIServices that are served by a Service, and not by the API server itself.
    pub api_services: Vec<Arc<Webhook>>,
    /// Sorted by kind and by the binding's name.
    pub policies: Vec<Arc<BoundPolicy>>,
    /// The lists of APIServices, policies or bindings that could not be read.
    pub unlisted: Vec<Unlisted>,
    /// An entry for every Service that a webhook or an APIService names, whether or not it exists.
    pub services: BTreeMap<ObjectRef, ServiceState>,
    /// `None` if the namespaces could not be listed. Manifests hold only some of a cluster's
    /// namespaces.
    pub namespaces: Option<Arc<Namespaces>>,
    /// The kinds that the cluster serves, with each group's preferred version first. For manifests,
    /// these are only the kinds that their CRDs define.
    pub resources: Arc<Vec<ApiResource>>,
    /// The short names of those kinds.
    pub short_names: Arc<BTreeSet<ShortName>>,
    /// The manifests hold policies of a network plugin, such as Cilium, which may open any port.
    pub has_plugin_policies: bool,
    /// For each kind that a CRD defines, the smallest object that its schema accepts.
    pub schema_samples: Vec<Arc<SchemaSample>>,
    pub provider: Option<Provider>,
    pub tunnel: Tunnel,
    /// The errors that may have left webhooks out of `webhooks`: CRDs that could not be listed, and
    /// configurations or CRDs that could not be parsed.
    pub webhook_list_errors: Vec<ListError>,
}

impl Snapshot {
    /// All that the API server dials: the webhooks, and then the aggregated APIs.
    pub fn callees(&self) -> impl Iterator<Item = &Arc<Webhook>> + Clone {
        self.webhooks.iter().chain(&self.api_services)
    }

    pub fn service_of(&self, webhook: &Webhook) -> Option<&ServiceState> {
        self.services.get(webhook.service()?)
    }

    /// The pods that the webhook's Service selects, as far as they are known.
    pub fn pods_of(&self, webhook: &Webhook) -> &[Arc<Pod>] {
        self.service_of(webhook).map_or(&[], ServiceState::known_pods)
    }

    /// The mutating and then the validating webhooks, in the order of their calls.
    pub fn admission_webhooks(&self) -> impl Iterator<Item = AdmissionWebhook<'_>> + Clone {
        self.webhooks.iter().filter_map(|webhook| webhook.as_admission())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Cluster,
    /// Manifests: pods are pod templates, and there are no endpoints.
    Files,
}

/// The managed Kubernetes service that the cluster runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Gke,
    Eks,
    Aks,
}

/// The tunnel through which the API server reaches pods, if it uses one.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Tunnel {
    /// The API server dials pods itself.
    #[default]
    None,
    /// Konnectivity, with its agent pods. The API server's calls reach a webhook from these pods.
    Konnectivity(Vec<Arc<Pod>>),
    /// The built-in tunnel of k3s and RKE2.
    K3s,
    /// The pods of kube-system could not be listed.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SchemaSample {
    pub resource: ApiResource,
    /// The object's fields other than `metadata`. They are kept as JSON text, which takes a tenth
    /// of the memory of parsed JSON.
    pub content: String,
}

/// Why a list of objects could not be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ListError {
    pub message: String,
    /// The account lacks the permission to list them. Any other cause is a real failure, which may
    /// hide a broken webhook.
    pub is_forbidden: bool,
}

/// A list that could not be read, and without which the webhooks can still be checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Unlisted {
    /// What goes unchecked, such as "admission policies".
    pub subject: &'static str,
    pub resource: String,
    pub error: ListError,
}

impl Unlisted {
    pub const API_SERVICES: &str = "aggregated APIs";
    pub const POLICIES: &str = "admission policies";
    pub const WORKLOADS: &str = "workloads without pods";

    /// Whether a broken policy that refuses writes may have been missed. A missing RBAC permission does
    /// not count, because the user chose the account's permissions.
    pub fn may_hide_a_blocker(&self) -> bool {
        self.subject == Self::POLICIES && !self.error.is_forbidden
    }
}

impl fmt::Display for Unlisted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, resource, error } = self;
        write!(
            f,
            "The check may have missed {subject}, because not all {resource} were read: {error}"
        )
    }
}

/// A Service that a webhook names, with its endpoints and pods.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceState {
    /// `Ok(None)` if the Service does not exist.
    pub service: Result<Option<Arc<Service>>, ListError>,
    pub slices: Result<Vec<Arc<EndpointSlice>>, ListError>,
    /// The pods that the Service selects.
    pub pods: Result<Vec<Arc<Pod>>, ListError>,
    /// If the Service selects no pods, some other pods of its namespace. The selector may have been
    /// meant for one of them.
    pub unselected_pods: Vec<Arc<Pod>>,
    /// If the Service selects no pods, the Deployments and StatefulSets whose pods it would select.
    /// Each is given as its pod template.
    pub workloads_without_pods: Vec<Arc<Pod>>,
    /// If no selected pod is ready, the Warning events of the first pod, newest first.
    pub pod_warnings: Vec<Arc<PodWarning>>,
    /// If the Service does not exist, the Services of the same name in other namespaces.
    pub namesakes: Vec<Arc<Service>>,
    /// The NetworkPolicies of its namespace that restrict ingress.
    pub policies: Vec<Arc<NetworkPolicy>>,
}

impl Default for ServiceState {
    fn default() -> Self {
        Self {
            service: Ok(None),
            slices: Ok(Vec::new()),
            pods: Ok(Vec::new()),
            unselected_pods: Vec::new(),
            workloads_without_pods: Vec::new(),
            pod_warnings: Vec::new(),
            namesakes: Vec::new(),
            policies: Vec::new(),
        }
    }
}

impl ServiceState {
    /// The Service, if it exists and could be read.
    pub fn known_service(&self) -> Option<&Service> {
        self.service.as_ref().ok()?.as_deref()
    }

    /// What the kubelet or the scheduler says of each pod that is not ready.
    pub fn why_pods_are_not_ready(&self) -> impl Iterator<Item = String> {
        let from_status = self.known_pods().iter().filter_map(|pod| {
            Some(format!("Pod {}: {}.", pod.id.name, pod.why_not_ready.as_ref()?))
        });
        let from_events = self.pod_warnings.iter().map(|event| {
            let PodWarning { pod, reason, message, .. } = &**event;
            format!("Pod {pod} has the event {reason}: {}.", message.trim_end_matches('.'))
        });
        from_status.take(5).chain(from_events.take(3))
    }

    /// The selected pods, as far as they are known.
    pub fn known_pods(&self) -> &[Arc<Pod>] {
        self.pods.as_deref().unwrap_or_default()
    }
}
