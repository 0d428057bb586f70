//! A real Kubernetes control plane for each test, with real webhook servers, and no Docker or root.
//!
//! In: a test's description of its webhooks (`Hook`, `Pod`) and of their answers (`Reply`).
//! Out: a `Cluster` that the test can write to, and run admitwatch against.
//!
//! admitwatch predicts what the API server will do, so the tests compare it with a real one.
//!
//! ```ignore
//! use crate::harness::*;
//!
//! #[test]
//! fn a_404_closes_the_gate() {
//!     with_cluster(|cluster| {
//!         let hook = Hook::new("policy").replicas(2).install(cluster);
//!         assert!(hook.write().admitted());
//!
//!         hook.set_answer(|_| Reply::text(404, "not here"));
//!         assert!(hook.write().call_failed());
//!         let run = cluster.admitwatch(&["check", "-o", "json"]).run().expect_status(1);
//!         assert_eq!(codes(webhook(&run.json(), "policy")), ["path-not-found"]);
//!
//!         let serve = cluster.serve(&["--interval", "1s"]);
//!         hook.set_answer(Reply::allow);
//!         wait_until("the gate opens", || serve.get("/gate").status == 200);
//!     });
//! }
//! ```
//!
//! `with_cluster` and `isolated` run the test again in a process of its own, in new user, network,
//! mount and PID namespaces. So call one of them once, as the whole body of the test. Inside, every
//! port is free, no packet can leave, and no process outlives the test. A cluster takes seconds to
//! start: put many cases in one.
//!
//! There is no kubelet. A pod is a Pod object whose status the harness writes, and a `Server` on
//! its address.

mod access;
mod api;
mod audit;
mod browser;
mod certs;
mod cluster;
mod gateway;
mod hook;
pub mod http;
mod isolation;
mod kubelet;
mod network;
mod paste;
mod pod;
mod product;
mod program;
mod relay;
mod reply;
mod report;
mod requirements;
mod server;
mod terminal;
mod wait;

pub use serde_json::{Value, json};

pub use self::{
    access::*, api::*, audit::*, browser::*, certs::*, cluster::*, gateway::*, hook::*,
    isolation::*, network::*, paste::*, pod::*, product::*, program::*, relay::*, reply::*,
    report::*, requirements::*, server::*, terminal::*, wait::*,
};
