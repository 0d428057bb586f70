//! Go's error for a failed webhook call, read by its structure.
//!
//! Go wraps errors from the outside in, as `context: context: cause`. Each layer is taken off the
//! front, so a URL, a certificate's names or a response body cannot be mistaken for the cause.

use crate::model::Code;

/// A request that the API server refused on account of one webhook.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub webhook: String,
    /// Why the call failed; `None` for a denial, where the call worked.
    pub cause: Option<String>,
}

/// Finds a failed call or a denial in the message of an API server's Status.
pub fn refusal(message: &str) -> Option<Refusal> {
    let (before, rest) = message.split_once("webhook \"")?;
    let (name, rest) = rest.split_once('"')?;
    let cause = match before.strip_prefix("Internal error occurred: ").unwrap_or(before) {
        "failed calling " | "failed calling admission " => Some(rest.strip_prefix(": ")?.into()),
        "admission " if rest.starts_with(" denied the request") => None,
        _ => return None,
    };
    Some(Refusal { webhook: name.to_owned(), cause })
}

/// Whether the reason after `is forbidden: ` comes from authorization, and not from admission.
pub fn is_authorization(reason: &str) -> bool {
    let openings = ["User ", "user ", "attempt to grant extra", "cannot set blockOwnerDeletion"];
    openings.iter().any(|opening| reason.starts_with(opening))
}

/// Whether the reason after `is forbidden: ` is a webhook's match condition that ended in an error.
/// Several come as a list.
pub fn is_failed_condition(reason: &str) -> bool {
    reason.trim_start_matches('[').starts_with("expression ")
}

/// A pattern for a mutating webhook's patch that does not apply, or leaves an object that cannot be
/// decoded. The API server passes on its libraries' words, and names no webhook.
pub const BAD_PATCH: &str = concat!(
    "Internal error occurred: (?:",
    "(?:jsonpatch )?(?:add|replace|remove|move|copy|test) operation does not apply",
    "|error in (?:add|replace|remove|move|copy|test) for (?:path|from)",
    r"|testing value \S+ failed|Unexpected kind: |json: cannot unmarshal |v1\.[A-Z][A-Za-z]+\.",
    "|illegal base64 data|quantities must match|unable to parse quantity)",
);

/// The code for what follows `failed calling webhook "NAME": `, or for a bare dial or TLS error.
pub fn classify(cause: &str) -> Option<Code> {
    let Call { url, error } = Call::parse(cause);
    if let Some((_, code)) = OPENINGS.iter().find(|(opening, _)| error.starts_with(opening)) {
        return Some(*code);
    }
    certificate(error)
        .or_else(|| socket(error))
        .or_else(|| resolution(error))
        .or_else(|| status_phrase(error, url.is_some()))
}

/// A failed call without its wrappers.
pub struct Call<'a> {
    /// Go names it when the request got no response at all.
    pub url: Option<&'a str>,
    pub error: &'a str,
}

impl<'a> Call<'a> {
    pub fn parse(cause: &'a str) -> Self {
        let mut call = Self { url: None, error: cause.trim() };
        loop {
            if let Some(rest) = WRAPPERS.iter().find_map(|w| call.error.strip_prefix(w)) {
                call.error = rest.trim_start();
            } else if let Some((url, rest)) = request_url(call.error) {
                call = Self { url: call.url.or(Some(url)), error: rest.trim_start() };
            } else {
                return call;
            }
        }
    }
}

/// Splits `Post "URL": REST`. Go before 1.14 left the quotes out, and a redirect turns it into Get.
fn request_url(error: &str) -> Option<(&str, &str)> {
    let rest = ["Post ", "Get "].iter().find_map(|verb| error.strip_prefix(verb))?;
    let (url, rest) = rest.split_once(": ")?;
    Some((url.trim_matches('"'), rest))
}

const WRAPPERS: &[&str] = &[
    "failed to call webhook:",
    "error trying to reach service:",
    "error dialing backend:",
    "Error: '",
    "tls: failed to verify certificate:",
    "net/http: HTTP/1.x transport connection broken:",
    "could not get REST client:",
    "rpc error: code = Unknown desc =",
    "unexpected error when reading response body. Please retry. Original error:",
    "stream error when reading response body, may be caused by closed connection. Please retry. Original error:",
    "readLoopPeekFailLocked:",
];

/// Errors that their first words settle. The first match counts.
const OPENINGS: &[(&str, Code)] = {
    use Code::*;
    &[
        ("no endpoints available", NoEndpoints),
        ("no service port", ServicePortMissing),
        ("unsupported service type", ServiceTypeUnsupported),
        ("cannot route to service with ClusterIP", ServiceTypeUnsupported),
        ("unable to load root certificates", CaBundleInvalid),
        ("unable to parse bytes as PEM block", CaBundleInvalid),
        // What stands between the API server and the pod.
        ("Address is not allowed", PodNetworkUnroutable),
        ("address is not allowed", PodNetworkUnroutable),
        ("proxyconnect", HttpProxyInPath),
        ("socks connect", HttpProxyInPath),
        ("No agent available", TunnelUnavailable),
        ("No backend available", TunnelUnavailable),
        ("no agent available", TunnelUnavailable),
        ("No SSH tunnels currently open", TunnelUnavailable),
        ("proxy error from", TunnelUnavailable),
        ("dialing proxy", TunnelUnavailable),
        ("dial unix", TunnelUnavailable),
        ("read unix", TunnelUnavailable),
        ("write unix", TunnelUnavailable),
        ("dial timeout, backstop", TunnelUnavailable),
        ("dial timeout, context", CallTimeout),
        ("tunnel closed", TunnelUnavailable),
        ("tunnel disconnect", TunnelUnavailable),
        ("failed to find Session for client", TunnelUnavailable),
        ("rpc error: code = Unavailable", TunnelUnavailable),
        ("ssh: rejected: connect failed (Connection refused)", ConnectionRefused),
        ("ssh: rejected: connect failed", ConnectTimeout),
        // Deadlines. Only some of them tell how far the call had come.
        ("net/http: request canceled while waiting for connection", ConnectTimeout),
        ("net/http: request canceled (Client.Timeout or context cancellation", ResponseTimeout),
        ("net/http: request canceled (Client.Timeout exceeded while reading", ResponseTimeout),
        ("context deadline exceeded (Client.Timeout or context cancellation", ResponseTimeout),
        ("context deadline exceeded (Client.Timeout exceeded while reading", ResponseTimeout),
        ("net/http: timeout awaiting response headers", ResponseTimeout),
        ("net/http: request canceled", CallTimeout),
        ("context deadline exceeded", CallTimeout),
        ("context canceled", CallTimeout),
        ("remote error: tls: certificate required", ClientCertRequired),
        ("remote error: tls: bad certificate", ClientCertRequired),
        ("remote error: tls: unknown certificate", ClientCertRequired),
        ("remote error: tls:", TlsHandshakeFailed),
        ("local error: tls:", TlsHandshakeFailed),
        ("tls:", TlsHandshakeFailed),
        ("net/http: TLS handshake timeout", TlsHandshakeFailed),
        ("http: server gave HTTP response to HTTPS client", TlsHandshakeFailed),
        ("EOF", ConnectionClosed),
        ("unexpected EOF", ConnectionClosed),
        ("http: server closed idle connection", ConnectionClosed),
        ("http2:", ConnectionClosed),
        ("stream error:", ConnectionClosed),
        // client-go's words for an HTTP status.
        ("the server could not find the requested resource", PathNotFound),
        ("404 page not found", PathNotFound),
        ("the server has asked for the client to provide credentials", ClientCertRequired),
        ("the server ", HttpError),
        ("an error on the server", HttpError),
        ("admitwatch", HttpError),
        ("stopped after 10 redirects", HttpError),
        // The body, with and without the wrapper that Kubernetes 1.22 added.
        ("received invalid webhook response", ResponseInvalid),
        ("received undecodable patch", ResponseInvalid),
        ("webhook response was absent", ResponseInvalid),
        ("Webhook response was absent", ResponseInvalid),
        ("expected response.uid", ResponseInvalid),
        ("expected webhook response of", ResponseInvalid),
        ("webhook returned ", ResponseInvalid),
        ("validating webhook may not return", ResponseInvalid),
        ("unsupported patch type", ResponseInvalid),
        ("0-length response", ResponseInvalid),
        ("couldn't get version/kind", ResponseInvalid),
        ("Object 'Kind' is missing", ResponseInvalid),
        ("no kind ", ResponseInvalid),
        ("converting (", ResponseInvalid),
        ("serializer for", ResponseInvalid),
        ("json:", ResponseInvalid),
        ("yaml:", ResponseInvalid),
        ("invalid character", ResponseInvalid),
        ("illegal base64 data", ResponseInvalid),
        ("unexpected end of JSON input", ResponseInvalid),
        ("v1.AdmissionReview.", ResponseInvalid),
        ("v1beta1.AdmissionReview.", ResponseInvalid),
        ("malformed HTTP", ResponseInvalid),
    ]
};

fn certificate(error: &str) -> Option<Code> {
    let reason = error.strip_prefix("x509:")?.trim_start();
    if let Some(dates) = reason.strip_prefix("certificate has expired or is not yet valid") {
        // ": current time T is before T2"; Go before 1.14 did not say which end it was.
        let early = dates.split_whitespace().take(8).any(|word| word == "before");
        return Some(if early { Code::CertNotYetValid } else { Code::CertExpired });
    }
    let about_names = [
        "certificate is valid for",
        "certificate is not valid for any names",
        "certificate relies on legacy Common Name",
        "cannot validate certificate for",
    ];
    Some(match about_names.iter().any(|opening| reason.starts_with(opening)) {
        true => Code::CertNameMismatch,
        false => Code::CertUntrusted,
    })
}

/// Go's `OPERATION tcp ADDRESS: [SYSCALL: ]REASON`.
fn socket(error: &str) -> Option<Code> {
    let (head, rest) = error.split_once(": ").unwrap_or((error, ""));
    let mut words = head.split(' ');
    let operation = words.next()?;
    if operation == "lookup" || (operation == "dial" && rest.starts_with("lookup ")) {
        return Some(Code::DnsFailed);
    }
    words.next().filter(|network| network.starts_with("tcp"))?;
    let syscalls = ["connect: ", "connectex: ", "getsockopt: ", "read: ", "write: "];
    let reason = syscalls.iter().find_map(|call| rest.strip_prefix(call)).unwrap_or(rest);
    let is = |reasons: &[&str]| reasons.iter().any(|known| reason.starts_with(known));
    match operation {
        // Cilium's socket load balancer answers EPERM for a Service without backends.
        "dial" if is(&["connection refused", "operation not permitted", "connection reset"]) => {
            Some(Code::ConnectionRefused)
        }
        "dial" if is(UNREACHABLE) => Some(Code::ConnectTimeout),
        "read" | "write" if is(UNREACHABLE) => Some(Code::CallTimeout),
        "read" | "write" => Some(Code::ConnectionClosed),
        _ => None,
    }
}

const UNREACHABLE: &[&str] = &[
    "i/o timeout",
    "connection timed out",
    "operation timed out",
    "operation was canceled",
    "no route to host",
    "network is unreachable",
    "host is down",
    "invalid argument",
    "permission denied",
];

/// `service "NAME" not found`, and the same of its Endpoints before Kubernetes 1.34.
fn resolution(error: &str) -> Option<Code> {
    let (resource, rest) = error.split_once(' ')?;
    rest.split_once(' ').filter(|(_, verdict)| verdict.starts_with("not found"))?;
    match resource {
        "service" | "services" => Some(Code::ServiceMissing),
        "endpoints" => Some(Code::NoEndpoints),
        _ => None,
    }
}

/// After a URL, a bare status phrase is an HTTP proxy's answer to CONNECT. Without one, it is the
/// body of the webhook's own 401 or 403, which client-go passes on as it is.
fn status_phrase(error: &str, after_url: bool) -> Option<Code> {
    let opens = |phrase: &str| {
        error.get(..phrase.len()).is_some_and(|start| start.eq_ignore_ascii_case(phrase))
    };
    if !after_url {
        let refused = ["Unauthorized", "Forbidden"].into_iter().any(opens) || error == "unknown";
        return refused.then_some(Code::ClientCertRequired);
    }
    let standard = (400..600)
        .filter_map(|status| http::StatusCode::from_u16(status).ok()?.canonical_reason())
        .any(opens);
    let homemade = [
        "Gateway Time-out",
        "Tunnel Connection Failed",
        "Tunnel or SSL Forbidden",
        "Proxy Error",
        "Access Denied",
        "Unable to connect",
        "Unknown Host",
        "cannotconnect",
        "notresolvable",
        "authenticationrequired",
        "URLBlocked",
    ];
    (standard || homemade.into_iter().any(opens)).then_some(Code::HttpProxyInPath)
}

#[cfg(test)]
mod tests {
    use super::{Code::*, *};

    #[test]
    fn transport_errors_read_alike_bare_and_in_every_wrapping() {
        for (error, code) in [
            ("dial tcp 10.0.0.1:443: connect: connection refused", ConnectionRefused),
            ("dial tcp 10.0.0.1:443: getsockopt: connection refused", ConnectionRefused),
            ("dial tcp [fd00::1]:8443: connect: no route to host", ConnectTimeout),
            ("dial tcp 10.0.0.1:9443: i/o timeout", ConnectTimeout),
            ("dial tcp: lookup a.b on 10.0.0.2:53: read udp: i/o timeout", DnsFailed),
            ("read tcp 10.0.0.2:5->10.0.0.1:443: read: connection reset by peer", ConnectionClosed),
            ("EOF", ConnectionClosed),
            ("No agent available", TunnelUnavailable),
            ("proxy error from 127.0.0.1:6443 while dialing a:1, code 502", TunnelUnavailable),
            ("proxyconnect tcp: dial tcp 10.0.0.9:3128: i/o timeout", HttpProxyInPath),
            ("context deadline exceeded", CallTimeout),
            ("net/http: request canceled while waiting for connection (Client", ConnectTimeout),
            ("remote error: tls: certificate required", ClientCertRequired),
            ("remote error: tls: protocol version not supported", TlsHandshakeFailed),
            ("x509: certificate is valid for expired.example, not a.b.svc", CertNameMismatch),
            ("tls: failed to verify certificate: x509: certificate signed by unk", CertUntrusted),
            ("x509: certificate has expired or is not yet valid", CertExpired),
            (
                "x509: certificate has expired or is not yet valid: current time 1 is before 2",
                CertNotYetValid,
            ),
            (r#"service "eof" not found"#, ServiceMissing),
        ] {
            for wrapped in [
                error.to_owned(),
                format!("error trying to reach service: {error}"),
                format!("Post https://a.b.svc:443/x509?timeout=1s: {error}"),
                format!(r#"failed to call webhook: Post "https://a.b.svc:443/tls": {error}"#),
            ] {
                assert_eq!(classify(&wrapped), Some(code), "{wrapped}");
            }
        }
    }

    #[test]
    fn a_response_body_is_not_the_cause() {
        let cause = r#"an error on the server ("dial tcp 1.2.3.4:80: i/o timeout") has prevented"#;
        assert_eq!(classify(cause), Some(HttpError));
        assert_eq!(classify("something new: x509: certificate has expired"), None);
    }

    #[test]
    fn a_status_phrase_is_a_proxys_only_after_a_url() {
        assert_eq!(classify(r#"Post "https://a.b.svc": Forbidden"#), Some(HttpProxyInPath));
        assert_eq!(classify("failed to call webhook: Forbidden"), Some(ClientCertRequired));
    }

    #[test]
    fn the_outermost_refusal_counts() {
        let failed = r#"Internal error occurred: failed calling webhook "a.b": EOF"#;
        let cause = Some("EOF".to_owned());
        assert_eq!(refusal(failed), Some(Refusal { webhook: "a.b".into(), cause }));
        let denied = format!(r#"admission webhook "c.d" denied the request: {failed}"#);
        assert_eq!(refusal(&denied), Some(Refusal { webhook: "c.d".into(), cause: None }));
        assert_eq!(refusal(&format!("Job x is invalid: Invalid value: {failed}")), None);
    }
}
