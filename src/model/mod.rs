//! The values that pass between the stages of the pipeline.
//!
//! A source fills a `Snapshot` with webhooks and the objects behind them. Each thing that a check
//! finds becomes a `Finding`, with a `Code` from the catalogue and a `Fix`. A `Report` collects them.
//!
//! Every other module imports this one, so nothing here does I/O or knows a Kubernetes client. That
//! is also why a test can build any of these values by hand.

mod admission_policy;
mod aggregated_api;
mod blocker_reports;
mod bypass;
mod catalogue;
mod command;
pub mod duration;
mod failure_policy;
mod finding;
mod fix;
mod history;
pub mod json;
mod kind;
mod labels;
mod lists;
mod managers;
mod names;
mod objects;
mod patches;
mod problem;
mod report;
mod reverts;
mod root_cause;
mod selector;
mod snapshot;
mod status;
pub mod text;
mod webhook;
mod webhook_report;
mod workload_state;

pub use admission_policy::{
    AdmissionPolicy, BoundPolicy, MatchResources, ParameterKind, ParameterRef, Parameters,
    PolicyBinding, PolicyKind, PolicyName,
};
pub use aggregated_api::{AggregatedApi, Availability};
pub use blocker_reports::{BlockedWorkload, FaultReach, PolicyReport};
pub use bypass::{AppliedBypass, Bypass, BypassRecord, UnreadableRecord};
pub use catalogue::{Code, Link, Remedy, Severity};
pub use command::{Command, CommandWrite, KubeContext};
pub use failure_policy::FailurePolicy;
pub use finding::{Finding, Onset};
pub use fix::{Fix, Step};
pub use history::History;
pub use kind::Kind;
pub use labels::Labels;
pub use lists::without_repeats;
pub use managers::{FieldManager, LastWrite, ManagedBy, WebhookField};
pub use names::{
    ApiResource, BUILT_IN_GROUPS, Location, ObjectName, ObjectRef, ShortName, User, group_of,
};
pub use objects::{
    AllowedIngress, ContainerPort, Endpoint, EndpointSlice, Mesh, Namespace, Namespaces,
    NetworkPolicy, Pod, PodPeer, PodWarning, PortRef, Service, ServicePort, ServiceType, Sources,
    Workload,
};
pub use problem::{Clue, Fault, Problem, Unknown, UnknownReason};
pub use report::{Gate, Report, SCHEMA_VERSION, Via};
pub use root_cause::{ActiveBypass, ResourceList, RootCause};
pub use selector::{Operator, Requirement, Selector};
pub use snapshot::{
    ListError, Origin, Provider, SchemaSample, ServiceState, Snapshot, Tunnel, Unlisted,
};
pub use status::Status;
pub use webhook::{
    Admission, AdmissionWebhook, BackendName, Configuration, ConvertedResource, Destination,
    MatchCondition, Operation, Role, Rule, Scope, Webhook, WebhookId,
};
pub use webhook_report::{
    ApiServerPath, BackendReport, ConfirmedBy, LinkState, ProbeResult, RealCallsReport, Timings,
    UnreadyPod, WebhookReport,
};
pub use workload_state::{
    CreateFailure, FailedCreate, Owner, PodNeed, WorkloadKind, WorkloadState,
};
