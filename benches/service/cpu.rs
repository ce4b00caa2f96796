//! Pinning to cores, and reading a server's CPU time. Linux only.

use std::fs;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::common::Server;

/// The cores that the benchmark may use.
pub struct Cores {
    pub all: CpuSet,
    pub server: CpuSet,
    pub client: CpuSet,
}

impl Cores {
    pub fn find() -> Self {
        let all = sched_getaffinity(None).unwrap();
        let mut singles = (0..CpuSet::MAX_CPU)
            .filter(|&core| all.is_set(core))
            .map(|core| {
                let mut single = CpuSet::new();
                single.set(core);
                single
            });
        let mut next = || singles.next().expect("the benchmark needs two cores");
        Self {
            all,
            server: next(),
            client: next(),
        }
    }

    /// Starts a server on `cores`, and leaves this thread on the client's core.
    pub fn spawn(&self, cores: &CpuSet, command: &mut std::process::Command) -> Server {
        sched_setaffinity(None, cores).unwrap();
        let server = Server::spawn(command);
        sched_setaffinity(None, &self.client).unwrap();
        server
    }
}

/// User and system time of all the server's threads, in seconds.
pub fn seconds_used(server: &Server) -> f64 {
    // The process's own `stat` counts only in hundredths.
    let threads = fs::read_dir(format!("/proc/{}/task", server.pid().as_raw_pid())).unwrap();
    let stats = threads.flat_map(|thread| fs::read_to_string(thread?.path().join("schedstat")));
    stats
        .map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9)
        .sum()
}
