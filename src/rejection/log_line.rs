//! Explains the lines that a webhook's server, or the API server's tunnel to the cluster (such as
//! Konnectivity), writes to its own log when a call fails.

use super::{go_error, grammar::Sentence, subject::quote};
use crate::model::{Code, Command, Finding, Fix, Severity};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogLine {
    code: Code,
    meaning: &'static str,
}

impl LogLine {
    /// Names the cause of a logged TLS handshake error. The line logged for a client that only
    /// connects and hangs up, as a TCP health check does, never gets here: the pattern for
    /// `Opening::LoggedHandshake` does not match it.
    pub(super) fn of_handshake(sentence: &Sentence) -> Option<Self> {
        let said: String =
            sentence.whole.chars().take(200).filter(char::is_ascii_alphabetic).collect();
        let says = |phrases: &[&str]| phrases.iter().any(|p| said.to_lowercase().contains(p));
        let (code, meaning) = if says(&["didntprovideacertificate", "didnotreturnacertificate"]) {
            (
                Code::ClientCertRequired,
                "The webhook wants a client certificate, and a caller had none.",
            )
        } else if says(&["failedtoverify"]) {
            (Code::ClientCertRequired, "The webhook refused the client certificate of a caller.")
        } else if says(&["nocertificatesconfigured"]) {
            (
                Code::TlsHandshakeFailed,
                "The webhook has no serving certificate. Its Secret is missing or still empty.",
            )
        } else if says(&["expiredcertificate", "certificateexpired"]) {
            (
                Code::CertExpired,
                "A caller refused the webhook's certificate, because it has expired.",
            )
        } else if says(&["badcertificate", "unknownca", "unknowncertificate", "certificateunknown"])
        {
            (
                Code::CertUntrusted,
                "A caller, most likely the API server, refused the webhook's certificate. Usually the \
                 caBundle does not hold its CA. An expired certificate or a wrong name gives the same line.",
            )
        } else if says(&["nociphersuite", "unsupportedversions", "protocolversion"]) {
            (
                Code::TlsHandshakeFailed,
                "The webhook and a caller have no TLS version or cipher in common.",
            )
        } else if sentence.whole.starts_with("TLS handshake error") {
            (Code::TlsHandshakeFailed, "A caller's TLS handshake with the webhook failed.")
        } else {
            return None;
        };
        Some(Self { code, meaning })
    }

    pub(super) fn of_panic() -> Self {
        Self { code: Code::HandlerError, meaning: "The webhook's handler panicked on a request." }
    }

    pub(super) fn of_tunnel_dial(sentence: &Sentence) -> Option<Self> {
        let code = go_error::classify(sentence.rest.trim_start_matches('"'))?;
        let meaning =
            "The API server's tunnel (Konnectivity) works. Its agent could not connect to the pod.";
        Some(Self { code, meaning })
    }

    pub(super) fn of_tunnel_agent() -> Self {
        let meaning = "An agent of the API server's tunnel (such as Konnectivity) cannot connect to the control plane.";
        Self { code: Code::TunnelUnavailable, meaning }
    }

    pub(super) fn finding(self, line: &str) -> Finding {
        let fix = Fix::say(self.code.advice())
            .then_say("The log line names no webhook. To find the webhook, run:")
            .then_run(Command::admitwatch(&["check"]));
        let finding = Finding::new(self.code, self.meaning, fix).with_severity(Severity::Error);
        finding.with_evidence([quote(line, None)])
    }
}
