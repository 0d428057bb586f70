//! Ctrl-C during a check: the first asks for what is known so far, and the second ends the process.

use std::{io, process, thread};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::exit_status::INTERRUPTED;

/// Returns a token that the first Ctrl-C cancels. The signals go to a thread of their own, so that
/// the second works even while the report is being written to a pipe that nobody reads.
pub fn listen() -> io::Result<CancellationToken> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut signals = {
        let _entered = runtime.enter();
        signal(SignalKind::interrupt())?
    };
    let token = CancellationToken::new();
    let pressed = token.clone();
    thread::Builder::new().name("ctrl-c".into()).spawn(move || {
        runtime.block_on(signals.recv());
        pressed.cancel();
        runtime.block_on(signals.recv());
        process::exit(INTERRUPTED.into());
    })?;
    Ok(token)
}
