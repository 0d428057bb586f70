//! The two ways to reach a pod through the API server. Their callers set the deadlines, because a probe
//! measures how long the request takes.

use bytes::Bytes;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::Portforwarder, client::Body};

use super::{error::ClientError, path::encoded, requests::Client, transport::Repeat};
use crate::model::ObjectRef;

/// The prefix that comes before the backend's own path in a request through `pods/proxy`.
pub fn pod_proxy_path(pod: &ObjectRef, port: u16) -> String {
    let (namespace, name) = (encoded(&pod.namespace), encoded(&pod.name));
    format!("/api/v1/namespaces/{namespace}/pods/https:{name}:{port}/proxy")
}

impl Client {
    /// Sends `request`, whose URI is a path of the backend's. Any response is returned whole, with
    /// its status and its headers. It is never repeated, because a 429 or a 401 may be the backend's.
    pub async fn send_to_pod(
        &self,
        pod: &ObjectRef,
        port: u16,
        mut request: http::Request<Bytes>,
    ) -> Result<http::Response<Body>, ClientError> {
        let uri = format!("{}{}", pod_proxy_path(pod, port), request.uri()).parse();
        *request.uri_mut() =
            uri.map_err(|error| kube::Error::HttpError(http::Error::from(error)))?;
        request.extensions_mut().insert(Repeat::Never);
        Ok(self.kube.send(request.map(Body::from)).await?)
    }

    pub async fn port_forward(
        &self,
        pod: &ObjectRef,
        port: u16,
    ) -> Result<Portforwarder, ClientError> {
        let pods = Api::<Pod>::namespaced(self.kube.clone(), &pod.namespace);
        Ok(pods.portforward(&pod.name, &[port]).await?)
    }
}
