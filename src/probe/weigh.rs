//! One verdict from what two routes saw of a backend.

use std::time::Duration;

use super::{Fault, Outcome, Path, Verdict, session::too_slow, tunnel::Look};
use crate::{
    model::{Code, Link, text},
    resolve::Call,
};

/// What a failed ping says of the API server's path.
pub fn path(ping: &Fault) -> Path {
    match ping.code.link() {
        Link::Network => Path::Broken,
        _ => Path::Untested(Some(ping.detail.clone())),
    }
}

/// We dialled the backend ourselves, and the API server's ping failed.
pub fn direct_without_relay(own: Verdict, ping: Fault) -> (Verdict, Path) {
    match (path(&ping), &own) {
        (Path::Broken, Verdict::Fails(fault)) if fault.is_unreachable() => (own, Path::Broken),
        // A server that hangs on every request also leaves the API server without a reply.
        (Path::Broken, Verdict::Fails(_)) => (own, Path::Untested(None)),
        (Path::Broken, _) => (cut_off(ping), Path::Broken),
        (untested, _) => (own, untested),
    }
}

/// We dialled the backend ourselves, and the API server's ping was cut off without an answer.
pub fn direct_with_cut_relay(own: Verdict, showed_certificate: bool) -> (Verdict, Path) {
    const CUT: &str = "The API server's connection through pods/proxy is cut without an answer.";
    let verdict = match own {
        // pods/proxy shows no client certificate, which explains it where we needed one.
        Verdict::Works(_) if !showed_certificate => Verdict::Unknown(Fault::inconclusive(format!(
            "It answers admitwatch. {CUT} A broken tunnel or a mesh's strict mutual TLS does that, and so does a server that needs SNI."
        ))),
        other => other,
    };
    (verdict, Path::Untested(Some(CUT.into())))
}

/// We looked through a port-forward, and the API server's ping failed.
pub fn tunnel_without_relay(look: Look, ping: Fault, call: &Call) -> Verdict {
    match (look, ping.code) {
        (Look::Broken(fault), _) => fault.into(),
        (Look::Verified { answers: false }, Code::ConnectTimeout) => too_slow(call).into(),
        (Look::Verified { .. }, code) if code.link() == Link::Network => cut_off(ping),
        (Look::Verified { .. }, Code::TlsHandshakeFailed) => {
            Verdict::Unknown(Fault::inconclusive(format!(
                "Its certificate holds, but it refuses the handshake of pods/proxy, which unlike a real call names no server. {}",
                ping.detail
            )))
        }
        (Look::Cut(seen), code)
            if code != Code::ConnectionRefused && code != Code::ProbeInconclusive =>
        {
            seen.into()
        }
        _ => ping.into(),
    }
}

/// The API server reaches the backend, and `relayed` is what came of the review through it.
pub fn tunnel_and_relay(look: Look, relayed: Verdict) -> Verdict {
    let unseen = match (look, &relayed) {
        (Look::Broken(fault), _) => return fault.into(),
        // Both routes were cut, so it is the handshake and not the tunnel.
        (Look::Cut(seen), Verdict::Fails(fault)) if fault.code == Code::ConnectionClosed => {
            return seen.into();
        }
        (Look::Cut(fault) | Look::Unavailable(fault), Verdict::Works(_)) => fault,
        (Look::Stalled, Verdict::Works(_)) => {
            Fault::inconclusive("No TLS handshake came about through a port-forward.")
        }
        _ => return relayed,
    };
    let detail = format!(
        "The API server reaches it, but its certificate was not verified. {}",
        unseen.detail
    );
    Verdict::Unknown(Fault { code: Code::ProbeInconclusive, detail, ..unseen })
}

/// The backend answered us, and `fault` is what the API server met.
fn cut_off(fault: Fault) -> Verdict {
    let detail = format!("It answers admitwatch, but not the API server. {}", fault.detail);
    let code = if fault.is_unreachable() { Code::ControlPlaneUnreachable } else { fault.code };
    Verdict::Fails(Fault::new(code, detail))
}

/// A laptop's network and resolver are not the API server's.
pub fn from_outside(verdict: Verdict) -> Verdict {
    match verdict {
        Verdict::Fails(fault) if fault.is_unreachable() => {
            Verdict::Unknown(Fault::inconclusive(format!(
                "{} That is from outside the cluster; the API server may get through.",
                fault.detail
            )))
        }
        other => other,
    }
}

/// Time in which this process did not run is not the webhook's.
pub fn discount_stall(outcome: &mut Outcome, stalled: Duration, timeout: Duration) {
    let phases = &mut outcome.observed.phases;
    for phase in [&mut phases.connect, &mut phases.tls, &mut phases.answer].into_iter().flatten() {
        *phase = phase.saturating_sub(stalled);
    }
    if stalled > timeout / 4
        && matches!(&outcome.verdict, Verdict::Fails(fault) if fault.code.can_hang())
    {
        let stood = text::duration(stalled);
        outcome.verdict = Fault::inconclusive(format!(
            "admitwatch itself stood still for {stood} of the probe, for lack of CPU."
        ))
        .into();
    }
}
