//! The values that pass between the stages. Nothing here does I/O or knows a Kubernetes client.

mod catalogue;
mod commands;
pub mod duration;
mod finding;
mod history;
mod ports;
mod report;
mod selector;
mod snapshot;
pub mod text;
mod webhook;

pub use catalogue::Code;
pub use finding::{Finding, Location, Severity, WayOut};
pub use history::History;
pub use report::{
    BackendReport, Gate, Link, LinkState, PathTest, Phases, Report, SCHEMA_VERSION, Status, Via,
    WebhookReport,
};
pub use selector::{Labels, Operator, Selector};
pub use snapshot::{
    ApiResource, Backing, ContainerPort, Endpoint, EndpointSlice, Namespace, Namespaces,
    NetworkPolicy, ObjectRef, Origin, Pod, PolicyOpening, PortRef, Provider, Read, Service,
    ServicePort, ServiceType, Snapshot, Sources,
};
pub use webhook::{
    Configuration, ConvertedResource, Destination, FailurePolicy, Keeper, Kind, MatchCondition,
    Operation, Rule, Scope, Webhook, WebhookId,
};
