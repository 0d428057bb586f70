//! The client itself, and its plain requests, each with a deadline.

use std::{pin::pin, time::Duration};

use futures::{AsyncBufReadExt, AsyncReadExt};
use http::{Method, header};
use serde_json::Value;

use super::{
    error::ClientError,
    path::{ObjectPath, encoded},
};
use crate::model::KubeContext;

/// How long discovery, the metrics or one page of a list may take.
pub const LIST_DEADLINE: Duration = Duration::from_secs(20);
/// A request for one object can wait for webhooks. The API server itself ends it after 34 s.
const OBJECT_DEADLINE: Duration = Duration::from_secs(40);
const TRIES_WHEN_THROTTLED: u32 = 5;
const LONGEST_LINE_OF_METRICS: u64 = 64 * 1024;

pub(super) const JSON: &str = "application/json";
pub(super) const ONLY_METADATA: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Clone)]
pub struct Client {
    pub(super) kube: kube::Client,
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

pub(super) async fn within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ClientError> {
    let answer = tokio::time::timeout(deadline, request).await;
    Ok(answer.map_err(|_| ClientError::NoAnswer(deadline))??)
}

impl Client {
    /// The namespace of the kubeconfig's context, or of our pod.
    pub fn default_namespace(&self) -> &str {
        self.kube.default_namespace()
    }

    /// Every account may ask this and it costs next to nothing, so it also serves as a heartbeat.
    pub async fn server_version(&self, deadline: Duration) -> Result<String, ClientError> {
        Ok(within(deadline, self.kube.apiserver_version()).await?.git_version)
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
        within(LIST_DEADLINE, async {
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
        let mut tries = 1;
        loop {
            match self.send_once(request).await {
                Err(ClientError::Status(status))
                    if status.code == 429 && tries < TRIES_WHEN_THROTTLED =>
                {
                    tracing::debug!(path = request.path_and_query, tries, "the API server is busy");
                    tokio::time::sleep(Duration::from_millis(250) * tries).await;
                    tries += 1;
                }
                answer => return answer,
            }
        }
    }

    async fn send_once(&self, request: &JsonRequest<'_>) -> Result<Value, ClientError> {
        let head = http::Request::builder()
            .method(&request.method)
            .uri(request.path_and_query)
            .header(header::ACCEPT, request.accept);
        let request = match request.body {
            Some((media_type, body)) => {
                head.header(header::CONTENT_TYPE, media_type).body(body.into())
            }
            None => head.body(Vec::new()),
        };
        within(OBJECT_DEADLINE, self.kube.request(request.map_err(kube::Error::HttpError)?)).await
    }
}
