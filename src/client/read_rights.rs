//! Finds out whether the account may list or watch a collection, by asking for the metadata of one name.

use http::{StatusCode, header::ACCEPT};
use kube::client::Body;

use super::{
    path::{ObjectPath, encoded},
    requests::{Client, LIST_DEADLINE, ONLY_METADATA},
    transport::Repeat,
};

const METADATA_OF_EACH_EVENT: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Granted,
    Refused,
    /// The API server was too busy to say, or failed to.
    Unknown,
}

impl Client {
    pub async fn right_to_list(&self, path: &ObjectPath) -> Right {
        self.right_to_read(path, "", ONLY_METADATA).await
    }

    pub async fn right_to_watch(&self, path: &ObjectPath) -> Right {
        self.right_to_read(path, "&watch=true&timeoutSeconds=1", METADATA_OF_EACH_EVENT).await
    }

    async fn right_to_read(&self, path: &ObjectPath, parameters: &str, accept: &str) -> Right {
        let selector = encoded(&format!("metadata.name={}", path.name));
        let request = http::Request::get(format!(
            "{}?fieldSelector={selector}{parameters}",
            path.of_collection
        ))
        .header(ACCEPT, accept)
        .extension(Repeat::WhileBusy(Some(LIST_DEADLINE)))
        .body(Body::empty());
        let sent = async { self.kube.send(request.map_err(kube::Error::HttpError)?).await };
        match self.within(LIST_DEADLINE, sent).await.map(|answer| answer.status()) {
            Ok(StatusCode::OK) => Right::Granted,
            Ok(StatusCode::FORBIDDEN) => Right::Refused,
            _ => Right::Unknown,
        }
    }
}
