//! A gateway in front of the API server, which can change or refuse requests.

use std::net::Ipv4Addr;

use serde_json::json;

use super::{Call, Cluster, Reply, Server, Transport, http};

/// Passes a request on as the administrator, as `kubectl proxy` does.
pub fn pass_on(api: &http::Client, call: &Call, target: &str) -> Reply {
    let kept = ["accept", "content-type"].into_iter();
    let kept = kept.filter_map(|name| Some((name, call.headers.get(name)?)));
    let api = kept.fold(api.clone(), |api, (name, value)| api.header(name, value));
    let response = api.send(&call.method, target, &call.body).unwrap();
    let media_type = response.headers.get("content-type").unwrap_or("text/plain");
    let reply =
        Reply::text(response.status, response.body.clone()).header("Content-Type", media_type);
    match response.headers.get("audit-id") {
        Some(id) => reply.header("Audit-Id", id),
        None => reply,
    }
}

/// Passes each request on with its path and query rewritten. Gives a kubeconfig for it too.
pub fn rewriting_gateway(cluster: &Cluster, rewrite: fn(&Call) -> String) -> (Server, String) {
    let server = Server::start((Ipv4Addr::LOCALHOST, 0), Transport::Plain);
    let api = cluster.api.clone();
    server.set_answer(move |call| pass_on(&api, call, &rewrite(call)));
    let address = json!({"server": format!("http://{}", server.address)});
    let kubeconfig = cluster.kubeconfig_with("gateway", address, json!({}));
    (server, kubeconfig)
}
