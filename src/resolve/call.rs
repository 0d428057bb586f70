//! The HTTPS request that the API server makes for a webhook, whichever backend it reaches.

use std::time::Duration;

use http::Uri;

use super::{Address, Walk};
use crate::{
    admission::review::Review,
    matching::{self, Match, Request},
    model::{
        ApiResource, Code, Destination, Finding, Kind, ObjectRef, Operation, Severity, Snapshot,
        Webhook,
    },
    tls::Trust,
};

#[derive(Clone, Debug)]
pub struct Call {
    /// What the certificate must be valid for.
    pub server_name: String,
    /// The Host header.
    pub authority: String,
    pub path: String,
    pub timeout: Duration,
    pub trust: Trust,
    /// Stands for `trust` when calls are compared.
    ca_bundle: Option<std::sync::Arc<[u8]>>,
    /// What to send, or why only a handshake is safe.
    pub review: Result<Review, String>,
    /// The backend is no endpoint of a Service, and the API server's way to it is not ours.
    pub external: bool,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        (&self.authority, &self.path, self.timeout, &self.ca_bundle, &self.review)
            == (&other.authority, &other.path, other.timeout, &other.ca_bundle, &other.review)
    }
}

impl Call {
    /// The call, and the address in its URL.
    pub(super) fn new(
        webhook: &Webhook,
        trust: Trust,
        review: Result<Review, String>,
    ) -> Walk<(Self, Address)> {
        let (address, authority, path) = match &webhook.destination {
            Destination::Service { service, port, path } => {
                let address = Address { host: format!("{}.{}.svc", service.name, service.namespace), port: *port };
                (address.clone(), address.to_string(), path.clone())
            }
            Destination::Url(url) => split(url).ok_or_else(|| {
                let fix = "Write clientConfig.url as https://HOST[:PORT]/PATH, with no user, query or fragment.";
                Box::new(Finding::new(Code::InvalidObject, format!("{url} is not a usable HTTPS URL."), fix))
            })?,
        };
        let call = Self {
            server_name: address.host.clone(),
            authority,
            path: clean(&path),
            timeout: webhook.timeout(),
            trust,
            ca_bundle: webhook.ca_bundle.clone().ok(),
            review,
            external: webhook.service().is_none(),
        };
        Ok((call, address))
    }

    pub fn path_and_query(&self) -> String {
        format!("{}?timeout={}s", self.path, self.timeout.as_secs())
    }
}

fn split(url: &str) -> Option<(Address, String, String)> {
    let url: Uri = url.replace(' ', "%20").parse().ok()?;
    let authority = url.authority().filter(|_| url.scheme_str() == Some("https"))?;
    let host = authority.host().trim_matches(['[', ']']).to_owned();
    Some((
        Address { host, port: authority.port_u16().unwrap_or(443) },
        authority.to_string(),
        url.path().to_owned(),
    ))
}

/// As Go's `path.Join` leaves it: no trailing slash, and no empty or dotted segments.
fn clean(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    format!("/{}", segments.join("/"))
}

/// Such a name resolves from a pod, so a probe can pass where the API server's call fails.
pub(super) fn cluster_name_in_url(call: &Call) -> Option<Finding> {
    let host = call.server_name.trim_end_matches('.');
    (host.ends_with(".svc") || host.contains(".svc.cluster.")).then(|| {
        let message = format!("The URL names {host}, which only cluster DNS knows. Most API servers do not use cluster DNS.");
        Finding::new(Code::DnsFailed, message, "Replace clientConfig.url with clientConfig.service.")
            .with_severity(Severity::Warning)
    })
}

/// The webhooks that a request to a pod's proxy subresource can meet on its way.
pub fn proxy_interceptors<'a>(
    pod: &ObjectRef,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = &'a Webhook> {
    let request = Request {
        subresource: "proxy".into(),
        namespace: Some(pod.namespace.clone()),
        name: pod.name.clone(),
        ..Request::new(ApiResource::new("", "v1", "pods", "Pod", true), Operation::Connect)
    };
    let webhooks = snapshot.webhooks.iter().map(|webhook| &**webhook);
    webhooks.filter(move |webhook| matching::matches(webhook, &request, snapshot) != Match::No)
}

pub(super) fn admission_delay(pod: &ObjectRef, snapshot: &Snapshot) -> Duration {
    let (mut in_series, mut side_by_side) = (Duration::ZERO, Duration::ZERO);
    for webhook in proxy_interceptors(pod, snapshot) {
        match webhook.id.kind {
            Kind::Mutating => in_series += webhook.timeout(),
            _ => side_by_side = side_by_side.max(webhook.timeout()),
        }
    }
    (in_series + side_by_side).min(Duration::from_secs(60))
}
