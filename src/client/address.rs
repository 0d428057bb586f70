//! The URL of an API server or of a proxy, read as leniently as Go reads it.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Uri, uri::Authority};
use percent_encoding::percent_decode_str;

/// The URL can hold a password. So this type has no `Debug`, and its `Display` shows only the host
/// and the port.
#[derive(Clone)]
pub(super) struct HttpAddress {
    /// In lower case.
    pub scheme: String,
    /// Without the user and the password.
    pub authority: Authority,
    pub port: u16,
    /// Empty, or with a slash at its start and none at its end.
    pub path: String,
    pub login: Option<Login>,
}

#[derive(Clone)]
pub(super) struct Login {
    pub user: String,
    pub password: String,
}

impl HttpAddress {
    /// A URL without a scheme is an http one. The query and the fragment are dropped.
    pub fn parse(url: &str) -> Option<Self> {
        let url = url.trim().split(['?', '#']).next()?;
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (authority, path) = rest.split_at_checked(rest.find('/').unwrap_or(rest.len()))?;
        let (login, authority) = match authority.rsplit_once('@') {
            Some((login, authority)) => (Some(Login::parse(login)), authority),
            None => (None, authority),
        };
        let (scheme, authority) =
            (scheme.to_ascii_lowercase(), Authority::try_from(authority).ok()?);
        let port = match authority.as_str().strip_prefix(authority.host())? {
            "" | ":" if scheme == "https" => 443,
            "" | ":" if scheme.starts_with("socks") => 1080,
            "" | ":" => 80,
            port => port.strip_prefix(':')?.parse().ok()?,
        };
        let path = path.trim_end_matches('/').to_owned();
        let address = Self { scheme, authority, port, path, login };
        (!address.host().is_empty() && address.uri("/").is_ok()).then_some(address)
    }

    /// An IPv6 address comes without its brackets.
    pub fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub fn has_tls(&self) -> bool {
        self.scheme == "https"
    }

    pub fn uri(&self, path_and_query: &str) -> http::Result<Uri> {
        Uri::builder()
            .scheme(self.scheme.as_str())
            .authority(self.authority.clone())
            .path_and_query(format!("{}{path_and_query}", self.path))
            .build()
    }
}

impl fmt::Display for HttpAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.authority.host(), self.port)
    }
}

impl Login {
    fn parse(escaped: &str) -> Self {
        let (user, password) = escaped.split_once(':').unwrap_or((escaped, ""));
        let plain = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Self { user: plain(user), password: plain(password) }
    }

    /// The value of an `Authorization` or `Proxy-Authorization` header.
    pub fn header(&self) -> Option<HeaderValue> {
        let encoded = BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password));
        let mut header = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
        header.set_sensitive(true);
        Some(header)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_a_port_and_a_prefix_and_keeps_its_login_apart() {
        for (url, shown, version) in [
            ("HTTPS://api", "api:443", "https://api/version"),
            ("localhost:8001", "localhost:8001", "http://localhost:8001/version"),
            ("https://[::1]:6443/k8s/c-1/?a#b", "[::1]:6443", "https://[::1]:6443/k8s/c-1/version"),
            ("socks5://me:p@ss@proxy", "proxy:1080", "socks5://proxy/version"),
        ] {
            let address = HttpAddress::parse(url).unwrap();
            assert_eq!(address.to_string(), shown);
            assert_eq!(address.uri("/version").unwrap(), version);
        }
        let login = HttpAddress::parse("me%40corp:p@s:s%2F@proxy").unwrap().login.unwrap();
        assert_eq!((login.user.as_str(), login.password.as_str()), ("me@corp", "p@s:s/"));
        for url in ["", "/", "https://", ":80", "api:99999", "api:port", "a b", "[::1", "a b://c"] {
            assert!(HttpAddress::parse(url).is_none(), "{url}");
        }
    }

    proptest::proptest! {
        #[test]
        fn what_parses_can_be_requested(url in r"(https?://)?[a1:@/\[\]%.?é ]{0,12}") {
            if let Some(address) = HttpAddress::parse(&url) {
                assert!(address.uri("/version").unwrap().path().ends_with("/version"));
            }
        }
    }
}
