//! The error of Go's HTTP client, which the API server quotes when a call to a webhook fails.
//!
//! Go wraps errors from the outside in, as `context: context: cause`. Each layer is taken off the
//! front, so a URL, a certificate's names or a response body cannot be mistaken for the cause.

use crate::model::Code;

/// The code for what follows `failed calling webhook "NAME": `, or for a bare dial or TLS error.
pub fn classify(cause: &str) -> Option<Code> {
    let Unwrapped { url, error } = Unwrapped::parse(cause);
    if let Some((_, code)) = FIRST_WORDS.iter().find(|(opening, _)| error.starts_with(opening)) {
        return Some(*code);
    }
    certificate(error)
        .or_else(|| socket(error))
        .or_else(|| resolution(error))
        .or_else(|| status_phrase(error, url.is_some()))
}

/// The code for an error of `pods/proxy`. Such an error names no URL, but it is classified as if it
/// did, because the request got no response.
pub fn classify_dial(cause: &str) -> Option<Code> {
    status_phrase(cause.trim(), true).or_else(|| classify(cause))
}

/// The code for the message of an APIService that is not available, if it quotes a failed request.
pub fn classify_availability(message: &str) -> Option<Code> {
    let (_, cause) = message.strip_prefix("failing or missing response from ")?.split_once(": ")?;
    classify(cause).filter(|_| !cause.starts_with("bad status"))
}

/// An error without the layers of context around it.
pub struct Unwrapped<'a> {
    /// Go names the URL only when the request got no response at all.
    pub url: Option<&'a str>,
    pub error: &'a str,
}

impl<'a> Unwrapped<'a> {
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

/// Errors whose first words are enough to tell the code. The first match counts.
const FIRST_WORDS: &[(&str, Code)] = &[
    ("no endpoints available", Code::NoEndpoints),
    ("no service port", Code::ServicePortMissing),
    ("unsupported service type", Code::ServiceTypeUnsupported),
    ("cannot route to service with ClusterIP", Code::ServiceTypeUnsupported),
    ("unable to load root certificates", Code::CaBundleInvalid),
    ("unable to parse bytes as PEM block", Code::CaBundleInvalid),
    // Errors from a network, a proxy or a tunnel between the API server and the pod.
    ("Address is not allowed", Code::PodNetworkUnroutable),
    ("address is not allowed", Code::PodNetworkUnroutable),
    ("proxyconnect", Code::HttpProxyInPath),
    ("socks connect", Code::HttpProxyInPath),
    ("No agent available", Code::TunnelUnavailable),
    ("No backend available", Code::TunnelUnavailable),
    ("no agent available", Code::TunnelUnavailable),
    ("No SSH tunnels currently open", Code::TunnelUnavailable),
    ("proxy error from", Code::TunnelUnavailable),
    ("dialing proxy", Code::TunnelUnavailable),
    ("dial unix", Code::TunnelUnavailable),
    ("read unix", Code::TunnelUnavailable),
    ("write unix", Code::TunnelUnavailable),
    ("dial timeout, backstop", Code::TunnelUnavailable),
    ("dial timeout, context", Code::CallTimeout),
    ("tunnel closed", Code::TunnelUnavailable),
    ("tunnel disconnect", Code::TunnelUnavailable),
    ("failed to find Session for client", Code::TunnelUnavailable),
    ("rpc error: code = Unavailable", Code::TunnelUnavailable),
    ("ssh: rejected: connect failed (Connection refused)", Code::ConnectionRefused),
    ("ssh: rejected: connect failed", Code::ConnectTimeout),
    // Deadlines. Only some of them tell how far the call had come.
    ("net/http: request canceled while waiting for connection", Code::ConnectTimeout),
    ("net/http: request canceled (Client.Timeout or context cancellation", Code::ResponseTimeout),
    ("net/http: request canceled (Client.Timeout exceeded while reading", Code::ResponseTimeout),
    ("context deadline exceeded (Client.Timeout or context cancellation", Code::ResponseTimeout),
    ("context deadline exceeded (Client.Timeout exceeded while reading", Code::ResponseTimeout),
    ("net/http: timeout awaiting response headers", Code::ResponseTimeout),
    ("net/http: request canceled", Code::CallTimeout),
    ("context deadline exceeded", Code::CallTimeout),
    ("context canceled", Code::CallTimeout),
    ("remote error: tls: certificate required", Code::ClientCertRequired),
    ("remote error: tls: bad certificate", Code::ClientCertRequired),
    ("remote error: tls: unknown certificate", Code::ClientCertRequired),
    ("remote error: tls:", Code::TlsHandshakeFailed),
    ("local error: tls:", Code::TlsHandshakeFailed),
    ("tls:", Code::TlsHandshakeFailed),
    ("net/http: TLS handshake timeout", Code::TlsHandshakeFailed),
    ("http: server gave HTTP response to HTTPS client", Code::TlsHandshakeFailed),
    ("EOF", Code::ConnectionClosed),
    ("unexpected EOF", Code::ConnectionClosed),
    ("http: server closed idle connection", Code::ConnectionClosed),
    ("use of closed network connection", Code::ConnectionClosed),
    ("io: read/write on closed pipe", Code::ConnectionClosed),
    ("connection reset by peer", Code::ConnectionClosed),
    ("http2:", Code::ConnectionClosed),
    ("stream error:", Code::ConnectionClosed),
    // client-go's words for an HTTP status.
    ("the server could not find the requested resource", Code::PathNotFound),
    ("404 page not found", Code::PathNotFound),
    ("the server ", Code::HttpError),
    ("an error on the server", Code::HttpError),
    ("admitwatch", Code::HttpError),
    ("stopped after 10 redirects", Code::HttpError),
    // Errors about the response body, with and without the prefix that Kubernetes 1.22 added.
    ("received invalid webhook response", Code::ResponseInvalid),
    ("received undecodable patch", Code::ResponseInvalid),
    ("webhook response was absent", Code::ResponseInvalid),
    ("Webhook response was absent", Code::ResponseInvalid),
    ("expected response.uid", Code::ResponseInvalid),
    ("expected webhook response of", Code::ResponseInvalid),
    ("webhook returned ", Code::ResponseInvalid),
    ("validating webhook may not return", Code::ResponseInvalid),
    ("unsupported patch type", Code::ResponseInvalid),
    ("0-length response", Code::ResponseInvalid),
    ("couldn't get version/kind", Code::ResponseInvalid),
    ("Object 'Kind' is missing", Code::ResponseInvalid),
    ("no kind ", Code::ResponseInvalid),
    ("converting (", Code::ResponseInvalid),
    ("serializer for", Code::ResponseInvalid),
    ("json:", Code::ResponseInvalid),
    ("yaml:", Code::ResponseInvalid),
    ("invalid character", Code::ResponseInvalid),
    ("illegal base64 data", Code::ResponseInvalid),
    ("unexpected end of JSON input", Code::ResponseInvalid),
    ("v1.AdmissionReview.", Code::ResponseInvalid),
    ("v1beta1.AdmissionReview.", Code::ResponseInvalid),
    ("malformed HTTP", Code::ResponseInvalid),
];

fn certificate(error: &str) -> Option<Code> {
    let reason = error.strip_prefix("x509:")?.trim_start();
    if let Some(dates) = reason.strip_prefix("certificate has expired or is not yet valid") {
        // Go adds ": current time T is before T2" if the certificate is not valid yet. Go before
        // 1.14 added nothing, and that is taken to mean expired.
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
    rest.split_once(' ').filter(|(_, after_name)| after_name.starts_with("not found"))?;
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
        return refused.then_some(Code::HttpError);
    }
    let standard = (400..600)
        .filter_map(|status| http::StatusCode::from_u16(status).ok()?.canonical_reason())
        .any(opens);
    let nonstandard = [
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
    (standard || nonstandard.into_iter().any(opens)).then_some(Code::HttpProxyInPath)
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
        assert_eq!(classify("failed to call webhook: Forbidden"), Some(HttpError));
    }
}
