//! Finds out whether the account may list and watch a collection, without reading any object of it.

use std::time::Duration;

use http::StatusCode;
use kube::client::Body;

use super::{
    path::{ObjectPath, encoded},
    requests::Client,
};

/// The API server checks rights first, so a request that takes longer was not forbidden.
const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MissingRight {
    List,
    Watch,
}

impl Client {
    /// Asks for the objects called `name` in the collection of `path`. `None` unless that is forbidden.
    pub async fn missing_right_to_watch(
        &self,
        path: &ObjectPath,
        name: &str,
    ) -> Option<MissingRight> {
        let selector = encoded(&format!("metadata.name={name}"));
        for (right, parameters) in
            [(MissingRight::List, ""), (MissingRight::Watch, "&watch=true&timeoutSeconds=1")]
        {
            let answer = self.within(DEADLINE, async {
                let url = format!("{}?fieldSelector={selector}{parameters}", path.of_collection);
                let request = http::Request::get(url).body(Body::empty());
                self.kube.send(request.map_err(kube::Error::HttpError)?).await
            });
            if answer.await.ok()?.status() == StatusCode::FORBIDDEN {
                return Some(right);
            }
        }
        None
    }
}
