//! Finds each object's kind, and the stored object of its name, in the cluster.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use kube::core::Status;

use super::{
    helm::Phase,
    object::ReleaseObject,
    planned_write::{Intent, Lookup, PlannedWrite},
    release::ReleaseContents,
};
use crate::{
    client::{Client, ClientError, ObjectPath},
    model::{ApiResource, Snapshot},
    rejection::Rejection,
};

const MAX_CONCURRENT_REQUESTS: usize = 16;

/// The kinds under each API version that the release uses.
pub struct ServedKinds(HashMap<String, Result<Vec<ApiResource>, Box<Status>>>);

impl ServedKinds {
    pub async fn discover(client: &Client, versions: BTreeSet<&str>) -> Result<Self, ClientError> {
        let ask = async |version: &str| {
            Ok((version.to_owned(), separate_refusal(client.discover(version).await)?))
        };
        stream::iter(versions)
            .map(ask)
            .buffer_unordered(MAX_CONCURRENT_REQUESTS)
            .try_collect()
            .await
            .map(Self)
    }

    /// False if discovery has failed for this API version.
    pub fn is_known_to_lack(&self, api_version: &str, kind: &str) -> bool {
        self.0.get(api_version).is_some_and(Result::is_ok) && self.find(api_version, kind).is_none()
    }

    pub fn find(&self, api_version: &str, kind: &str) -> Option<&ApiResource> {
        self.0.get(api_version)?.as_ref().ok()?.iter().find(|resource| resource.kind == kind)
    }

    /// The object's API resource, and the reason why the object cannot be dry-run if discovery
    /// already shows one.
    pub fn kind_of(
        &self,
        object: &ReleaseObject,
        contents: &ReleaseContents,
        cluster: &Snapshot,
    ) -> (Option<ApiResource>, Option<Lookup>) {
        let served = match self.0.get(object.api_version()) {
            _ if object.phase == Phase::Never => return (None, Some(Lookup::NotApplied)),
            Some(Err(status)) if status.code == 503 => {
                return (None, Some(Lookup::AggregatedApiDown));
            }
            Some(Err(status)) => return (None, Some(rejected(status))),
            Some(Ok(_)) | None => self.find(object.api_version(), object.kind()),
        };
        match (served, contents.defines_kind_of(object)) {
            (Some(resource), _) => (Some(resource.clone()), None),
            (None, Some(resource)) => (Some(resource.clone()), Some(Lookup::CrdInRelease)),
            (None, None) => {
                // Only built-in kinds have moved between groups, as Ingress has.
                let may_have_moved = !object.group().contains('.');
                let same_kind = cluster.resources.iter().filter(|resource| {
                    resource.kind == object.kind()
                        && (may_have_moved || resource.group == object.group())
                });
                (
                    None,
                    Some(Lookup::KindNotServed {
                        served_in: same_kind.map(ApiResource::api_version).collect(),
                    }),
                )
            }
        }
    }
}

/// Reads the object from the cluster, unless `reason_to_skip` says why it cannot be read.
pub async fn read_stored(
    client: &Client,
    object: ReleaseObject,
    resource: Option<ApiResource>,
    reason_to_skip: Option<Lookup>,
) -> Result<PlannedWrite, ClientError> {
    let object = match resource.as_ref().is_some_and(|resource| !resource.namespaced) {
        true => object.without_metadata(&["namespace"]),
        false => object,
    };
    let path = resource
        .as_ref()
        .map(|resource| ObjectPath::new(resource, object.namespace(), object.name()));
    let lookup = match (reason_to_skip, path) {
        (Some(reason_to_skip), _) => reason_to_skip,
        (None, Some(Err(bad_name))) => Lookup::BadName(bad_name),
        (None, Some(Ok(path))) if !object.name().is_empty() => {
            match separate_refusal(client.get_object(&path).await)? {
                Ok(stored) => stored.map_or(Lookup::New, Lookup::Stored),
                Err(status) => rejected(&status),
            }
        }
        (None, _) => Lookup::New,
    };
    Ok(PlannedWrite { object, resource, lookup, intent: Intent::Apply })
}

fn rejected(status: &Status) -> Lookup {
    Lookup::Rejected(Box::new(Rejection::from_status(status)))
}

/// The inner error is the API server's refusal of this one read. The outer error, such as a failed
/// login, would fail every other read too.
pub fn separate_refusal<T>(
    answer: Result<T, ClientError>,
) -> Result<Result<T, Box<Status>>, ClientError> {
    match answer {
        Err(ClientError::Status(status)) if status.code != 401 => Ok(Err(status)),
        answer => answer.map(Ok),
    }
}
