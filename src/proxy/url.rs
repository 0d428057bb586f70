//! The value of `--upstream`.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    str::FromStr,
};

use http::Uri;
use rustls::pki_types::ServerName;

#[derive(Clone, Debug)]
pub struct UpstreamUrl {
    pub is_tls: bool,
    pub authority: String,
    pub host: ServerName<'static>,
    pub port: u16,
}

impl UpstreamUrl {
    /// Whether this URL is obviously the proxy's own listener, which would make calls loop.
    pub fn points_at(&self, listener: SocketAddr) -> bool {
        let is_listener = |ip: IpAddr| {
            ip == listener.ip() || (ip.is_loopback() && listener.ip().is_unspecified())
        };
        self.port == listener.port() && address(&self.host.to_str()).is_some_and(is_listener)
    }
}

fn address(host: &str) -> Option<IpAddr> {
    if host == "localhost" { Some(Ipv4Addr::LOCALHOST.into()) } else { host.parse().ok() }
}

impl FromStr for UpstreamUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a URL such as https://127.0.0.1:9443";
        let url: Uri = text.parse().map_err(|_| EXPECTED)?;
        let (is_tls, authority) = match (url.scheme_str(), url.authority()) {
            (Some("https"), Some(authority)) => (true, authority),
            (Some("http"), Some(authority)) => (false, authority),
            _ => return Err(EXPECTED),
        };
        if url.path() != "/" || url.query().is_some() || authority.as_str().contains('@') {
            return Err("give only the scheme, host and port: each call keeps its own path");
        }
        let port = match authority.port_u16() {
            Some(port @ 1..) => port,
            None if authority.as_str() == authority.host() => {
                if is_tls {
                    443
                } else {
                    80
                }
            }
            _ => return Err("the port must be from 1 to 65535"),
        };
        let name = authority.host().trim_matches(['[', ']']);
        if !is_tls && !address(name).is_some_and(|ip| ip.is_loopback()) {
            return Err(
                "http:// is for loopback only, since reviews can hold Secrets; use https://",
            );
        }
        let host = ServerName::try_from(name.to_owned()).map_err(|_| EXPECTED)?;
        Ok(Self { is_tls, authority: authority.to_string(), host, port })
    }
}

impl std::fmt::Display for UpstreamUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}://{}", if self.is_tls { "https" } else { "http" }, self.authority)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upstream_is_tls_or_on_loopback_and_has_no_path() {
        let parse = |text: &str| {
            text.parse().map(|url: UpstreamUrl| (url.host.to_str().into_owned(), url.port))
        };
        assert_eq!(parse("https://hook.svc/"), Ok(("hook.svc".into(), 443)));
        assert_eq!(parse("http://[::1]:8080"), Ok(("::1".into(), 8080)));
        assert_eq!(parse("http://localhost"), Ok(("localhost".into(), 80)));
        for (bad, reason) in [
            ("127.0.0.1:9443", "expected a URL"),
            ("ftp://hook.svc", "expected a URL"),
            ("http://hook.svc", "loopback only"),
            ("http://localhost.example.com", "loopback only"),
            ("https://hook.svc/admit", "its own path"),
            ("https://user:word@hook.svc", "only the scheme"),
            ("https://hook.svc:99999", "port"),
        ] {
            assert!(parse(bad).unwrap_err().contains(reason), "{bad}");
        }
    }

    #[test]
    fn a_loop_is_recognised() {
        let url: UpstreamUrl = "https://localhost:7443".parse().unwrap();
        let points_at = |listener: &str| url.points_at(listener.parse().unwrap());
        assert!(points_at("0.0.0.0:7443") && points_at("127.0.0.1:7443"));
        assert!(!points_at("0.0.0.0:9443") && !points_at("127.0.0.2:7443"));
    }
}
