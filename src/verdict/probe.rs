//! What one probe means, from what came back on its routes.

use crate::{
    admission::answer::AnswerKind,
    model::{Clue, Code, Fault, Link, Problem, Severity, Status, Unknown, UnknownReason, text},
    probe::{CallResult, Observation, Ping, PortForwardResult, Routes, response_timeout_fault},
    resolve::Call,
};

#[derive(Clone, Debug, PartialEq)]
pub struct ProbeVerdict {
    /// How the API server's own call to this replica would end.
    pub result: CallResult,
    pub path: PathResult,
}

/// Whether the network route from the API server to a replica works.
#[derive(Clone, Debug, PartialEq)]
pub enum PathResult {
    Works,
    Broken,
    /// Holds the reason why it was not tested, if a test was expected.
    Untested(Option<String>),
}

impl ProbeVerdict {
    pub fn from_observation(observation: &Observation, call: &Call) -> Self {
        let (result, path) = match &observation.routes {
            Routes::None(unknown) => (failed(unknown.clone()), PathResult::Untested(None)),
            Routes::Direct { call: direct_result, ping, from_outside, has_client_certificate } => {
                let direct_result = if *from_outside {
                    seen_from_outside(direct_result)
                } else {
                    direct_result.clone()
                };
                match ping {
                    None => (direct_result, PathResult::Untested(None)),
                    Some(Ping::Reached) => (direct_result, PathResult::Works),
                    // pods/proxy presents no client certificate. If the backend requires one, that
                    // explains why it closed the connection.
                    Some(Ping::Cut) if *has_client_certificate => {
                        (direct_result, PathResult::Untested(Some(CONNECTION_CUT_DETAIL.into())))
                    }
                    Some(Ping::Cut) => (
                        direct_with_cut_ping(direct_result),
                        PathResult::Untested(Some(CONNECTION_CUT_DETAIL.into())),
                    ),
                    Some(Ping::Failed(ping)) => direct_with_failed_ping(direct_result, ping),
                }
            }
            Routes::ThroughApiServer { port_forward, ping: Ping::Failed(ping), .. } => (
                port_forward_with_failed_ping(port_forward, ping, call),
                path_result_for_failed_ping(ping),
            ),
            Routes::ThroughApiServer { port_forward, ping: Ping::Cut, review: None } => {
                let result = match port_forward {
                    PortForwardResult::Refused(problem) => failed(problem.clone()),
                    PortForwardResult::HandshakeFailed(fault) => failed(fault.clone()),
                    _ => unknown(
                        UnknownReason::ConnectionCut,
                        format!("{CONNECTION_CUT_DETAIL} {CONNECTION_CUT_CAUSES}"),
                    ),
                };
                (result, PathResult::Untested(Some(CONNECTION_CUT_DETAIL.into())))
            }
            Routes::ThroughApiServer { port_forward, review, .. } => {
                let review = review.clone().unwrap_or(CallResult::HandshakeOnly);
                (port_forward_with_review(port_forward, review), PathResult::Works)
            }
        };
        let verdict = Self { result, path };
        // A timeout proves nothing if admitwatch itself was not running for much of that time.
        if observation.stalled > call.timeout / 4
            && verdict.failure().is_some_and(|f| f.code.can_hang())
        {
            let stalled = text::duration(observation.stalled);
            let detail = format!(
                "admitwatch itself was paused for {stalled} of the probe by a lack of CPU."
            );
            return Self { result: unknown(UnknownReason::OutOfResources, detail), ..verdict };
        }
        verdict
    }

    pub fn status(&self) -> Status {
        match &self.result {
            CallResult::HandshakeOnly | CallResult::Answered(_) => Status::Healthy,
            _ if self.failure().is_some() => Status::Failing,
            CallResult::ObjectRejected(_)
            | CallResult::MayAffectOnlyProbe(_)
            | CallResult::Failed(_) => Status::Unknown,
        }
    }

    /// The fault that makes the replica failing.
    pub fn failure(&self) -> Option<&Fault> {
        failure(&self.result)
    }

    pub fn is_answered(&self) -> bool {
        matches!(self.result, CallResult::Answered(_))
    }

    pub fn is_allowed(&self) -> bool {
        matches!(self.result, CallResult::Answered(AnswerKind::Allowed | AnswerKind::Converted))
    }

    /// The code and the message with which the probe's object was denied.
    pub fn denial(&self) -> Option<(i32, &str)> {
        match &self.result {
            CallResult::Answered(AnswerKind::Denied { code, message }) => Some((*code, message)),
            _ => None,
        }
    }

    /// The crash that the handler has reported for the probe's object.
    pub fn crash(&self) -> Option<&Fault> {
        match &self.result {
            CallResult::ObjectRejected(fault) | CallResult::Failed(Problem::Fault(fault)) => {
                Some(fault).filter(|fault| fault.code == Code::HandlerError)
            }
            _ => None,
        }
    }

    /// The k3s tunnel reports every failed connection as a tunnel error. If the tunnel carries
    /// other calls, the real fault is that this backend is unreachable.
    pub(super) fn reclassify_tunnel_error(mut self) -> Self {
        if let CallResult::Failed(Problem::Fault(fault)) = &mut self.result
            && fault.code == Code::TunnelUnavailable
        {
            fault.code = Code::ControlPlaneUnreachable;
            fault.detail += " The tunnel itself works, since it carries other calls.";
        }
        self
    }
}

const CONNECTION_CUT_DETAIL: &str =
    "The API server's connection through pods/proxy is cut without an answer.";

const CONNECTION_CUT_CAUSES: &str =
    "A broken tunnel or a mesh's strict mutual TLS does that, and so does a server that needs SNI.";

/// A fault whose code is only a warning, such as a demand for a client certificate, may not affect the
/// API server.
fn failure(result: &CallResult) -> Option<&Fault> {
    match result {
        CallResult::Failed(Problem::Fault(fault)) if fault.code.severity() == Severity::Error => {
            Some(fault)
        }
        _ => None,
    }
}

fn failed(problem: impl Into<Problem>) -> CallResult {
    CallResult::Failed(problem.into())
}

fn unknown(reason: UnknownReason, detail: String) -> CallResult {
    failed(Unknown::new(reason, detail))
}

fn network_fault(ping: &Problem) -> Option<&Fault> {
    ping.as_fault().filter(|fault| fault.code.breaks(Link::Network))
}

fn path_result_for_failed_ping(failed_ping: &Problem) -> PathResult {
    match network_fault(failed_ping).filter(|fault| fault.code != Code::HttpProxyInPath) {
        Some(_) => PathResult::Broken,
        None => PathResult::Untested(Some(failed_ping.detail().into())),
    }
}

/// From outside the cluster, a failure to connect proves nothing, because the network and the DNS
/// resolver differ from the API server's.
fn seen_from_outside(direct_result: &CallResult) -> CallResult {
    match failure(direct_result).filter(|fault| fault.code.is_failure_to_connect()) {
        Some(Fault { detail, .. }) => unknown(
            UnknownReason::NoRoute,
            format!("{detail} That is from outside the cluster; the API server may get through."),
        ),
        None => direct_result.clone(),
    }
}

fn direct_with_failed_ping(direct_result: CallResult, ping: &Problem) -> (CallResult, PathResult) {
    let Some(ping) = network_fault(ping) else {
        return (direct_result, path_result_for_failed_ping(ping));
    };
    match failure(&direct_result) {
        Some(fault) if fault.code.is_failure_to_connect() => (direct_result, PathResult::Broken),
        // A server that hangs on every request gives the API server no reply either.
        Some(_) => (direct_result, PathResult::Untested(None)),
        None if ping.code == Code::HttpProxyInPath => {
            (ping_sent_to_http_proxy(ping), PathResult::Untested(None))
        }
        None => (unreachable_for_api_server(ping), PathResult::Broken),
    }
}

fn direct_with_cut_ping(direct_result: CallResult) -> CallResult {
    match direct_result {
        CallResult::HandshakeOnly | CallResult::Answered(_) => unknown(
            UnknownReason::ConnectionCut,
            format!("It answers admitwatch. {CONNECTION_CUT_DETAIL} {CONNECTION_CUT_CAUSES}"),
        ),
        CallResult::ObjectRejected(_)
        | CallResult::MayAffectOnlyProbe(_)
        | CallResult::Failed(_) => direct_result,
    }
}

fn port_forward_with_failed_ping(
    port_forward: &PortForwardResult,
    ping: &Problem,
    call: &Call,
) -> CallResult {
    use PortForwardResult::{HandshakeFailed, NothingListens, Refused, Verified};
    match (port_forward, network_fault(ping)) {
        (Refused(problem), _) => failed(problem.clone()),
        (NothingListens, Some(_)) => failed(Fault::new(
            Code::ConnectionRefused,
            "The connection is refused, also inside the pod.",
        )),
        (_, Some(fault)) if fault.code == Code::HttpProxyInPath => ping_sent_to_http_proxy(fault),
        (Verified { .. }, Some(fault)) if fault.code == Code::ConnectionRefused => {
            let detail = "It answers through a port-forward, which ends on the pod's loopback, but the \
                          pod's own address refuses the API server.";
            failed(Fault::new(fault.code, detail).with_clue(Clue::AnswersOnLoopback))
        }
        // The port-forward worked through the same tunnel, so the tunnel is not down.
        (Verified { .. }, Some(fault)) if fault.code == Code::TunnelUnavailable => {
            unreachable_for_api_server(&Fault {
                code: Code::ControlPlaneUnreachable,
                ..fault.clone()
            })
        }
        (Verified { answers: false }, _) if ping.is(Code::ConnectTimeout) => {
            failed(response_timeout_fault(call))
        }
        (Verified { .. }, Some(fault)) => unreachable_for_api_server(fault),
        (Verified { .. }, None) if ping.is(Code::TlsHandshakeFailed) => unknown(
            UnknownReason::RoutesDisagree,
            format!(
                "Its certificate is valid, but it refuses the handshake of pods/proxy, which unlike a \
                 real call names no server. {}",
                ping.detail()
            ),
        ),
        // A closed port also ends the handshake through a port-forward, and is the better explanation.
        (HandshakeFailed(fault), _)
            if ping.as_fault().is_some() && !ping.is(Code::ConnectionRefused) =>
        {
            failed(fault.clone())
        }
        _ => failed(ping.clone()),
    }
}

/// The API server reaches the backend, and `review` is what came back through `pods/proxy`.
fn port_forward_with_review(port_forward: &PortForwardResult, review: CallResult) -> CallResult {
    let works = matches!(review, CallResult::HandshakeOnly | CallResult::Answered(_));
    let (reason, detail) = match port_forward {
        PortForwardResult::Refused(problem) => return failed(problem.clone()),
        // The connection was closed on both routes, so the cause is the TLS handshake and not the
        // port-forward.
        PortForwardResult::HandshakeFailed(fault)
            if failure(&review).is_some_and(|fault| fault.code == Code::ConnectionClosed) =>
        {
            return failed(fault.clone());
        }
        _ if !works => return review,
        PortForwardResult::Verified { .. } => return review,
        PortForwardResult::HandshakeFailed(fault) => {
            (UnknownReason::RoutesDisagree, fault.detail.as_str())
        }
        PortForwardResult::Unavailable(unknown) => {
            (unknown.reason.clone(), unknown.detail.as_str())
        }
        PortForwardResult::NothingListens => (
            UnknownReason::RouteFailed,
            "A port-forward cannot reach it, as it does not listen on loopback.",
        ),
        PortForwardResult::Stalled => {
            (UnknownReason::RouteFailed, "The TLS handshake through a port-forward did not finish.")
        }
    };
    unknown(
        reason,
        format!("The API server reaches it, but its certificate was not verified. {detail}"),
    )
}

/// The backend answered admitwatch, but the API server could not reach it. `ping` is the API
/// server's error.
fn unreachable_for_api_server(ping: &Fault) -> CallResult {
    let code =
        if ping.code.is_failure_to_connect() { Code::ControlPlaneUnreachable } else { ping.code };
    let detail = format!("It answers admitwatch, but not the API server. {}", ping.detail);
    failed(
        Fault::new(code, detail)
            .with_clue((ping.code == Code::ConnectTimeout).then_some(Clue::PacketsDropped)),
    )
}

/// The API server compares NO_PROXY with the pod's address for `pods/proxy`, but with the Service's name
/// for a real call.
fn ping_sent_to_http_proxy(ping: &Fault) -> CallResult {
    let detail = format!(
        "The API server sends requests for the pod's address to an HTTP proxy. Its real calls go there \
         too unless NO_PROXY has .svc. {}",
        ping.detail
    );
    CallResult::MayAffectOnlyProbe(Fault::new(ping.code, detail))
}
