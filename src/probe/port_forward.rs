//! The route through a port-forward. It ends in the pod itself, so it shows the certificate, which
//! `pods/proxy` hides. It shows nothing of the API server's network path.

use std::time::Duration;

use kube::api::Portforwarder;
use rustls::ClientConfig;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    message::HttpRequest,
    observation::{PortForwardResult, ProbeDetails},
    pod_proxy::{BUSY_DEADLINE, PodProxy, api_server_problem},
    session::{HANDSHAKE_LIMIT, Session},
};
use crate::{
    client::ClientError,
    model::{Code, Problem, Unknown, UnknownReason, text},
};

/// The kubelet's error message can come just after it has closed the stream.
const ERROR_DEADLINE: Duration = Duration::from_millis(300);

/// Ends the port-forward's task when it is dropped.
struct PortForward(Portforwarder);

impl Drop for PortForward {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// `ping_ended` is cancelled once the API server's own attempt to reach the pod has ended.
pub async fn check_certificate(
    proxy: PodProxy<'_>,
    tls: &ClientConfig,
    ping_ended: &CancellationToken,
    details: &mut ProbeDetails,
) -> PortForwardResult {
    let (call, port) = (&proxy.target.call, proxy.target.address.port);
    let handshake_limit = call.timeout.min(HANDSHAKE_LIMIT);
    // Opening a WebSocket, and a TLS handshake through it, take many round trips.
    let time_limit = handshake_limit + proxy.extra_time() + 4 * proxy.round_trip;
    let started = Instant::now();
    let mut forward = match open(proxy, time_limit, details).await {
        Ok(forward) => forward,
        Err(unknown) => return PortForwardResult::Unavailable(unknown),
    };
    let (Some(stream), Some(kubelet_error)) =
        (forward.0.take_stream(port), forward.0.take_error(port))
    else {
        return PortForwardResult::Unavailable(failed("it has no stream"));
    };
    let left = time_limit.saturating_sub(started.elapsed()).max(handshake_limit);
    let opened = Session::open(stream, tls, call, left, details).await;
    // The time of a handshake through a port-forward says nothing of the webhook, so it is not kept.
    let stalled = details.timings.tls.take().is_some_and(|took| took >= left);
    let fault = match opened {
        Ok(session) => {
            // Send a request only to find out whether the server requires a client certificate, or
            // whether the ping is late because the server hangs. In other cases it would only fill
            // the server's log.
            if !details.asked_for_client_certificate
                && timeout(proxy.extra_time(), ping_ended.cancelled()).await.is_ok()
            {
                let _ = session.close().await;
                return PortForwardResult::Verified { answers: true };
            }
            let (request, unused) = (HttpRequest::ping(), &mut ProbeDetails::default());
            return match session.send(&request, call, left.max(call.timeout), unused).await {
                Err(problem) if problem.is(Code::ClientCertRequired) => {
                    PortForwardResult::Refused(problem)
                }
                sent => PortForwardResult::Verified {
                    answers: !sent.is_err_and(|p| p.is(Code::ResponseTimeout)),
                },
            };
        }
        Err(Problem::Fault(fault)) if fault.code == Code::TlsHandshakeFailed => fault,
        Err(problem) => return PortForwardResult::Refused(problem),
    };
    match timeout(ERROR_DEADLINE, kubelet_error).await {
        Ok(Some(error)) if error.to_lowercase().contains("connection refused") => {
            PortForwardResult::NothingListens
        }
        Ok(Some(error)) => PortForwardResult::Unavailable(failed(&error)),
        _ if stalled => PortForwardResult::Stalled,
        _ => PortForwardResult::HandshakeFailed(fault),
    }
}

fn failed(cause: &str) -> Unknown {
    Unknown::new(
        UnknownReason::RouteFailed,
        format!("The port-forward fails: {}.", text::excerpt(cause, 300)),
    )
}

async fn open(
    proxy: PodProxy<'_>,
    time_limit: Duration,
    details: &mut ProbeDetails,
) -> Result<PortForward, Unknown> {
    let give_up = Instant::now() + BUSY_DEADLINE;
    let opened = loop {
        let opening = proxy.client.port_forward(proxy.pod, proxy.target.address.port);
        match timeout(time_limit, opening).await {
            Ok(Err(ClientError::Status(busy))) if busy.code == 429 => {
                let asked = busy.details.as_ref().map_or(0, |details| details.retry_after_seconds);
                let pause = Duration::from_secs(asked.max(1).into());
                if pause > give_up.saturating_duration_since(Instant::now()) {
                    let detail = "The API server is too busy for a port-forward.";
                    return Err(Unknown::new(UnknownReason::ApiServerUnavailable, detail));
                }
                sleep(pause).await;
            }
            opened => break opened,
        }
    };
    match opened {
        Ok(Ok(forwarder)) => Ok(PortForward(forwarder)),
        Ok(Err(ClientError::Status(status))) => {
            match api_server_problem(&status, proxy.pod, "pods/portforward", details) {
                Some(Problem::Unknown(unknown)) => Err(unknown),
                // Here the API server dials the kubelet, so a failure says nothing of the webhook.
                Some(Problem::Fault(_)) | None => Err(failed(&status.message)),
            }
        }
        Ok(Err(ClientError::Unreachable(cause))) => Err(failed(&cause)),
        Ok(Err(error)) => Err(failed(&error.to_string())),
        Err(_) => Err(failed(&format!("no reply within {}", text::duration(time_limit)))),
    }
}
