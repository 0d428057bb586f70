//! Which kinds the cluster serves, and who serves them.

use serde_json::Value;

use super::{
    error::ClientError,
    path::{api_root, encoded},
    requests::{Client, JSON, LIST_DEADLINE},
};
use crate::model::{ApiResource, BUILT_IN_GROUPS};

/// Which program stores the objects of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ServedBy {
    /// A built-in kind, or that of a CRD.
    ApiServer,
    AggregatedApi,
    /// The account is not allowed to read the APIService or the CRD.
    Unknown,
}

impl Client {
    /// Every served kind, in two requests however many groups there are.
    pub async fn discover_all(&self) -> Result<Vec<ApiResource>, ClientError> {
        let all = self.discover_with_short_names().await?;
        Ok(all.into_iter().map(|(resource, _)| resource).collect())
    }

    /// The first kind that has this short name, such as `deploy`, as kubectl chooses it.
    pub async fn find_short_name(&self, name: &str) -> Result<Option<ApiResource>, ClientError> {
        let mut all = self.discover_with_short_names().await?.into_iter();
        Ok(all.find(|(_, names)| names.iter().any(|own| own == name)).map(|(resource, _)| resource))
    }

    pub async fn discover_with_short_names(
        &self,
    ) -> Result<Vec<(ApiResource, Vec<String>)>, ClientError> {
        let (core, others) = tokio::try_join!(
            self.within(LIST_DEADLINE, self.kube.list_core_api_versions_aggregated()),
            self.within(LIST_DEADLINE, self.kube.list_api_groups_aggregated()),
        )?;
        if core.items.is_empty() {
            return Err(ClientError::Unusable(
                "it has no aggregated discovery, which Kubernetes has from 1.27".into(),
            ));
        }
        let mut resources = Vec::new();
        for group in core.items.into_iter().chain(others.items) {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for version in group.versions {
                resources.extend(version.resources.into_iter().filter_map(|resource| {
                    let served = ApiResource {
                        group: name.clone(),
                        version: version.version.clone()?,
                        plural: resource.resource?,
                        kind: resource.response_kind?.kind.filter(|kind| !kind.is_empty())?,
                        namespaced: resource.scope? == "Namespaced",
                    };
                    Some((served, resource.short_names))
                }));
            }
        }
        Ok(resources)
    }

    /// The kinds under one `apiVersion`. Unlike `discover_all`, this fails if its aggregated API is
    /// down.
    pub async fn discover(&self, api_version: &str) -> Result<Vec<ApiResource>, ClientError> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let Ok(root) = api_root(group, version) else { return Ok(Vec::new()) };
        let list = match self.get(&root, JSON).await {
            Err(ClientError::Status(status)) if status.code == 404 => return Ok(Vec::new()),
            answer => answer?,
        };
        let entries = list.get("resources").and_then(Value::as_array).into_iter().flatten();
        let kinds = entries.filter_map(|entry| {
            let plural = entry.get("name")?.as_str().filter(|name| !name.contains('/'))?;
            let (kind, namespaced) = (entry.get("kind")?.as_str()?, entry.get("namespaced")?);
            Some(ApiResource::new(group, version, plural, kind, namespaced.as_bool()?))
        });
        Ok(kinds.collect())
    }

    /// Whether the kind is known to belong to an aggregated API, which has its own admission.
    pub async fn is_aggregated(&self, resource: &ApiResource) -> Result<bool, ClientError> {
        Ok(self.served_by(resource).await? == ServedBy::AggregatedApi)
    }

    /// Discovery shows a CRD's kind and an aggregated API's alike, so this reads their definitions.
    pub(super) async fn served_by(&self, resource: &ApiResource) -> Result<ServedBy, ClientError> {
        let ApiResource { group, version, .. } = resource;
        if BUILT_IN_GROUPS.contains(&group.as_str()) {
            return Ok(ServedBy::ApiServer);
        }
        let api_services = "/apis/apiregistration.k8s.io/v1/apiservices";
        if let Some(found) = self.find(api_services, &format!("{version}.{group}")).await? {
            let is_local = found.pointer("/spec/service").is_none_or(Value::is_null);
            return Ok(if is_local { ServedBy::ApiServer } else { ServedBy::AggregatedApi });
        }
        let crd = self.find_crd(resource).await?;
        // An aggregated API can serve another version of a CRD's group.
        let versions = crd.iter().filter_map(|crd| crd.pointer("/spec/versions")?.as_array());
        let serves_it = |entry: &Value| entry["name"] == **version && entry["served"] == true;
        Ok(if versions.flatten().any(serves_it) { ServedBy::ApiServer } else { ServedBy::Unknown })
    }

    /// `None` if the kind has no CRD, or if the account may not list CRDs.
    pub async fn find_crd(&self, resource: &ApiResource) -> Result<Option<Value>, ClientError> {
        let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        self.find(crds, &format!("{}.{}", resource.plural, resource.group)).await
    }

    /// `None` if the object is missing or the account is not allowed to read it. This uses `list`
    /// instead of `get`, so that admitwatch needs no further verb in its RBAC role.
    async fn find(&self, collection: &str, name: &str) -> Result<Option<Value>, ClientError> {
        let query = format!("{collection}?fieldSelector=metadata.name%3D{}", encoded(name));
        let has_name = |item: &Value| item.pointer("/metadata/name").is_some_and(|own| own == name);
        match self.list(&query, JSON).await {
            Ok(items) => Ok(items.into_iter().find(has_name)),
            Err(error) if error.is_access_denied() => Ok(None),
            Err(error) => Err(error),
        }
    }
}
