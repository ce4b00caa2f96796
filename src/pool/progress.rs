//! How well a client keeps up with one call or connection.
//!
//! Its *lag* grows while the server waits for the client, and shrinks with each byte that moves. So
//! a client that sends a byte a second lags just as a silent one does.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use futures_util::future::poll_immediate;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, timeout};

use super::GRACE;
use crate::wire::{Error, Result};

/// The bytes a second below which a client is [`Pace::Stalled`], and [`Pace::Slow`].
const RATES: [u64; 2] = [8 << 10, 2 << 20];

/// Lag stops growing here, so that a client that was idle for long can soon make up for it.
const MAX_LAG: Duration = Duration::from_secs(4);

/// How long a new connection is waited for. Its first call is a round trip or two away.
const HANDSHAKE_GRACE: Duration = Duration::from_millis(500);

/// Why a holder makes no good use of what it holds, in the order of eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    Stalled,
    /// It does nothing but wait for more memory, in a queue that stands still.
    Stuck,
    Slow,
}

/// What the server is doing for a client.
#[derive(Clone, Copy)]
pub enum Phase {
    /// Waiting for it to send.
    Reading,
    /// Waiting for it to read.
    Writing,
    /// Waiting for memory or a thread.
    Queued,
    /// Queued for memory that is not coming free.
    Stuck,
    /// Solving on a worker thread.
    Working,
}

pub struct ClientProgress {
    state: Mutex<State>,
    /// Work for a call is also work for its connection.
    connection: Option<Arc<Self>>,
}

struct State {
    /// How many parts of the call are in each [`Phase`].
    phases: [u32; 5],
    /// The lag behind each of the [`RATES`], as of `updated`.
    lag: [Duration; 2],
    queued: Duration,
    updated: Instant,
    last_moved: Instant,
    last_solve: Option<Instant>,
    /// The limit that was reached, once what the client held has been given to another.
    evicted: Option<&'static str>,
    task: Option<Waker>,
}

impl State {
    /// A client may rightly wait for its answers before it sends more.
    fn waits_for_client(&self) -> bool {
        let [reading, writing, queued, _, working] = self.phases;
        writing > 0 || (reading > 0 && queued + working == 0)
    }
}

impl ClientProgress {
    /// A call must earn its grace, or a crowd that kept coming back could never be evicted.
    pub fn of_call(connection: Option<Arc<Self>>) -> Arc<Self> {
        Self::new(Duration::ZERO, connection)
    }

    pub fn of_connection() -> Arc<Self> {
        Self::new(HANDSHAKE_GRACE, None)
    }

    fn new(grace: Duration, connection: Option<Arc<Self>>) -> Arc<Self> {
        let (phases, queued, last_solve, evicted, task) = Default::default();
        let (lag, [updated, last_moved]) = ([GRACE - grace, Duration::ZERO], [Instant::now(); 2]);
        let state = State {
            phases,
            lag,
            queued,
            updated,
            last_moved,
            last_solve,
            evicted,
            task,
        };
        Arc::new(Self {
            state: Mutex::new(state),
            connection,
        })
    }

    /// Notes that the client has sent or taken some bytes.
    pub fn record_bytes(&self, bytes: usize) {
        let state = &mut *self.updated(Instant::now());
        state.last_moved = state.updated;
        for (lag, rate) in state.lag.iter_mut().zip(RATES) {
            *lag = lag.saturating_sub(Duration::from_micros(bytes as u64 * 1_000_000 / rate));
        }
    }

    /// Notes that a grid has been solved for the client, which shows that its slots are in use.
    pub fn record_solve(&self, now: Instant) {
        self.state.lock().last_solve = Some(now);
        if let Some(connection) = &self.connection {
            connection.record_solve(now);
        }
    }

    /// Waits for something, unless the client is evicted meanwhile.
    pub async fn wait<F: Future>(self: &Arc<Self>, phase: Phase, io: F) -> Result<F::Output> {
        let (mut io, mut waiting) = (pin!(io), None);
        poll_fn(|context| {
            if let Poll::Ready(output) = io.as_mut().poll(context) {
                return Poll::Ready(Ok(output));
            }
            waiting.get_or_insert_with(|| self.enter(phase));
            let mut state = self.state.lock();
            state.task = Some(context.waker().clone());
            state.evicted.map_or(Poll::Pending, |limit| {
                Poll::Ready(Err(Error::Evicted { limit }))
            })
        })
        .await
    }

    /// Like [`wait`](Self::wait), but for no longer than `limit`.
    pub async fn wait_at_most<F: Future>(
        self: &Arc<Self>,
        limit: Duration,
        phase: Phase,
        mut io: Pin<&mut F>,
    ) -> Result<F::Output> {
        // Most small calls never wait, and so need neither a timer nor room for one.
        if let Some(output) = poll_immediate(io.as_mut()).await {
            return Ok(output);
        }
        let waited = Box::pin(timeout(limit, self.wait(phase, io))).await;
        let what = if matches!(phase, Phase::Writing) {
            "read nothing"
        } else {
            "sent nothing"
        };
        waited.map_err(|_| Error::Stalled { what, limit })?
    }

    /// The phase lasts until the guard is dropped.
    pub fn enter(self: &Arc<Self>, phase: Phase) -> PhaseGuard {
        self.count(phase, 1);
        PhaseGuard(self.clone(), phase)
    }

    /// For how long some part of the call has been waiting for memory or a thread.
    pub fn time_queued(&self) -> Duration {
        self.updated(Instant::now()).queued
    }

    pub fn is_evicted(&self) -> bool {
        self.state.lock().evicted.is_some()
    }

    pub(super) fn is_working(&self) -> bool {
        self.state.lock().phases[Phase::Working as usize] > 0
    }

    /// If the client can be evicted, gives the reason and since when it has been idle.
    pub(super) fn lagging(&self, now: Instant) -> Option<(Pace, Instant)> {
        let state = self.updated(now);
        let idle_since = |pace| Some((pace, state.last_moved));
        match state.phases {
            _ if state.evicted.is_some() => None,
            [_, 0, queued, stuck, 0] if stuck > 0 && stuck == queued => idle_since(Pace::Stuck),
            _ if !state.waits_for_client() => None,
            _ if state.lag[0] >= GRACE => idle_since(Pace::Stalled),
            _ => (state.lag[1] >= GRACE).then_some((Pace::Slow, now)),
        }
    }

    /// Whether a grid has been solved for the client within the last [`GRACE`].
    pub(super) fn is_in_use(&self, now: Instant) -> bool {
        self.state
            .lock()
            .last_solve
            .is_some_and(|solved| now < solved + GRACE)
    }

    /// Returns false if it was evicted before.
    pub(super) fn evict(&self, cause: &'static str) -> bool {
        let mut state = self.state.lock();
        if let Some(task) = state.task.take() {
            task.wake();
        }
        state.evicted.replace(cause).is_none()
    }

    fn count(&self, phase: Phase, change: i32) {
        let mut state = self.updated(Instant::now());
        state.phases[phase as usize] = state.phases[phase as usize].wrapping_add_signed(change);
        if let (Phase::Queued | Phase::Working, Some(connection)) = (phase, &self.connection) {
            connection.count(phase, change);
        }
    }

    fn updated(&self, now: Instant) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        let waited = now.saturating_duration_since(state.updated);
        if state.phases[Phase::Queued as usize] > 0 {
            state.queued += waited;
        }
        if state.waits_for_client() {
            state.lag = state.lag.map(|lag| (lag + waited).min(MAX_LAG));
        }
        state.updated = state.updated.max(now);
        state
    }
}

pub struct PhaseGuard(Arc<ClientProgress>, Phase);

impl Drop for PhaseGuard {
    fn drop(&mut self) {
        self.0.count(self.1, -1);
    }
}
