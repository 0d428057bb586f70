//! Checks the `Host` header on the plain port. That port has no authentication, so without the
//! check a web page could read it through DNS rebinding.

use std::net::IpAddr;

use axum::{extract::Request, middleware::Next, response::Response};
use http::{HeaderValue, StatusCode, header::HOST, uri::Authority};

use super::refusal;

/// A request without `Host` passes. Browsers always send it, so that request is not from a web
/// page.
pub async fn require_loopback(request: Request, next: Next) -> Response {
    if request.headers().get_all(HOST).iter().all(is_loopback) {
        return next.run(request).await;
    }
    refusal::with(StatusCode::FORBIDDEN, "this port answers only to localhost, 127.0.0.1 and [::1]")
}

fn is_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_hosts_are_accepted_on_any_port() {
        for host in ["localhost", "LOCALHOST:9000", "127.0.0.1:8080", "127.0.0.2", "[::1]:8080"] {
            assert!(is_loopback(&HeaderValue::from_static(host)), "{host}");
        }
        for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com:80", "", "a b"]
        {
            assert!(!is_loopback(&HeaderValue::from_static(host)), "{host}");
        }
    }
}
