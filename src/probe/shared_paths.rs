//! Lets one test of the API server's path stand for other pods on the same node and port.
//!
//! A firewall or a broken tunnel usually affects all such pods alike, and each test costs the API
//! server a TLS handshake.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use crate::resolve::Target;

/// When the table is full, successes that are older than this are dropped to make room.
const RETENTION: Duration = Duration::from_secs(3600);
const MAX_PATHS: usize = 8192;

/// When the API server last reached some pod on a node and port, unless a later try has failed.
#[derive(Default)]
pub struct SharedPaths(Mutex<HashMap<(String, u16), Instant>>);

impl SharedPaths {
    pub fn has_worked_within(&self, target: &Target, age: Duration) -> bool {
        let paths = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        key(target).and_then(|key| paths.get(&key)).is_some_and(|at| at.elapsed() <= age)
    }

    pub fn record(&self, target: &Target, was_reached: bool) {
        let Some(key) = key(target) else { return };
        let mut paths = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        paths.remove(&key);
        if paths.len() >= MAX_PATHS {
            paths.retain(|_, at| at.elapsed() < RETENTION);
        }
        if was_reached && paths.len() < MAX_PATHS {
            paths.insert(key, Instant::now());
        }
    }
}

fn key(target: &Target) -> Option<(String, u16)> {
    Some((target.node.clone().filter(|_| target.has_plain_route)?, target.address.port))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::json;

    use super::*;
    use crate::{fixture, resolve::Resolver};

    #[tokio::test(start_paused = true)]
    async fn only_a_recent_success_on_the_same_node_and_port_stands_for_a_plain_pod() {
        let snapshot = fixture::installed(
            &json!({}),
            &[fixture::service(&json!({})), fixture::slice("https", &["10.0.0.1"])],
        );
        let any = Resolver::default()
            .plans(&snapshot, |_| true, &HashSet::new())
            .remove(0)
            .targets
            .remove(0);
        let pod = |node: &str, port, has_plain_route| {
            let mut target =
                Target { node: Some(node.into()), has_plain_route, ..Target::clone(&any) };
            target.address.port = port;
            target
        };
        let (paths, age, tested) =
            (SharedPaths::default(), Duration::from_secs(30), pod("a", 8443, true));
        paths.record(&tested, true);
        assert!(paths.has_worked_within(&tested, age));
        for other in [pod("b", 8443, true), pod("a", 9443, true), pod("a", 8443, false)] {
            assert!(!paths.has_worked_within(&other, age), "{other:?}");
        }
        tokio::time::advance(2 * age).await;
        assert!(!paths.has_worked_within(&tested, age));
        paths.record(&tested, false);
        assert!(!paths.has_worked_within(&tested, RETENTION));
    }
}
