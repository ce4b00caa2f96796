//! The signals that stop the server.

use std::{fs, io, pin::pin};

use futures_util::future::select;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The first signal cancels `not_serving`, which starts a drain. The future ends at the second.
pub fn listen(not_serving: CancellationToken) -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = (!runs_under_nohup())
        .then(|| signal(SignalKind::hangup()))
        .transpose()?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
        }
        not_serving.cancel();
        // A closing terminal sends SIGHUP twice, so that one does not cut a drain short.
        select(pin!(terminate.recv()), pin!(interrupt.recv())).await;
    })
}

/// Whether SIGHUP, which is the lowest bit of the mask, was ignored when the process began.
fn runs_under_nohup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|it| it & 1 == 1)
}
