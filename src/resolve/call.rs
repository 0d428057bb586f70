//! The HTTPS request that the API server makes for a webhook, whichever backend it reaches.

use std::{fmt, net::Ipv6Addr, sync::Arc, time::Duration};

use http::Uri;

use super::review::NoReview;
use crate::{
    admission::review::Review,
    model::{Code, Destination, Finding, Severity, Webhook},
    tls::Trust,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.parse::<Ipv6Addr>() {
            Ok(ip) => write!(f, "[{ip}]:{}", self.port),
            Err(_) => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    /// What the certificate must be valid for.
    pub server_name: String,
    /// The Host header.
    pub authority: String,
    pub path: String,
    pub timeout: Duration,
    pub trust: Trust,
    /// `trust` cannot be compared, so calls are compared by the bundle that it was made from.
    ca_bundle: Option<Arc<[u8]>>,
    /// What to send, or why only a handshake is safe.
    pub review: Result<Arc<Review>, NoReview>,
    /// The backend is the host of a URL or an ExternalName. The API server may reach it by another
    /// network than we do.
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
        review: Result<Arc<Review>, NoReview>,
    ) -> Result<(Self, Address), Box<Finding>> {
        let (address, authority, path) = match &webhook.destination {
            Destination::Service { service, port, path } => {
                let address = Address { host: format!("{}.{}.svc", service.name, service.namespace), port: *port };
                (address.clone(), address.to_string(), path.clone())
            }
            Destination::Url(url) => split(url).ok_or_else(|| {
                let fix = "Write clientConfig.url as https://HOST[:PORT]/PATH, with no user, query or fragment.";
                Box::new(Finding::new(Code::InvalidObject, format!("{} is not a usable HTTPS URL.", webhook.destination), fix))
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

/// The address, the authority and the path.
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

/// Normalises the path as Go's `path.Join` does: no trailing slash, and no empty, `.` or `..`
/// segments.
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

/// Warns of a URL with a `.svc` name. It resolves in a pod, so a probe can work where the API server's
/// call fails.
pub(super) fn cluster_name_in_url(call: &Call) -> Option<Finding> {
    let host = call.server_name.trim_end_matches('.');
    (host.ends_with(".svc") || host.contains(".svc.cluster.")).then(|| {
        let message = format!("The URL names {host}, which only cluster DNS knows. Most API servers do not use cluster DNS.");
        Finding::new(Code::DnsFailed, message, "Replace clientConfig.url with clientConfig.service.")
            .with_severity(Severity::Warning)
    })
}
