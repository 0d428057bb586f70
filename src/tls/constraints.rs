//! Name constraints, which limit the names that a CA may issue certificates for.

use std::net::IpAddr;

use x509_parser::extensions::{GeneralName, GeneralSubtree, NameConstraints};

use super::names::Name;

#[derive(Debug, Default)]
pub struct Constraints {
    permitted: Vec<Subtree>,
    excluded: Vec<Subtree>,
    /// Whether it also constrains a type of name that Go does not evaluate, such as directory
    /// names.
    pub partly_understood: bool,
}

#[derive(Debug)]
enum Subtree {
    Dns(String),
    /// An address followed by its mask.
    Ip(Vec<u8>),
    Uri(String),
    Email(String),
}

impl Constraints {
    pub fn new(extension: &NameConstraints<'_>) -> Self {
        let mut partly_understood = false;
        let mut read = |subtrees: &Option<Vec<GeneralSubtree<'_>>>| {
            let all = subtrees.as_deref().unwrap_or_default();
            let understood: Vec<_> = all.iter().filter_map(Subtree::new).collect();
            partly_understood |= understood.len() < all.len();
            understood
        };
        let permitted = read(&extension.permitted_subtrees);
        let excluded = read(&extension.excluded_subtrees);
        Self { permitted, excluded, partly_understood }
    }

    pub fn len(&self) -> usize {
        self.permitted.len() + self.excluded.len()
    }

    /// Permitted subtrees restrict only the types of name that they list. For example, a list of
    /// DNS subtrees allows any IP address.
    pub fn allow(&self, name: &Name) -> bool {
        let mut permitting = self.permitted.iter().filter_map(|s| s.holds(name)).peekable();
        (permitting.peek().is_none() || permitting.any(|holds| holds))
            && !self.excluded.iter().any(|subtree| subtree.excludes(name))
    }
}

impl Subtree {
    fn new(subtree: &GeneralSubtree<'_>) -> Option<Self> {
        match subtree.base {
            GeneralName::DNSName(domain) => Some(Self::Dns(domain.into())),
            GeneralName::IPAddress(range) => Some(Self::Ip(range.into())),
            GeneralName::URI(domain) => Some(Self::Uri(domain.into())),
            GeneralName::RFC822Name(mailbox) => Some(Self::Email(mailbox.into())),
            _ => None,
        }
    }

    /// Whether the name is in this subtree. `None` if it is of another type.
    fn holds(&self, name: &Name) -> Option<bool> {
        Some(match (self, name) {
            (Self::Dns(domain), Name::Dns(name)) => in_domain(name, domain),
            (Self::Ip(range), Name::Ip(IpAddr::V4(ip))) => in_range(&ip.octets(), range),
            (Self::Ip(range), Name::Ip(IpAddr::V6(ip))) => in_range(&ip.octets(), range),
            (Self::Uri(domain), Name::Uri(uri)) => {
                uri_domain(uri).is_some_and(|host| in_domain(&host, domain))
            }
            (Self::Email(constraint), Name::Email(address)) => in_mailboxes(address, constraint),
            _ => return None,
        })
    }

    fn excludes(&self, name: &Name) -> bool {
        let may_stand_for_it = match (self, name) {
            (Self::Dns(domain), Name::Dns(pattern)) => pattern
                .strip_prefix("*.")
                .zip(domain.split_once('.'))
                .is_some_and(|(parent, (_, rest))| parent.eq_ignore_ascii_case(rest)),
            (Self::Uri(_), Name::Uri(uri)) => uri_domain(uri).is_none(),
            _ => false,
        };
        may_stand_for_it || self.holds(name) == Some(true)
    }
}

/// A domain with a leading dot matches only its subdomains. An empty domain matches every name.
fn in_domain(name: &str, domain: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.strip_suffix(&domain.to_ascii_lowercase()).is_some_and(|front| {
        domain.is_empty() || domain.starts_with('.') || front.is_empty() || front.ends_with('.')
    })
}

fn in_range(address: &[u8], range: &[u8]) -> bool {
    let (network, mask) = range.split_at(range.len() / 2);
    network.len() == address.len()
        && address.iter().zip(network).zip(mask).all(|((a, n), mask)| a & mask == n & mask)
}

fn uri_domain(uri: &str) -> Option<String> {
    let uri: http::Uri = uri.parse().ok()?;
    let host = uri.scheme().and(uri.host())?;
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_err().then(|| host.to_owned())
}

fn in_mailboxes(address: &str, constraint: &str) -> bool {
    match (address.rsplit_once('@'), constraint.rsplit_once('@')) {
        (Some((user, host)), Some((only_user, only_host))) => {
            user == only_user && host.eq_ignore_ascii_case(only_host)
        }
        (Some((_, host)), None) => in_domain(host, constraint),
        (None, _) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subtree_permits_and_excludes_names_of_its_own_form() {
        let dns = |name: &str| Name::Dns(name.into());
        let uri = |name: &str| Name::Uri(name.into());
        let email = |name: &str| Name::Email(name.into());
        let ip = |name: &str| Name::Ip(name.parse().unwrap());
        let ten = GeneralName::IPAddress(&[10, 0, 0, 0, 255, 0, 0, 0]);
        // Each case is a subtree, a name, whether the name is allowed if the subtree is permitted,
        // and whether it is allowed if the subtree is excluded.
        for (base, name, permitted, unexcluded) in [
            (GeneralName::DNSName("ns.svc"), dns("a.NS.svc"), true, false),
            (GeneralName::DNSName("ns.svc"), dns("ns.svc"), true, false),
            (GeneralName::DNSName(".ns.svc"), dns("ns.svc"), false, true),
            (GeneralName::DNSName("ns.svc"), dns("a.dns.svc"), false, true),
            (GeneralName::DNSName("a.ns.svc"), dns("*.ns.svc"), false, false),
            (GeneralName::DNSName(""), dns("a"), true, false),
            (GeneralName::DNSName("svc"), ip("10.0.0.1"), true, true),
            (ten.clone(), ip("10.1.2.3"), true, false),
            (ten.clone(), ip("11.1.2.3"), false, true),
            (ten.clone(), ip("::1"), false, true),
            (GeneralName::URI("local"), uri("spiffe://cluster.local/ns/a"), true, false),
            (GeneralName::URI("local"), uri("urn:example:a"), false, false),
            (GeneralName::RFC822Name("example.com"), email("a@example.com"), true, false),
            (GeneralName::RFC822Name("a@example.com"), email("b@example.com"), false, true),
        ] {
            let subtrees = Some(vec![GeneralSubtree { base: base.clone() }]);
            let allows = |permitted_subtrees, excluded_subtrees| {
                Constraints::new(&NameConstraints { permitted_subtrees, excluded_subtrees })
                    .allow(&name)
            };
            let got = (allows(subtrees.clone(), None), allows(None, subtrees));
            assert_eq!(got, (permitted, unexcluded), "{name} under {base}");
        }
    }
}
