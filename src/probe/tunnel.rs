//! The route through a port-forward. It ends in the pod itself, so it shows the certificate, which
//! pods/proxy hides, and says nothing of the API server's path.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::Portforwarder};
use rustls::ClientConfig;
use tokio::time::{Instant, timeout};

use super::{
    Fault, Observed,
    message::Ask,
    relay::{Relay, api_server_fault},
    session::{HANDSHAKE_LIMIT, Session},
};
use crate::model::{Code, text};

const SUBRESOURCE: &str = "pods/portforward";
/// The kubelet's reason can come just after the stream has closed.
const REASON_DEADLINE: Duration = Duration::from_millis(300);

/// How far a look through the tunnel got.
pub enum Look {
    /// The certificate holds, and whether the server also answered a request.
    Verified { answers: bool },
    /// The backend is at fault, in a way that the API server would meet too.
    Broken(Fault),
    /// The handshake failed, which may also be the tunnel's doing.
    Cut(Fault),
    /// The tunnel opened, and nothing came through it.
    Stalled,
    /// The tunnel does not work, or is not ours to use.
    Unavailable(Fault),
}

struct Tunnel(Portforwarder);

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub async fn look(relay: Relay<'_>, tls: &ClientConfig, observed: &mut Observed) -> Look {
    let (call, port) = (&relay.target.call, relay.target.address.port);
    // A WebSocket and a handshake through it are many round trips.
    let patience = call.timeout.min(HANDSHAKE_LIMIT) + relay.allowance() + 4 * relay.round_trip;
    let started = Instant::now();
    let mut tunnel = match open(relay, patience, observed).await {
        Ok(tunnel) => tunnel,
        Err(fault) => return Look::Unavailable(fault),
    };
    let (Some(stream), Some(reason)) = (tunnel.0.take_stream(port), tunnel.0.take_error(port))
    else {
        return Look::Unavailable(Fault::inconclusive("The port-forward has no stream."));
    };
    let left = patience.saturating_sub(started.elapsed()).max(call.timeout.min(HANDSHAKE_LIMIT));
    let opened = Session::open(stream, tls, call, left, observed).await;
    let stalled = observed.phases.tls.take().is_some_and(|took| took >= left);
    let fault = match opened {
        Ok(session) => {
            let patience = left.max(call.timeout);
            match session.send(&Ask::get("/"), call, patience, &mut Observed::default()).await {
                Err(fault) if fault.code == Code::ClientCertRequired => return Look::Broken(fault),
                sent => {
                    return Look::Verified {
                        answers: !sent.is_err_and(|fault| fault.code == Code::ResponseTimeout),
                    };
                }
            };
        }
        Err(fault) if fault.code == Code::TlsHandshakeFailed => fault,
        Err(fault) => return Look::Broken(fault),
    };
    match timeout(REASON_DEADLINE, reason).await {
        Ok(Some(reason)) => Look::Unavailable(failed(&reason)),
        _ if stalled => Look::Stalled,
        _ => Look::Cut(fault),
    }
}

fn failed(cause: &str) -> Fault {
    Fault::inconclusive(format!("The port-forward fails: {}.", text::excerpt(cause, 300)))
}

async fn open(
    relay: Relay<'_>,
    patience: Duration,
    observed: &mut Observed,
) -> Result<Tunnel, Fault> {
    let pods = Api::<Pod>::namespaced(relay.client.clone(), &relay.pod.namespace);
    match timeout(patience, pods.portforward(&relay.pod.name, &[relay.target.address.port])).await {
        Ok(Ok(forwarder)) => Ok(Tunnel(forwarder)),
        Ok(Err(kube::Error::Api(status))) => {
            Err(api_server_fault(status.code, &status.message, SUBRESOURCE, observed)
                .filter(|fault| fault.code == Code::ProbeInconclusive)
                .unwrap_or_else(|| failed(&status.message)))
        }
        Ok(Err(error)) => Err(failed(&text::root_cause(&error))),
        Err(_) => Err(failed(&format!("no reply within {}", text::duration(patience)))),
    }
}
