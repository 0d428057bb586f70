//! One replica of a test webhook: a Pod object, and a server on its address.

use std::{net::IpAddr, sync::Arc};

use serde_json::{Value, json};

use super::{
    Answer, Call, Cluster, NODE, Reply, Sender, Server, Transport, drop_packets, merge,
    pod_address, pod_address_v6,
};

/// Where a replica listens. Its container declares this port under the name "https".
pub const POD_PORT: u16 = 8443;

/// A ready pod that serves its `Hook`'s certificate and answer, unless told otherwise.
#[derive(Clone)]
pub struct Pod {
    pub address: IpAddr,
    ready: bool,
    /// `None` where nothing listens.
    port: Option<u16>,
    transport: Option<Transport>,
    answer: Option<Answer>,
    dropped: Option<Sender>,
    changes: Value,
}

impl Default for Pod {
    fn default() -> Self {
        Self {
            address: pod_address(),
            ready: true,
            port: Some(POD_PORT),
            transport: None,
            answer: None,
            dropped: None,
            changes: json!({}),
        }
    }
}

impl Pod {
    pub fn ipv6(self) -> Self {
        Self { address: pod_address_v6(), ..self }
    }

    pub fn not_ready(self) -> Self {
        Self { ready: false, ..self }
    }

    pub fn not_listening(self) -> Self {
        Self { port: None, ..self }
    }

    pub fn listening_on(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    pub fn transport(self, transport: impl Into<Transport>) -> Self {
        Self { transport: Some(transport.into()), ..self }
    }

    pub fn answer(self, answer: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        Self { answer: Some(Arc::new(answer)), ..self }
    }

    pub fn drops_packets_of(self, sender: Sender) -> Self {
        Self { dropped: Some(sender), ..self }
    }

    /// A merge patch for the Pod object: its metadata, spec or status.
    pub fn with(mut self, changes: Value) -> Self {
        merge(&mut self.changes, changes);
        self
    }

    pub(super) fn start(
        self,
        cluster: &Cluster,
        (namespace, name): (&str, &str),
        transport: &Transport,
        answer: &Answer,
    ) -> Replica {
        let transport = self.transport.unwrap_or_else(|| transport.clone());
        let server = Server::start((self.address, self.port.unwrap_or(POD_PORT)), transport);
        let answer = self.answer.unwrap_or_else(|| answer.clone());
        server.set_answer(move |call| answer(call));
        if self.port.is_none() {
            server.stop();
        }
        if let Some(sender) = self.dropped {
            drop_packets(sender, self.address);
        }
        let mut object = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "namespace": namespace, "labels": {"app": "webhook"}},
            "spec": {"nodeName": NODE, "containers": [{
                "name": "webhook", "image": "webhook:1",
                "ports": [{"name": "https", "containerPort": POD_PORT}],
            }]},
            "status": {
                "phase": "Running", "podIP": self.address, "podIPs": [{"ip": self.address}],
                "conditions": readiness(self.ready),
            },
        });
        merge(&mut object, self.changes);
        cluster.create(&object);
        Replica { pod: cluster.patch_status(&object, object["status"].clone()), server }
    }
}

/// A pod's `status.conditions`.
pub fn readiness(ready: bool) -> Value {
    json!([{"type": "Ready", "status": if ready { "True" } else { "False" }}])
}

pub struct Replica {
    pub pod: Value,
    pub server: Server,
}
