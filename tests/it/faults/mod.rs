//! The cluster's worst day: no false green, no false alarm, no crash and no unbounded growth.

mod api_server;
mod backends;
mod freshness;
mod rollouts;
mod scarcity;

const OFTEN: [&str; 4] = ["--via", "direct", "--interval", "1s"];
