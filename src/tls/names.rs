//! Subject alternative names, and whether they cover a host.

use std::{fmt, net::IpAddr};

use x509_parser::extensions::GeneralName;

#[derive(Clone, Debug, PartialEq)]
pub enum Name {
    Dns(String),
    Ip(IpAddr),
    Uri(String),
    Email(String),
}

impl Name {
    /// `None` for the types of name that Go ignores.
    pub fn parse(name: &GeneralName<'_>) -> Result<Option<Self>, &'static str> {
        const MALFORMED: &str = "one of its alternative names is malformed";
        let ascii = |text: &str| text.is_ascii().then(|| text.to_owned()).ok_or(MALFORMED);
        Ok(Some(match name {
            GeneralName::DNSName(name) => Self::Dns(ascii(name)?),
            GeneralName::URI(uri) => Self::Uri(ascii(uri)?),
            GeneralName::RFC822Name(address) => Self::Email(ascii(address)?),
            GeneralName::IPAddress(bytes) => Self::Ip(ip_address(bytes).ok_or(MALFORMED)?),
            GeneralName::Invalid(tag, _) if matches!(tag.0, 1 | 2 | 6) => return Err(MALFORMED),
            _ => return Ok(None),
        }))
    }

    /// An IP address matches only an IP name, never a DNS name with the same text.
    pub fn covers(&self, host: &str) -> bool {
        match (self, host.trim_matches(['[', ']']).parse::<IpAddr>()) {
            (Self::Ip(address), Ok(wanted)) => address.to_canonical() == wanted.to_canonical(),
            (Self::Dns(pattern), Err(_)) => dns_name_covers(pattern, host),
            _ => false,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Dns(text) | Self::Uri(text) | Self::Email(text) => f.write_str(text),
        }
    }
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// A wildcard matches the whole first label. If either side is not a valid host name, the two are
/// compared as plain text.
fn dns_name_covers(pattern: &str, host: &str) -> bool {
    let bare_host = host.strip_suffix('.').unwrap_or(host);
    let parent = pattern.strip_prefix("*.");
    if !is_host_name(bare_host) || !is_host_name(parent.unwrap_or(pattern)) {
        return !bare_host.is_empty() && pattern.eq_ignore_ascii_case(host);
    }
    match parent {
        Some(parent) => {
            bare_host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(parent))
        }
        None => pattern.eq_ignore_ascii_case(bare_host),
    }
}

fn is_host_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    name.split('.').all(|l| !l.is_empty() && !l.starts_with('-') && l.chars().all(allowed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dns_names_cover_what_they_cover_in_go() {
        for (pattern, host, covered) in [
            ("hook.ns.svc", "hook.ns.svc", true),
            ("HOOK.ns.svc", "hook.NS.svc", true),
            ("hook.ns.svc", "hook.ns.svc.", true),
            ("hook.ns.svc.", "hook.ns.svc", false),
            ("hook.ns.svc.cluster.local", "hook.ns.svc", false),
            ("*.ns.svc", "hook.ns.svc", true),
            ("*.svc", "hook.ns.svc", false),
            ("*.ns.svc", "ns.svc", false),
            ("*.*.svc", "hook.ns.svc", false),
            ("h*.ns.svc", "hook.ns.svc", false),
            ("*", "localhost", false),
            ("10.0.0.1", "10.0.0.1", false),
            ("", "", false),
        ] {
            assert_eq!(Name::Dns(pattern.into()).covers(host), covered, "{pattern} for {host}");
        }
    }

    #[test]
    fn addresses_are_compared_as_numbers() {
        let name = |address: &str| Name::Ip(address.parse().unwrap());
        assert!(name("::1").covers("[0:0::1]"));
        assert!(name("::ffff:10.0.0.1").covers("10.0.0.1"));
        assert!(!name("10.0.0.1").covers("10.0.0.2"));
    }
}
