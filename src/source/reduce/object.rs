//! The kinds of object that we read, and what is left of one after `reduce`.

use std::sync::Arc;

use crate::model::{
    AdmissionPolicy, ApiResource, EndpointSlice, FailedCreate, Labels, Namespace, NetworkPolicy,
    Pod, PodWarning, PolicyBinding, PolicyKind, SchemaSample, Service, ShortName, Webhook,
    WorkloadKind, WorkloadState, group_of,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ObjectKind {
    Mutating,
    Validating,
    Crd,
    ApiService,
    AdmissionPolicy(PolicyKind),
    PolicyBinding(PolicyKind),
    /// An object of any kind that a binding has as its parameters.
    Parameter,
    Namespace,
    Service,
    Slice,
    Pod,
    /// In a manifest, anything with a pod template at `spec.template` that keeps pods running.
    Workload,
    /// In a cluster, these two are listed only to find out why a Service has no pods.
    Deployment,
    StatefulSet,
    NetworkPolicy,
    /// An Event about a pod.
    PodWarning,
    WorkloadState(WorkloadKind),
    /// An Event about a workload.
    FailedCreate,
}

impl ObjectKind {
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        Some(match (group_of(api_version), kind) {
            ("admissionregistration.k8s.io", "MutatingWebhookConfiguration") => Self::Mutating,
            ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration") => Self::Validating,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Self::Crd,
            ("apiregistration.k8s.io", "APIService") => Self::ApiService,
            ("", "Namespace") => Self::Namespace,
            ("", "Service") => Self::Service,
            ("discovery.k8s.io", "EndpointSlice") => Self::Slice,
            ("", "Pod") => Self::Pod,
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
            | ("", "ReplicationController") => Self::Workload,
            ("networking.k8s.io", "NetworkPolicy") => Self::NetworkPolicy,
            _ => return None,
        })
    }

    /// The resource to list for this kind. In a cluster, the pods are listed instead of their
    /// workloads. Only discovery tells the version of policies, and the resource of parameters.
    pub fn resource(self) -> ApiResource {
        const ADMISSION: &str = "admissionregistration.k8s.io";
        let (group, plural, kind) = match self {
            Self::Mutating => {
                (ADMISSION, "mutatingwebhookconfigurations", "MutatingWebhookConfiguration")
            }
            Self::Validating => {
                (ADMISSION, "validatingwebhookconfigurations", "ValidatingWebhookConfiguration")
            }
            Self::Crd => {
                ("apiextensions.k8s.io", "customresourcedefinitions", "CustomResourceDefinition")
            }
            Self::ApiService => ("apiregistration.k8s.io", "apiservices", "APIService"),
            Self::AdmissionPolicy(kind) => (ADMISSION, "", kind.of_policy()),
            Self::PolicyBinding(kind) => (ADMISSION, "", kind.of_binding()),
            Self::Parameter => ("", "", ""),
            Self::WorkloadState(kind) => return kind.resource(),
            Self::Namespace => ("", "namespaces", "Namespace"),
            Self::Service => ("", "services", "Service"),
            Self::Slice => ("discovery.k8s.io", "endpointslices", "EndpointSlice"),
            Self::Pod | Self::Workload => ("", "pods", "Pod"),
            Self::Deployment => ("apps", "deployments", "Deployment"),
            Self::StatefulSet => ("apps", "statefulsets", "StatefulSet"),
            Self::PodWarning | Self::FailedCreate => ("", "events", "Event"),
            Self::NetworkPolicy => ("networking.k8s.io", "networkpolicies", "NetworkPolicy"),
        };
        let cluster_scoped =
            [Self::Mutating, Self::Validating, Self::Crd, Self::ApiService, Self::Namespace];
        ApiResource::new(group, "v1", plural, kind, !cluster_scoped.contains(&self))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    /// A configuration's webhooks, or a CRD's conversion webhook and the kinds that it serves.
    Webhooks {
        webhooks: Vec<Arc<Webhook>>,
        resources: Vec<ApiResource>,
        short_names: Vec<ShortName>,
        samples: Vec<Arc<SchemaSample>>,
    },
    Namespace(Arc<Namespace>),
    Service(Arc<Service>),
    Slice(Arc<EndpointSlice>),
    Pod(Arc<Pod>),
    /// `None` for a policy that does not restrict ingress.
    NetworkPolicy(Option<Arc<NetworkPolicy>>),
    PodWarning(Arc<PodWarning>),
    /// `None` for an API that the API server serves itself.
    ApiService(Option<Arc<Webhook>>),
    AdmissionPolicy(Arc<AdmissionPolicy>),
    PolicyBinding(Arc<PolicyBinding>),
    /// Only its labels are kept.
    Parameter(Labels),
    WorkloadState(Arc<WorkloadState>),
    FailedCreate(Arc<FailedCreate>),
    /// The API server has stored it, and we cannot parse it. This says why.
    Unreadable(String),
}
