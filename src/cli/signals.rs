//! Stopping on a signal as the first process of a container.

use std::{io, process, thread};

use tokio::{
    runtime,
    signal::unix::{SignalKind, signal},
};

/// The kernel gives process 1 only the signals that it handles. Any other process is killed by them.
pub fn stop_if_first_process() -> io::Result<()> {
    if process::id() != 1 {
        return Ok(());
    }
    let runtime = runtime::Builder::new_current_thread().enable_io().build()?;
    let _context = runtime.enter();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let first_signal = async move {
        tokio::select! {
            _ = terminate.recv() => SignalKind::terminate(),
            _ = interrupt.recv() => SignalKind::interrupt(),
        }
    };
    // This is the exit code that a shell reports for a process that the signal killed.
    thread::spawn(move || process::exit(128 + runtime.block_on(first_signal).as_raw_value()));
    Ok(())
}
