//! What the process takes from the operating system: memory and file descriptors.

use std::time::Duration;

use bytesize::ByteSize;
use mimalloc::sys::mi_option_purge_delay;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::time::sleep;
use tracing::warn;

use super::Flags;
use crate::service::DungeonServer;

/// For the admin port's connections, the listeners, the runtime and the TLS files.
const RESERVED_DESCRIPTORS: u64 = 64;

/// The most resident memory that these flags allow. `docs/reference/server.md` explains each term, and the
/// chart's `dungeon.memory` repeats them.
pub fn memory_bound(flags: &Flags) -> u64 {
    const KIB: u64 = 1 << 10;
    const MIB: u64 = 1 << 20;
    let calls = flags.max_calls as u64;
    let connections = flags.max_connections as u64;
    48 * MIB
        + flags.memory_budget.0
        + frame_memory(flags)
        + flags.service().limits.max_message_bytes
        + calls * (flags.connections.stream_window.0 + 384 * KIB)
        + connections * 304 * KIB
        + flags.service().threads.get() as u64 * 16 * MIB
}

/// What h2 may spend on small frames that are not being read.
pub fn frame_memory(flags: &Flags) -> u64 {
    flags.memory_budget.0 / 4
}

/// The allocator keeps freed memory for reuse, which is faster, but the bound has no room for that
/// once most of the budget is in use. It also returns memory only when it is called, which an idle
/// server never does.
pub async fn return_freed_memory(service: DungeonServer, budget: ByteSize) {
    let usual_delay = mimalloc::option_get(mi_option_purge_delay);
    loop {
        sleep(Duration::from_millis(200)).await;
        let is_tight = service.shared().budget.used() as u64 > budget.0 / 8 * 5;
        mimalloc::collect(is_tight);
        mimalloc::option_set(
            mi_option_purge_delay,
            if is_tight { 0 } else { usual_delay },
        );
    }
}

/// Raises the limit on open files as far as `wanted` connections need, and returns how many fit.
pub fn make_room_for_connections(wanted: usize) -> usize {
    let needed = wanted as u64 + RESERVED_DESCRIPTORS;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|soft| soft < needed) {
        let current = Some(limit.maximum.map_or(needed, |hard| hard.min(needed)));
        // The check below reports a failure.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
    match getrlimit(Resource::Nofile).current {
        Some(open_files) if open_files < needed => {
            let connections = open_files
                .saturating_sub(RESERVED_DESCRIPTORS)
                .max(open_files / 4);
            let connections = wanted.min(connections as usize);
            warn!(
                open_files,
                needed, connections, "ulimit -n is too low for --max-connections"
            );
            connections
        }
        _ => wanted,
    }
}
