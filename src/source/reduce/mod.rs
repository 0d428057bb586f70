//! Takes a Kubernetes object as JSON, and gives an `Object` with only the fields that we read.
//!
//! Other fields are skipped while parsing, so a CRD's schema is never built as a whole. The API
//! server's defaults are filled in, because a manifest from a file does not have them yet.

mod admission_policy;
mod bypass;
mod configuration;
mod error;
mod event_times;
mod managers;
mod metadata;
mod network;
mod object;
mod pod;
mod workload_state;

use std::sync::Arc;

pub use error::ReduceError;
pub use event_times::EventTimes;
pub use object::{Object, ObjectKind};
use serde::Deserialize;

use self::{error::parse, metadata::Metadata};
use crate::model::{Kind, Location, Namespace};

pub fn reduce(
    kind: ObjectKind,
    json: &str,
    location: Option<Location>,
) -> Result<Object, ReduceError> {
    Ok(match kind {
        ObjectKind::Mutating => configuration::admission(Kind::Mutating, parse(json)?, location)?,
        ObjectKind::Validating => {
            configuration::admission(Kind::Validating, parse(json)?, location)?
        }
        ObjectKind::Crd => configuration::crd(parse(json)?, location)?,
        ObjectKind::ApiService => {
            Object::ApiService(configuration::api_service(parse(json)?, location))
        }
        ObjectKind::AdmissionPolicy(_) => {
            Object::AdmissionPolicy(Arc::new(admission_policy::policy(parse(json)?)))
        }
        ObjectKind::PolicyBinding(kind) => {
            Object::PolicyBinding(Arc::new(admission_policy::binding(kind, parse(json)?)))
        }
        ObjectKind::Parameter => Object::Parameter(parse::<OnlyMetadata>(json)?.metadata.labels),
        ObjectKind::WorkloadState(kind) => {
            Object::WorkloadState(Arc::new(workload_state::state(kind, parse(json)?)))
        }
        ObjectKind::FailedCreate => {
            Object::FailedCreate(Arc::new(workload_state::failed_create(parse(json)?)))
        }
        ObjectKind::Namespace => Object::Namespace(Arc::new(namespace(parse(json)?))),
        ObjectKind::Service => Object::Service(Arc::new(network::service(parse(json)?, location))),
        ObjectKind::Slice => Object::Slice(Arc::new(network::slice(parse(json)?))),
        ObjectKind::Pod => Object::Pod(Arc::new(pod::pod(parse(json)?, location))),
        ObjectKind::Workload => Object::Pod(Arc::new(pod::template(parse(json)?, location))),
        ObjectKind::Deployment | ObjectKind::StatefulSet => {
            Object::Pod(Arc::new(pod::template_of_listed(&kind.resource(), parse(json)?)))
        }
        ObjectKind::PodWarning => Object::PodWarning(Arc::new(pod::warning(parse(json)?))),
        ObjectKind::NetworkPolicy => {
            Object::NetworkPolicy(network::policy(parse(json)?).map(Arc::new))
        }
    })
}

#[derive(Deserialize)]
struct OnlyMetadata {
    metadata: Metadata,
}

fn namespace(OnlyMetadata { metadata }: OnlyMetadata) -> Namespace {
    let mut labels = metadata.labels;
    labels.extend(Namespace::bare_labels(&metadata.name));
    Namespace { labels, terminating_since: metadata.deletion_timestamp }
}
