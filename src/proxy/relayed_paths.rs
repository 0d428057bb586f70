//! The values of `--relay-path`.
//!
//! The webhook sees every call come from loopback, and may trust such callers with its debug or
//! admin paths. So the proxy relays only the listed paths, if any are listed.

use std::str::FromStr;

#[derive(Clone, Debug, PartialEq)]
pub enum RelayedPath {
    Exactly(String),
    StartingWith(String),
}

impl RelayedPath {
    pub fn matches(&self, path: &str) -> bool {
        match self {
            Self::Exactly(listed) => path == listed,
            Self::StartingWith(start) => {
                path.strip_prefix(start).is_some_and(|_| !may_lead_elsewhere(path))
            }
        }
    }
}

/// Whether a server might decode or clean the path into one that starts differently.
fn may_lead_elsewhere(path: &str) -> bool {
    path.contains(['%', '\\', ';']) || path.split('/').any(|segment| segment == "..")
}

impl FromStr for RelayedPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let start = text.strip_suffix('*');
        let path = start.unwrap_or(text);
        if !path.starts_with('/')
            || path.contains(['*', '?', '#'])
            || path.parse::<http::Uri>().is_err()
        {
            return Err("expected a path such as /validate, or its start, such as '/validate/*'");
        }
        Ok(match start {
            Some(start) => Self::StartingWith(start.to_owned()),
            // The API server drops the trailing slash of a configured path.
            None => Self::Exactly(
                path.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(path).to_owned(),
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_leads_out_of_a_listed_path() {
        let matches = |listed: &str, path| listed.parse::<RelayedPath>().unwrap().matches(path);
        assert!(
            matches("/", "/")
                && matches("/admit/", "/admit")
                && matches("/validate/*", "/validate/fail")
        );
        assert!(
            !matches("/", "/debug")
                && !matches("/admit", "/admit/x")
                && !matches("/validate/*", "/validated")
        );
        for path in [
            "/validate/../debug",
            "/validate/%2e%2e/debug",
            "/validate/..;/debug",
            r"/validate/..\debug",
        ] {
            assert!(!matches("/validate/*", path), "{path}");
        }
        for bad in ["", "admit", "/a*/b", "/a?b", "/a b"] {
            assert!(bad.parse::<RelayedPath>().is_err(), "{bad}");
        }
    }
}
