//! Lists and watches of any kind, with each object left as JSON text.

use std::{borrow::Cow, time::Duration};

use futures::{Stream, TryStreamExt};
use kube::{
    Api, Resource,
    api::{ListParams, ObjectMeta, WatchEvent, WatchParams},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;

use super::{
    error::ClientError,
    requests::{Client, LIST_DEADLINE},
};
use crate::model::{ApiResource, ObjectRef};

pub struct ListOptions {
    pub resource: ApiResource,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
    pub page_size: u32,
}

/// One event of a watch.
pub enum WatchedChange {
    Written(RawObject),
    Deleted(RawObject),
    /// Nothing has changed up to this resourceVersion.
    Bookmark(String),
}

impl Client {
    fn api_for(&self, options: &ListOptions) -> Api<RawObject> {
        match &options.namespace {
            Some(namespace) => {
                Api::namespaced_with(self.kube.clone(), namespace, &options.resource)
            }
            None => Api::all_with(self.kube.clone(), &options.resource),
        }
    }

    /// Gives each object to `take`, and returns the resourceVersion from which to watch.
    pub async fn list_raw(
        &self,
        options: &ListOptions,
        mut take: impl FnMut(RawObject),
    ) -> Result<String, ClientError> {
        let (api, mut parameters) = (
            self.api_for(options),
            ListParams {
                label_selector: options.label_selector.clone(),
                field_selector: options.field_selector.clone(),
                limit: Some(options.page_size),
                ..ListParams::default()
            },
        );
        loop {
            let page = self.within(LIST_DEADLINE, api.list(&parameters)).await?;
            page.items.into_iter().for_each(&mut take);
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return page
                    .metadata
                    .resource_version
                    .ok_or_else(|| ClientError::Unusable("a list has no resourceVersion".into()));
            }
        }
    }

    /// The API server ends the watch after `length`. The caller sets the deadline.
    pub async fn watch_raw(
        &self,
        options: &ListOptions,
        resource_version: &str,
        length: Duration,
    ) -> Result<impl Stream<Item = Result<WatchedChange, ClientError>> + use<>, ClientError> {
        let parameters = WatchParams {
            label_selector: options.label_selector.clone(),
            field_selector: options.field_selector.clone(),
            timeout: length.as_secs().try_into().ok(),
            ..WatchParams::default()
        };
        let events = self.api_for(options).watch(&parameters, resource_version).await?;
        Ok(events.map_err(ClientError::from).and_then(async |event| match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                Ok(WatchedChange::Written(object))
            }
            WatchEvent::Deleted(object) => Ok(WatchedChange::Deleted(object)),
            WatchEvent::Bookmark(bookmark) => {
                Ok(WatchedChange::Bookmark(bookmark.metadata.resource_version))
            }
            WatchEvent::Error(status) => Err(ClientError::Status(status)),
        }))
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

impl WatchedChange {
    pub fn resource_version(&self) -> Option<&String> {
        match self {
            Self::Written(object) | Self::Deleted(object) => object.meta.resource_version.as_ref(),
            Self::Bookmark(version) => Some(version),
        }
    }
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
