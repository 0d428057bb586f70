//! The client itself, and its plain requests, each with a deadline.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{AsyncBufReadExt, AsyncReadExt};
use http::{Method, StatusCode, header};
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::{client::Body, core::Status};
use serde_json::Value;

use super::{
    busy::PATIENCE,
    error::ClientError,
    path::{ObjectPath, encoded},
    transport::{Access, Repeat},
    warnings,
};
use crate::model::KubeContext;

/// How long discovery, the metrics or one page of a list may take, with any wait for a busy server.
pub const LIST_DEADLINE: Duration = Duration::from_secs(20);
/// A request for one object can wait for webhooks. The API server itself ends it after 34 s.
const OBJECT_DEADLINE: Duration = Duration::from_secs(40);
const LONGEST_LINE_OF_METRICS: u64 = 64 * 1024;

pub(super) const JSON: &str = "application/json";
pub(super) const ONLY_METADATA: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Clone)]
pub struct Client {
    pub(super) kube: kube::Client,
    pub(super) access: Arc<Access>,
    /// The API server's host and port.
    pub server: String,
    pub context: KubeContext,
    /// admitwatch runs in a pod of this cluster, so it can dial pod addresses.
    pub in_pod: bool,
}

/// A request whose answer is JSON.
pub(super) struct JsonRequest<'a> {
    pub method: Method,
    pub path_and_query: &'a str,
    pub accept: &'a str,
    /// The media type and the content.
    pub body: Option<(&'a str, &'a str)>,
}

impl Client {
    /// The namespace of the kubeconfig's context, or of our pod.
    pub fn default_namespace(&self) -> &str {
        self.kube.default_namespace()
    }

    /// A client whose requests share one connection of its own, so that they reach the same API server
    /// behind a TCP load balancer. That holds once its first request has ended, if the server speaks
    /// HTTP/2, and until the connection ends. It is not for pods or watches.
    pub fn on_one_connection(&self) -> Client {
        Client { kube: self.access.kube_client(true), ..self.clone() }
    }

    /// Every account can read the version, and it is cheap, so it serves as a heartbeat. A 429 is
    /// returned as an error at once, without a retry, since even a refusal shows that the API server is
    /// up.
    pub async fn server_version(&self, deadline: Duration) -> Result<String, ClientError> {
        self.version(Repeat::ForCredential, deadline).await
    }

    /// Like `server_version`, but it waits for a busy API server. `deadline` is for each try.
    pub async fn wait_for_version(&self, deadline: Duration) -> Result<String, ClientError> {
        self.version(Repeat::WhileBusy(Some(deadline)), deadline + PATIENCE).await
    }

    async fn version(&self, repeat: Repeat, deadline: Duration) -> Result<String, ClientError> {
        let request = http::Request::get("/version").extension(repeat).body(Vec::new());
        let asked = self.kube.request::<Info>(request.map_err(kube::Error::HttpError)?);
        Ok(self.within(deadline, asked).await?.git_version)
    }

    /// `None` if there is no such object.
    pub async fn get_object(&self, path: &ObjectPath) -> Result<Option<Value>, ClientError> {
        match self.get(&path.of_object, JSON).await {
            Err(ClientError::Status(status)) if status.code == 404 => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The metadata of the objects that have these labels, in the collection of `path`.
    pub async fn list_metadata(
        &self,
        path: &ObjectPath,
        labels: &str,
    ) -> Result<Vec<Value>, ClientError> {
        let query = format!("{}?labelSelector={}", path.of_collection, encoded(labels));
        self.list(&query, ONLY_METADATA).await
    }

    /// Hands over the API server's metrics line by line, because together they are megabytes.
    pub async fn read_metrics(&self, mut each_line: impl FnMut(&[u8])) -> Result<(), ClientError> {
        self.within(LIST_DEADLINE, async {
            let request = http::Request::get("/metrics").body(Vec::new());
            let request = request.map_err(kube::Error::HttpError)?;
            let (mut body, mut line) = (pin!(self.kube.request_stream(request).await?), Vec::new());
            loop {
                line.clear();
                let mut limited = body.as_mut().take(LONGEST_LINE_OF_METRICS);
                match limited.read_until(b'\n', &mut line).await.map_err(kube::Error::ReadEvents)? {
                    0 => return Ok(()),
                    _ => each_line(&line),
                }
            }
        })
        .await
    }

    pub(super) async fn list(&self, query: &str, accept: &str) -> Result<Vec<Value>, ClientError> {
        match self.get(query, accept).await?.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => Ok(items),
            _ => Ok(Vec::new()),
        }
    }

    pub(super) async fn get(
        &self,
        path_and_query: &str,
        accept: &str,
    ) -> Result<Value, ClientError> {
        self.send(&JsonRequest { method: Method::GET, path_and_query, accept, body: None }).await
    }

    pub(super) async fn send(&self, request: &JsonRequest<'_>) -> Result<Value, ClientError> {
        self.send_for_warnings(request).await.0
    }

    /// Also gives the texts of the response's `Warning` headers, whether it is a success or an error.
    pub(super) async fn send_for_warnings(
        &self,
        request: &JsonRequest<'_>,
    ) -> (Result<Value, ClientError>, Vec<String>) {
        let mut warnings = Vec::new();
        let exchange = async {
            let (head, body) = self.kube.send(request.to_http()?).await?.into_parts();
            warnings = warnings::texts(&head.headers);
            json_or_error(head.status, &body.collect_bytes().await?)
        };
        (self.within(OBJECT_DEADLINE + PATIENCE, exchange).await, warnings)
    }

    pub(super) async fn within<T>(
        &self,
        deadline: Duration,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ClientError> {
        let answer = tokio::time::timeout(deadline, request).await;
        let late = |_| {
            self.access
                .credentials
                .error_if_still_fetching()
                .unwrap_or(ClientError::NoAnswer(deadline))
        };
        Ok(answer.map_err(late)??)
    }
}

impl JsonRequest<'_> {
    fn to_http(&self) -> kube::Result<http::Request<Body>> {
        let head = http::Request::builder()
            .method(&self.method)
            .uri(self.path_and_query)
            .header(header::ACCEPT, self.accept)
            .extension(Repeat::WhileBusy(Some(OBJECT_DEADLINE)));
        let request = match self.body {
            Some((media_type, body)) => {
                head.header(header::CONTENT_TYPE, media_type).body(Vec::from(body).into())
            }
            None => head.body(Body::empty()),
        };
        request.map_err(kube::Error::HttpError)
    }
}

fn json_or_error(code: StatusCode, body: &[u8]) -> kube::Result<Value> {
    if !code.is_client_error() && !code.is_server_error() {
        return serde_json::from_slice(body).map_err(kube::Error::SerdeError);
    }
    // An error from a gateway is not a Kubernetes Status, even if it is JSON, so it is wrapped in
    // one.
    let status = serde_json::from_slice(body).ok().filter(|status: &Status| status.code != 0);
    let status = status.unwrap_or_else(|| {
        Status::failure(String::from_utf8_lossy(body).trim(), "").with_code(code.as_u16())
    });
    Err(kube::Error::Api(status.boxed()))
}
