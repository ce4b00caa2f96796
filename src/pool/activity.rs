//! Whether a call is at work or idle.

use std::{
    future::poll_fn,
    sync::{Arc, OnceLock},
    task::Poll,
    time::Duration,
};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Caller, Holder};
use crate::wire::Error;

/// How long a call must have been idle before it can be evicted. An ordinary pause is shorter.
pub const IDLE_AFTER: Duration = Duration::from_secs(2);

/// A client that moves fewer bytes a second than this is as good as idle.
const TRICKLE: u64 = 8 << 10;

/// Up to when the bytes that a client has moved would have kept a trickle going.
#[derive(Clone, Copy)]
pub struct Movement {
    until: Instant,
}

impl Movement {
    pub fn until(time: Instant) -> Self {
        Self { until: time }
    }

    /// An old pause is forgiven, and a burst earns nothing for later.
    pub fn add(&mut self, bytes: usize, now: Instant) {
        let start = self
            .until
            .max(now.checked_sub(IDLE_AFTER).unwrap_or(self.until));
        let worth = Duration::from_micros(bytes as u64 * 1_000_000 / TRICKLE);
        self.until = now.min(start + worth);
    }
}

/// What a call is waiting for, other than its client's next bytes.
#[derive(Clone, Copy)]
pub enum Phase {
    /// For memory or a thread.
    Queued,
    /// For a job that a worker thread is running.
    Solving,
    /// For its client to read. Nothing else of the call moves until it does.
    Unread,
}

pub struct Activity {
    pub caller: Caller,
    /// The bytes of a frame that is slow to arrive on the call's connection. They reach their call
    /// only when the frame is whole, so until then they count for every call there.
    slow_frame: Option<Arc<Mutex<Movement>>>,
    state: Mutex<State>,
    /// Why the call has been told to end.
    ending: OnceLock<Error>,
    supervisor: AtomicWaker,
}

struct State {
    movement: Movement,
    /// How many parts of the call are in each phase.
    queued: u32,
    solving: u32,
    unread: u32,
    /// The time for which some part was queued, up to `phase_changed`.
    time_queued: Duration,
    phase_changed: Instant,
}

impl State {
    fn waits_for_server(&self) -> bool {
        self.queued + self.solving > 0 && self.unread == 0
    }

    /// Accounts for the time since the last change of phase.
    fn catch_up(&mut self, now: Instant) {
        if self.queued > 0 {
            self.time_queued += now.saturating_duration_since(self.phase_changed);
        }
        if self.waits_for_server() {
            self.movement = Movement::until(now);
        }
        self.phase_changed = now;
    }

    fn parts_in(&mut self, phase: Phase) -> &mut u32 {
        self.catch_up(Instant::now());
        match phase {
            Phase::Queued => &mut self.queued,
            Phase::Solving => &mut self.solving,
            Phase::Unread => &mut self.unread,
        }
    }
}

impl Activity {
    pub fn new(
        caller: Caller,
        slow_frame: Option<Arc<Mutex<Movement>>>,
        started: Instant,
    ) -> Arc<Self> {
        let state = State {
            movement: Movement::until(started),
            queued: 0,
            solving: 0,
            unread: 0,
            time_queued: Duration::ZERO,
            phase_changed: started,
        };
        Arc::new(Self {
            caller,
            slow_frame,
            state: Mutex::new(state),
            ending: OnceLock::new(),
            supervisor: AtomicWaker::new(),
        })
    }

    /// For a call whose host does not say who is calling.
    pub fn anonymous() -> Arc<Self> {
        Self::new(Caller::default(), None, Instant::now())
    }

    /// Notes that the client has sent or taken some bytes.
    pub fn record_bytes(&self, bytes: usize) {
        if bytes > 0 {
            self.state.lock().movement.add(bytes, Instant::now());
        }
    }

    /// Notes that something was solved for the client, which is work however small it was.
    pub fn record_solve(&self) {
        self.state.lock().movement = Movement::until(Instant::now());
    }

    /// The phase lasts until the guard is dropped.
    pub fn enter(self: &Arc<Self>, phase: Phase) -> PhaseGuard {
        *self.state.lock().parts_in(phase) += 1;
        PhaseGuard {
            activity: self.clone(),
            phase,
        }
    }

    /// Whether the call is in any phase, and so may not read its request for a while.
    pub fn is_held_up(&self) -> bool {
        let state = self.state.lock();
        state.queued + state.solving + state.unread > 0
    }

    /// For how long some part of the call has waited for memory or a thread.
    pub fn time_queued(&self) -> Duration {
        let mut state = self.state.lock();
        state.catch_up(Instant::now());
        state.time_queued
    }

    /// The last moment at which the call was at work.
    pub fn last_active(&self, now: Instant) -> Instant {
        let state = self.state.lock();
        if state.waits_for_server() {
            return now;
        }
        match &self.slow_frame {
            Some(slow_frame) if state.unread == 0 => {
                state.movement.until.max(slow_frame.lock().until)
            }
            _ => state.movement.until,
        }
    }

    /// Tells the call to fail with this error, unless it has been told already.
    pub fn end(&self, error: Error) {
        let _ = self.ending.set(error);
        self.supervisor.wake();
    }

    /// Waits until the call is told to end. Only one task may wait at a time.
    pub async fn ended(&self) -> Error {
        poll_fn(|context| {
            self.supervisor.register(context.waker());
            self.ending
                .get()
                .cloned()
                .map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl Holder for Activity {
    fn idle_since(&self, now: Instant) -> Option<Instant> {
        Some(self.last_active(now)).filter(|&since| since + IDLE_AFTER <= now)
    }

    fn evict(&self, limit: &'static str) {
        self.end(Error::Evicted { limit });
    }

    fn is_ending(&self) -> bool {
        self.ending.get().is_some()
    }

    fn caller(&self) -> Caller {
        self.caller.clone()
    }
}

pub struct PhaseGuard {
    activity: Arc<Activity>,
    phase: Phase,
}

impl Drop for PhaseGuard {
    fn drop(&mut self) {
        *self.activity.state.lock().parts_in(self.phase) -= 1;
    }
}
