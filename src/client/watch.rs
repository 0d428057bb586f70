//! Lists and watches of any kind, with each object left as JSON text.

use std::{borrow::Cow, time::Duration};

use futures::{Stream, TryStreamExt};
use kube::{
    Api, Resource,
    api::{ListParams, ObjectMeta},
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;

use super::{error::ClientError, requests::Client};
use crate::model::{ApiResource, ObjectRef};

/// A watch is authorized only when it starts, so this is how long a revoked permission can go
/// unnoticed.
const WATCH_SECONDS: u32 = 60;

pub struct ListOptions {
    pub resource: ApiResource,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
    pub page_size: u32,
}

impl Client {
    /// The objects of a list, and then their changes. The stream has no deadline of its own, since a
    /// watch can be quiet for any time.
    pub fn list_and_watch(
        &self,
        options: ListOptions,
    ) -> impl Stream<Item = Result<Event<RawObject>, ClientError>> + use<> {
        let api = match &options.namespace {
            Some(namespace) => {
                Api::namespaced_with(self.kube.clone(), namespace, &options.resource)
            }
            None => Api::all_with(self.kube.clone(), &options.resource),
        };
        let config = watcher::Config {
            label_selector: options.label_selector,
            field_selector: options.field_selector,
            timeout: Some(WATCH_SECONDS),
            page_size: Some(options.page_size),
            ..watcher::Config::default()
        };
        watcher::watcher(api, config).map_err(|error| match error {
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => error.into(),
            watcher::Error::WatchError(status) => ClientError::Status(status),
            watcher::Error::NoResourceVersion => ClientError::Unusable(error.to_string()),
        })
    }

    /// Lists one object, to learn whether the account may list the resource.
    pub async fn try_list(
        &self,
        resource: &ApiResource,
        deadline: Duration,
    ) -> Result<(), ClientError> {
        let api = Api::<RawObject>::all_with(self.kube.clone(), resource);
        self.within(deadline, api.list(&ListParams::default().limit(1))).await.map(drop)
    }
}

/// An object of which only the name is parsed. A CRD's schema can be a megabyte that we never need.
#[derive(Clone, Debug)]
pub struct RawObject {
    meta: ObjectMeta,
    pub json: Box<RawValue>,
}

impl RawObject {
    pub fn id(&self) -> ObjectRef {
        let ObjectMeta { namespace, name, .. } = &self.meta;
        ObjectRef::new(namespace.as_deref().unwrap_or(""), name.as_deref().unwrap_or(""))
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            namespace: Option<String>,
            name: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let Identity { namespace, name, resource_version } = head.metadata;
        let meta = ObjectMeta { namespace, name, resource_version, ..ObjectMeta::default() };
        Ok(Self { meta, json })
    }
}

impl Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
