//! Turns SIGTERM and Ctrl-C into a graceful shutdown.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The exit status that a shell reports for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// A token that SIGTERM or Ctrl-C cancels. A further Ctrl-C ends the process without the drain.
pub fn termination() -> std::io::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let token = CancellationToken::new();
    let signalled = token.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("shutting down");
        signalled.cancel();
        if interrupt.recv().await.is_some() {
            std::process::exit(INTERRUPTED);
        }
    });
    Ok(token)
}
