//! Hands values from a reading thread to a task, many at a time, in bounded memory.

use std::{mem, sync::Arc, time::Duration};

use parking_lot::{Condvar, Mutex};
use tokio::{sync::mpsc, time::timeout};

/// The bytes at which the sender has to wait.
const CAPACITY: usize = 512 << 10;
/// How long a value waits for company. Waking for each costs more than solving it.
const LINGER: Duration = Duration::from_millis(1);

struct State<T> {
    values: Vec<T>,
    bytes: usize,
}

impl<T> State<T> {
    fn is_full(&self) -> bool {
        self.bytes >= CAPACITY
    }
}

struct Shared<T> {
    state: Mutex<State<T>>,
    emptied: Condvar,
}

pub struct Sender<T> {
    shared: Arc<Shared<T>>,
    /// Wakes the receiver for the first value and on filling up. Dropping it marks the end.
    bell: mpsc::Sender<()>,
}

pub struct Receiver<T> {
    shared: Arc<Shared<T>>,
    rings: mpsc::Receiver<()>,
}

pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let state = Mutex::new(State {
        values: Vec::new(),
        bytes: 0,
    });
    let shared = Arc::new(Shared {
        state,
        emptied: Condvar::new(),
    });
    let (bell, rings) = mpsc::channel(1);
    let sender = Sender {
        shared: shared.clone(),
        bell,
    };
    (sender, Receiver { shared, rings })
}

impl<T> Sender<T> {
    /// Adds a value that takes `bytes` of memory, and blocks while the inbox is then full.
    pub fn send(&self, value: T, bytes: usize) {
        let mut state = self.shared.state.lock();
        state.values.push(value);
        state.bytes += bytes;
        let is_first = state.values.len() == 1;
        if is_first || state.is_full() {
            // A ring that has not been heard yet does as well.
            let _ = self.bell.try_send(());
            self.shared
                .emptied
                .wait_while(&mut state, |state| state.is_full());
        }
    }
}

impl<T> Receiver<T> {
    /// Takes all that is there, which is nothing only at the end. Cancelling it loses nothing.
    pub async fn take(&mut self) -> Vec<T> {
        self.until(|state| !state.values.is_empty()).await;
        let _ = timeout(LINGER, self.until(State::is_full)).await;
        let mut state = self.shared.state.lock();
        state.bytes = 0;
        self.shared.emptied.notify_one();
        let room = Vec::with_capacity(state.values.len());
        mem::replace(&mut state.values, room)
    }

    /// Waits until the state is `ready`, or the sender is gone.
    async fn until(&mut self, ready: impl Fn(&State<T>) -> bool) {
        while !ready(&self.shared.state.lock()) {
            if self.rings.recv().await.is_none() {
                return;
            }
        }
    }
}
