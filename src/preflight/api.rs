//! The requests of `preflight`. Every write is built in one place, which makes it a dry run.

use std::time::Duration;

use http::{Method, header::CONTENT_TYPE};
use kube::core::Status;
use serde_json::Value;

use crate::{admission::call_error, model::ApiResource};

/// A little over the 34 s after which the API server ends a write itself.
const DEADLINE: Duration = Duration::from_secs(40);
const BRIEFLY: Duration = Duration::from_millis(1500);
const TRIES_WHEN_THROTTLED: u32 = 5;
const JSON: &str = "application/json";

/// No answer came. Going on would report every later object as merely unknown.
#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("the API server did not answer within {} s", DEADLINE.as_secs())]
    Deadline,
    #[error("a request to the API server failed")]
    Failed(#[from] kube::Error),
}

/// The object that the API server returned, or its refusal.
pub type Answer = Result<Value, Box<Status>>;

#[derive(Clone, Copy)]
pub enum Write<'a> {
    Create,
    Replace,
    Apply { manager: &'a str, force: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Full,
    /// Long enough for the API server's own validation, and no wait for a webhook that hangs.
    Brief,
}

/// Where an object is kept. The name is empty if the API server is to make one up.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub resource: &'a ApiResource,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
}

impl Address<'_> {
    fn collection(&self) -> String {
        let namespace = self.namespace.map(|name| format!("/namespaces/{}", encoded(name)));
        let root = root(&self.resource.api_version());
        format!("{root}{}/{}", namespace.unwrap_or_default(), encoded(&self.resource.plural))
    }

    fn object(&self) -> String {
        format!("{}/{}", self.collection(), encoded(self.name))
    }
}

/// Whether `name` stays one segment of a path, as the API server demands of every name.
pub fn is_segment(name: &str) -> bool {
    !name.contains(['/', '%']) && name != "." && name != ".."
}

fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", encoded(group), encoded(version)),
        None => format!("/api/{}", encoded(api_version)),
    }
}

pub struct Api<'a>(pub &'a kube::Client);

impl Api<'_> {
    /// The kinds that the cluster serves under `api_version`.
    pub async fn kinds(
        &self,
        api_version: &str,
    ) -> Result<Result<Vec<ApiResource>, Box<Status>>, Unanswered> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        if !is_segment(group) || !is_segment(version) {
            return Ok(Ok(Vec::new()));
        }
        let list = match self.send(Method::GET, &root(api_version), JSON, None).await? {
            Err(status) if status.code == 404 => Value::Null,
            Err(status) => return Ok(Err(status)),
            Ok(list) => list,
        };
        let entries = list.get("resources").and_then(Value::as_array).into_iter().flatten();
        let kinds = entries.filter_map(|entry| {
            let plural = entry.get("name")?.as_str().filter(|name| !name.contains('/'))?;
            let (kind, namespaced) = (entry.get("kind")?.as_str()?, entry.get("namespaced")?);
            Some(ApiResource::new(group, version, plural, kind, namespaced.as_bool()?))
        });
        Ok(Ok(kinds.collect()))
    }

    pub async fn get(&self, address: Address<'_>) -> Result<Answer, Unanswered> {
        self.send(Method::GET, &address.object(), JSON, None).await
    }

    /// The metadata of the objects beside `address` that have these labels.
    pub async fn list(&self, address: Address<'_>, labels: &str) -> Result<Answer, Unanswered> {
        let path = format!("{}?labelSelector={}", address.collection(), encoded(labels));
        let only_metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
        self.send(Method::GET, &path, only_metadata, None).await
    }

    pub async fn dry_run(
        &self,
        write: Write<'_>,
        address: Address<'_>,
        object: &Value,
        patience: Patience,
    ) -> Result<Answer, Unanswered> {
        let (method, path, media_type) = match write {
            Write::Create => (Method::POST, address.collection(), JSON),
            Write::Replace => (Method::PUT, address.object(), JSON),
            Write::Apply { .. } => {
                (Method::PATCH, address.object(), "application/apply-patch+yaml")
            }
        };
        let mut path = format!("{path}?dryRun=All&fieldValidation=Strict");
        if let Write::Apply { manager, force } = write {
            path.push_str(&format!("&fieldManager={}&force={force}", encoded(manager)));
        }
        let answer = self.send(method, &path, JSON, Some((media_type, object)));
        match patience {
            Patience::Full => answer.await,
            // Hanging up ends the call. The API server's own `timeout` can end it with no Status.
            Patience::Brief => tokio::time::timeout(BRIEFLY, answer).await.unwrap_or_else(|_| {
                Ok(Err(Status::failure("not waited for", "Timeout").with_code(504).boxed()))
            }),
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Answer, Unanswered> {
        let mut tries = 0;
        loop {
            let request =
                http::Request::builder().method(&method).uri(path).header("accept", accept);
            let request = match body {
                Some((media_type, object)) => {
                    request.header(CONTENT_TYPE, media_type).body(object.to_string().into_bytes())
                }
                None => request.body(Vec::new()),
            };
            let answer = self.0.request(request.map_err(kube::Error::HttpError)?);
            tries += 1;
            match tokio::time::timeout(DEADLINE, answer).await.or(Err(Unanswered::Deadline))? {
                Ok(object) => return Ok(Ok(object)),
                Err(kube::Error::Api(status))
                    if status.code == 429 && tries < TRIES_WHEN_THROTTLED =>
                {
                    tokio::time::sleep(Duration::from_millis(250) * tries).await;
                }
                Err(kube::Error::Api(status))
                    if status.reason != "Unauthorized" || is_denial(&status) =>
                {
                    return Ok(Err(status));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// A webhook may give its denial any status.
fn is_denial(status: &Status) -> bool {
    call_error::refusal(&status.message).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_can_cut_the_dry_run_off_a_path() {
        let resource = ApiResource::new("", "v1", "configmaps", "ConfigMap", true);
        let address = Address { resource: &resource, namespace: Some("a#"), name: "b?x=" };
        assert_eq!(address.object(), "/api/v1/namespaces/a%23/configmaps/b%3Fx%3D");
    }
}
