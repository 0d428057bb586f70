//! Which proxy leads to the API server, by the rules of Go's `httpproxy` package.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{address::HttpAddress, error::ClientError};

/// `proxy_url` is the kubeconfig's, and `variable` reads the environment.
pub(super) fn proxy_for(
    server: &HttpAddress,
    proxy_url: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<HttpAddress>, ClientError> {
    let either_case = |name: &str| {
        let names = [name.to_owned(), name.to_lowercase()];
        names.iter().find_map(|name| variable(name).filter(|value| !value.is_empty()))
    };
    // No error quotes the URL, because it can hold a password.
    let unusable = |why: &str| ClientError::Unconfigured(format!("the proxy's URL {why}"));
    let proxy = match proxy_url {
        Some(url) => Some(HttpAddress::parse(url).ok_or_else(|| unusable("does not parse"))?),
        None if is_exempt(server, &either_case("NO_PROXY").unwrap_or_default()) => None,
        // Go ignores a variable that does not parse.
        None => either_case(if server.has_tls() { "HTTPS_PROXY" } else { "HTTP_PROXY" })
            .and_then(|url| HttpAddress::parse(&url)),
    };
    match proxy.as_ref().map(|proxy| proxy.scheme.as_str()) {
        None | Some("http" | "https" | "socks5" | "socks5h") => Ok(proxy),
        Some(_) => Err(unusable("is not http, https or socks5")),
    }
}

fn is_exempt(server: &HttpAddress, no_proxy: &str) -> bool {
    let (host, no_proxy) = (server.host().to_lowercase(), no_proxy.to_lowercase());
    host == "localhost"
        || ip_address(&host).is_some_and(|ip| ip.is_loopback())
        || no_proxy.split(',').any(|entry| covers(entry.trim(), &host, server.port))
}

/// Whether one entry of `NO_PROXY` matches this host and port. A malformed entry matches nothing.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(range) = entry.parse::<IpNet>() {
        return ip_address(host).is_some_and(|ip| range.contains(&ip));
    }
    // The last colon of a bare IPv6 address does not start a port.
    let (name, only_port) = match entry.rsplit_once(':') {
        Some((name, port)) if !name.contains(':') || name.ends_with(']') => {
            (name.trim_matches(['[', ']']), port)
        }
        _ => (entry, ""),
    };
    if name.is_empty() || !(only_port.is_empty() || only_port == port.to_string()) {
        return false;
    }
    match (ip_address(name), ip_address(host)) {
        (None, None) => match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
            Some(parent) => host.ends_with(&format!(".{parent}")),
            None => host == name || host.ends_with(&format!(".{name}")),
        },
        (listed, ip) => listed == ip,
    }
}

fn ip_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_has_gos_forms() {
        for (server, exempting, others) in [
            (
                "https://API.corp.example",
                "*|a, * |corp.example|.corp.example,|*.CORP.example|api.corp.example:443",
                "|,|.|:443|orp.example|.api.corp.example|corp.example:80|*example|10.0.0.0/8",
            ),
            ("https://10.1.2.3:6443", "10.1.2.3|10.9.9.9/8|10.1.2.3:6443", "10.1.2.3:1|10.*|2.3"),
            ("https://[fd00::2]", "fd00:0::2|[fd00::2]:443|fd00::/8", "fd00::|[fd00::2]:1"),
        ] {
            let server = HttpAddress::parse(server).unwrap();
            exempting.split('|').for_each(|list| assert!(is_exempt(&server, list), "{list}"));
            others.split('|').for_each(|list| assert!(!is_exempt(&server, list), "{list}"));
        }
        for loopback in ["localhost:1", "127.8.0.1", "[::1]", "[::ffff:127.0.0.1]"] {
            assert!(is_exempt(&HttpAddress::parse(loopback).unwrap(), ""), "{loopback}");
        }
    }

    #[test]
    fn the_kubeconfig_comes_first_and_then_the_variable_of_the_servers_scheme() {
        for (server, own, variables, expected) in [
            ("https://api", None, "https_proxy=b HTTPS_PROXY=a:1 HTTP_PROXY=c", Ok(Some("a:1"))),
            ("https://api", None, "HTTPS_PROXY= https_proxy=socks5://b", Ok(Some("b:1080"))),
            ("https://api", None, "HTTP_PROXY=c ALL_PROXY=d", Ok(None)),
            ("http://api", None, "HTTPS_PROXY=a HTTP_PROXY=c", Ok(Some("c:80"))),
            ("https://api", None, "HTTPS_PROXY=a no_proxy=api", Ok(None)),
            ("https://api", None, "HTTPS_PROXY=a:port", Ok(None)),
            ("https://localhost", Some("https://e"), "NO_PROXY=*", Ok(Some("e:443"))),
            ("https://api", Some("ftp://e"), "", Err(())),
        ] {
            let variable = |name: &str| {
                let mut all = variables.split(' ').filter_map(|pair| pair.split_once('='));
                all.find(|(own, _)| *own == name).map(|(_, value)| value.to_owned())
            };
            let proxy = proxy_for(&HttpAddress::parse(server).unwrap(), own, variable);
            let shown = proxy.map(|proxy| proxy.map(|proxy| proxy.to_string())).map_err(drop);
            assert_eq!(shown, expected.map(|proxy| proxy.map(String::from)), "{variables}");
        }
    }
}
