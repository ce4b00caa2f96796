//! What the server knows of one connection: who is at its other end, and which calls are open.

use std::{
    net::SocketAddr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use slab::Slab;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::pool::{Activity, Caller, Holder, Movement};

/// How long a new connection is waited for. Its first call is a round trip or two away.
const TIME_FOR_FIRST_CALL: Duration = Duration::from_millis(500);

/// Behind a sidecar a connection carries everybody, so one caller's few do not close it.
const MAX_STUCK_REPLIES: usize = 8;

pub struct Connection {
    /// A Unix socket's peer has no address.
    pub peer: Option<SocketAddr>,
    /// The name in the client's verified certificate.
    pub name: OnceLock<Arc<str>>,
    pub opened: Instant,
    pub slow_frame: Arc<Mutex<Movement>>,
    pub evicted: CancellationToken,
    /// The limit that was full, once it is evicted.
    pub evicted_for: OnceLock<&'static str>,
    /// Cancelled when too many replies are stuck in it, so that it must be closed.
    pub abandoned: CancellationToken,
    calls: Mutex<Calls>,
}

#[derive(Default)]
struct Calls {
    open: Slab<Arc<Activity>>,
    last_ended: Option<Instant>,
    /// How many of the open ones have ended, with a reply that hyper will not let go of.
    stuck: usize,
}

impl Connection {
    pub fn new(peer: Option<SocketAddr>) -> Arc<Self> {
        let opened = Instant::now();
        Arc::new(Self {
            peer,
            name: OnceLock::new(),
            opened,
            slow_frame: Arc::new(Mutex::new(Movement::until(opened))),
            evicted: CancellationToken::new(),
            evicted_for: OnceLock::new(),
            abandoned: CancellationToken::new(),
            calls: Mutex::default(),
        })
    }

    /// The call counts as open until the result is dropped.
    pub fn open_call(self: &Arc<Self>, activity: Arc<Activity>, started: Instant) -> OpenCall {
        OpenCall {
            started,
            key: self.calls.lock().open.insert(activity),
            connection: self.clone(),
            is_stuck: AtomicBool::new(false),
        }
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.lock().open.is_empty()
    }

    /// The last moment at which some call of it was at work.
    pub fn last_active(&self) -> Instant {
        let now = Instant::now();
        let calls = self.calls.lock();
        let open = calls.open.iter().map(|(_, call)| call.last_active(now));
        open.fold(calls.last_ended.unwrap_or(self.opened), Instant::max)
    }

    /// Whether it has made no call yet, and still has time to.
    pub fn is_new(&self) -> bool {
        let calls = self.calls.lock();
        calls.open.is_empty()
            && calls.last_ended.is_none()
            && self.opened.elapsed() < TIME_FOR_FIRST_CALL
    }
}

impl Holder for Connection {
    fn idle_since(&self, now: Instant) -> Option<Instant> {
        if self.is_new() {
            return None;
        }
        let calls = self.calls.lock();
        let mut since = calls.last_ended.unwrap_or(self.opened);
        for (_, call) in &calls.open {
            since = since.max(call.idle_since(now)?);
        }
        Some(since)
    }

    fn evict(&self, limit: &'static str) {
        // A call that has opened since the connection was chosen goes on.
        let now = Instant::now();
        for (_, call) in &self.calls.lock().open {
            if call.idle_since(now).is_some() {
                call.evict(limit);
            }
        }
        let _ = self.evicted_for.set(limit);
        self.evicted.cancel();
    }

    fn is_ending(&self) -> bool {
        self.evicted.is_cancelled()
    }

    fn caller(&self) -> Caller {
        match self.calls.lock().open.iter().next() {
            Some((_, call)) => call.caller(),
            None => Caller {
                name: self.name.get().cloned(),
                peer: self.peer,
                ..Caller::default()
            },
        }
    }
}

pub struct OpenCall {
    pub connection: Arc<Connection>,
    key: usize,
    started: Instant,
    is_stuck: AtomicBool,
}

impl OpenCall {
    pub fn note_stuck(&self) {
        self.is_stuck.store(true, Relaxed);
        let mut calls = self.connection.calls.lock();
        calls.stuck += 1;
        if calls.stuck > MAX_STUCK_REPLIES {
            self.connection.abandoned.cancel();
        }
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        let mut calls = self.connection.calls.lock();
        calls.open.remove(self.key);
        calls.stuck -= usize::from(*self.is_stuck.get_mut());
        // While other calls are open its start is near enough, and saves reading the clock.
        let ended = if calls.open.is_empty() {
            Instant::now()
        } else {
            self.started
        };
        calls.last_ended = calls.last_ended.max(Some(ended));
    }
}
