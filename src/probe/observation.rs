//! What one probe of one backend saw.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    admission::answer::AnswerKind,
    model::{Fault, Problem, Timings, Unknown},
    rejection::FailedCall,
    tls::{CertInfo, Verified},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    /// When the probe ended.
    pub at: Timestamp,
    pub routes: Routes,
    pub details: ProbeDetails,
    /// For how much of the probe admitwatch itself got no CPU. The timings do not include it.
    pub stalled: Duration,
}

/// The routes that a probe took, and what came back on each.
#[derive(Clone, Debug, PartialEq)]
pub enum Routes {
    /// There is no way to the backend from here.
    None(Unknown),
    Direct {
        call: CallResult,
        /// `None` where there is no API server, as in the demo.
        ping: Option<Ping>,
        /// An external host was dialled from outside the cluster, with another network and resolver.
        from_outside: bool,
        /// admitwatch had a client certificate to present. `pods/proxy` never presents one.
        has_client_certificate: bool,
    },
    ThroughApiServer {
        port_forward: PortForwardResult,
        ping: Ping,
        /// `None` if no review was sent through `pods/proxy`.
        review: Option<CallResult>,
    },
}

/// How a call to the backend ended.
#[derive(Clone, Debug, PartialEq)]
pub enum CallResult {
    /// The TLS handshake worked, and no review was sent.
    HandshakeOnly,
    Answered(AnswerKind),
    /// The server is up and failed on this review, so the made-up object may be the cause.
    ObjectRejected(Fault),
    /// The probe failed in a way that the API server's own call may not, as when only the API server
    /// has the credentials that the webhook wants.
    MayAffectOnlyProbe(Fault),
    Failed(Problem),
}

/// The API server's own attempt to reach the backend, by a GET through `pods/proxy`.
#[derive(Clone, Debug, PartialEq)]
pub enum Ping {
    /// The backend was reached. What it answered does not matter.
    Reached,
    /// The connection was closed without an answer, by the server or by something on the way to it.
    Cut,
    Failed(Problem),
}

#[derive(Clone, Debug, PartialEq)]
pub enum PortForwardResult {
    /// The certificate is valid. `answers` is false if the server then left a request unanswered.
    Verified { answers: bool },
    /// A problem with the certificate or with TLS that a port-forward cannot have caused.
    Refused(Problem),
    /// The handshake failed, which the port-forward may have caused.
    HandshakeFailed(Fault),
    /// The port-forward opened, and nothing came through it.
    Stalled,
    /// The kubelet says that the port is closed inside the pod.
    NothingListens,
    /// The port-forward does not work, or the account may not use it.
    Unavailable(Unknown),
}

/// The details that a probe collects, whether it succeeds or fails.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProbeDetails {
    pub timings: Timings,
    pub verified: Option<Arc<Verified>>,
    /// The certificate that was served and refused.
    pub refused_certificate: Option<Box<CertInfo>>,
    pub asked_for_client_certificate: bool,
    pub review_sent: bool,
    /// The API server failed our request to this pod, because its call to some webhook failed.
    pub failed_request: Option<Box<FailedCall>>,
}
