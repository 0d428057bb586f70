//! The connections of one listener, and the rules for closing them.
//!
//! One check of all connections each second enforces every time limit, so no request needs a timer.

use std::{collections::HashMap, net::IpAddr, time::Duration};

use tokio::{
    task::{AbortHandle, Id, JoinSet},
    time::Instant,
};

use super::activity::{Activity, ConnectionPhase};

/// The time limit for the handshake and the first request's headers.
const OPENING_LIMIT: Duration = Duration::from_secs(10);
/// The time limit for a request's body. No caller of a webhook waits longer than 30 s.
const RECEIVING_LIMIT: Duration = Duration::from_secs(35);
/// This is longer than the API server's idle timeout of 90 s, so the API server closes first. If we
/// closed first, a call that it was just sending would fail.
const IDLE_LIMIT: Duration = Duration::from_secs(120);
/// A client that takes this long to send its request is evicted before any idle connection.
const SLOW_CLIENT_THRESHOLD: Duration = Duration::from_secs(1);
/// How long a client has during shutdown to finish its headers or to read its answer.
const DRAINING_LIMIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct OpenConnections {
    tasks: JoinSet<()>,
    open: HashMap<Id, (IpAddr, Activity, AbortHandle)>,
}

impl OpenConnections {
    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn spawn(
        &mut self,
        client: IpAddr,
        activity: Activity,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        let handle = self.tasks.spawn(task);
        self.open.insert(handle.id(), (client, activity, handle));
    }

    /// Waits for a connection to end and removes it. Returns `None` if there are no connections.
    pub async fn reap(&mut self) -> Option<()> {
        let ended = self.tasks.join_next_with_id().await?;
        self.open.remove(&ended.map_or_else(|aborted| aborted.id(), |(id, ())| id));
        Some(())
    }

    /// Closes the connections that have been in their current phase for longer than its limit.
    pub fn close_timed_out(&mut self, draining: bool) {
        let now = Instant::now();
        for (_, activity, task) in self.open.values() {
            let (phase, lasted) = activity.at(now);
            let limit = match phase {
                ConnectionPhase::Handling => continue,
                ConnectionPhase::Receiving => RECEIVING_LIMIT,
                ConnectionPhase::Opening | ConnectionPhase::Idle if draining => DRAINING_LIMIT,
                ConnectionPhase::Opening => OPENING_LIMIT,
                ConnectionPhase::Idle => IDLE_LIMIT,
            };
            if lasted >= limit {
                task.abort();
            }
        }
    }

    /// Closes one connection of the client address that has the most: its slowest sender, or else the
    /// one that has been idle longest. Returns false if every connection is waiting for its handler.
    pub fn evict(&mut self) -> bool {
        let (now, mut connections_of) = (Instant::now(), HashMap::<_, usize>::new());
        self.open
            .values()
            .for_each(|(client, ..)| *connections_of.entry(*client).or_default() += 1);
        let candidates = self.open.iter().filter_map(|(id, (client, activity, _))| {
            let (phase, lasted) = activity.at(now);
            let slow = phase != ConnectionPhase::Idle && lasted >= SLOW_CLIENT_THRESHOLD;
            (phase != ConnectionPhase::Handling)
                .then_some(((connections_of.get(client), slow, lasted), *id))
        });
        let victim = candidates.max_by_key(|(rank, _)| *rank);
        victim.and_then(|(_, id)| self.open.remove(&id)).map(|(.., task)| task.abort()).is_some()
    }
}
