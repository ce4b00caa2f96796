//! Who holds a pool, who waits for it, and who is served next.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use tokio::{sync::oneshot, time::Instant};

use super::{ClientProgress, GRACE, WaitPolicy};

/// Holders and waiters are keyed by their permit's id, which puts them in order of arrival.
#[derive(Default)]
pub struct Ledger {
    pub free: usize,
    pub holders: BTreeMap<u64, Claim>,
    pub waiters: BTreeMap<u64, Waiter>,
    pub turns: Vec<Turn>,
    pub last_id: u64,
    pub served_from_queue: u64,
    /// When something was last handed out, or a holder was last seen at work.
    pub moved: Option<Instant>,
    pub last_eviction: Option<Instant>,
    pub next_scan: Option<Instant>,
}

pub struct Claim {
    pub client: Arc<ClientProgress>,
    pub amount: usize,
    pub since: Instant,
}

pub struct Waiter {
    pub client: Arc<ClientProgress>,
    pub amount: usize,
    pub policy: WaitPolicy,
    pub granted: oneshot::Sender<()>,
}

/// A stream that wins memory by an eviction may reuse it for as long as the evicted call could hold
/// it. Otherwise it would lose it after one message, and wait for an eviction before each of the rest.
pub struct Turn {
    stream: Weak<ClientProgress>,
    /// What it has given back, and nobody else may take.
    pub kept: usize,
    pub ends: Instant,
}

impl Ledger {
    /// Only a stream in its turn may pass those that wait.
    pub fn try_take(&mut self, amount: usize, by: &Arc<ClientProgress>) -> Option<u64> {
        let kept = self.kept_for(by).or(self.waiters.is_empty().then_some(0))?;
        (amount <= self.free + kept).then(|| {
            self.last_id += 1;
            self.hand_out(self.last_id, amount, by.clone());
            self.last_id
        })
    }

    /// A unary call does not queue behind a whole pool of others, as it would only keep its slot.
    /// While holders are being evicted it does, or a careless crowd would have the queue to itself.
    pub fn enqueue(&mut self, waiter: Waiter, capacity: usize) -> Option<u64> {
        let ahead = self
            .waiters
            .values()
            .filter(|other| other.rank() <= waiter.rank());
        let ahead: usize = ahead.map(|other| other.amount).sum();
        (waiter.policy != WaitPolicy::Unary || ahead < capacity || self.is_evicting()).then(|| {
            self.last_id += 1;
            self.waiters.insert(self.last_id, waiter);
            self.serve_waiters();
            self.last_id
        })
    }

    pub fn shrink(&mut self, id: u64, amount: usize) {
        if let Some(holder) = self.holders.get_mut(&id).filter(|it| it.amount > amount) {
            let turn = self
                .turns
                .iter_mut()
                .find(|turn| turn.is_of(&holder.client));
            *turn.map_or(&mut self.free, |it| &mut it.kept) += holder.amount - amount;
            holder.amount = amount;
        }
        self.serve_waiters();
    }

    pub fn release(&mut self, id: u64) {
        self.waiters.remove(&id);
        // Another pool may have evicted it.
        let was_evicted = || {
            self.holders
                .get(&id)
                .is_some_and(|it| it.client.is_evicted())
        };
        if !self.waiters.is_empty() && was_evicted() {
            self.last_eviction = Some(Instant::now());
        }
        self.shrink(id, 0);
        self.holders.remove(&id);
    }

    pub fn serve_waiters(&mut self) {
        let is_over = |it: &mut Turn| it.ends <= Instant::now() || it.stream.strong_count() == 0;
        self.free += self
            .turns
            .extract_if(.., is_over)
            .map(|turn| turn.kept)
            .sum::<usize>();
        while let Some(id) = self.next_in_turn().or_else(|| self.next_in_queue()) {
            let waiter = self.waiters.remove(&id).expect("it was found");
            let Waiter {
                client,
                amount,
                policy,
                granted,
            } = waiter;
            if self.is_evicting() && policy != WaitPolicy::Unary && self.kept_for(&client).is_none()
            {
                let stream = Arc::downgrade(&client);
                self.turns.push(Turn {
                    stream,
                    kept: 0,
                    ends: Instant::now() + GRACE,
                });
            }
            self.hand_out(id, amount, client);
            let _ = granted.send(());
        }
    }

    fn is_evicting(&self) -> bool {
        self.last_eviction
            .is_some_and(|evicted| evicted.elapsed() < GRACE)
    }

    fn next_in_turn(&self) -> Option<u64> {
        let room = |waiter: &Waiter| Some(self.kept_for(&waiter.client)? + self.free);
        self.waiters
            .iter()
            .find(|(_, it)| Some(it.amount) <= room(it))
            .map(|(&id, _)| id)
    }

    /// Every other place goes to the newest of the best rank, so that no crowd holds up the rest.
    /// Between those come the oldest, so that nobody starves. A unary call leaves too soon ever to be
    /// older than the streams, so it is also compared with its own kind alone.
    fn next_in_queue(&mut self) -> Option<u64> {
        let (&id, waiter) = match self.served_from_queue % 4 {
            1 => self.waiters.first_key_value(),
            3 => self.waiters.iter().min_by_key(|&(id, it)| (it.policy, id)),
            _ => self
                .waiters
                .iter()
                .min_by_key(|&(id, it)| (it.rank(), Reverse(id))),
        }?;
        let fits = waiter.amount <= self.free;
        self.served_from_queue += u64::from(fits);
        fits.then_some(id)
    }

    /// It gives nothing unless the client is in its turn.
    fn kept_for(&self, client: &Arc<ClientProgress>) -> Option<usize> {
        self.turns
            .iter()
            .find(|turn| turn.is_of(client))
            .map(|turn| turn.kept)
    }

    fn hand_out(&mut self, id: u64, amount: usize, client: Arc<ClientProgress>) {
        if let Some(turn) = self.turns.iter_mut().find(|turn| turn.is_of(&client)) {
            let reused = turn.kept.min(amount);
            (turn.kept, self.free) = (turn.kept - reused, self.free + reused);
        }
        self.free -= amount;
        let since = *self.moved.insert(Instant::now());
        self.holders.insert(
            id,
            Claim {
                client,
                amount,
                since,
            },
        );
    }
}

impl Turn {
    pub fn is_of(&self, client: &Arc<ClientProgress>) -> bool {
        self.stream.as_ptr() == Arc::as_ptr(client)
    }
}

impl Waiter {
    fn rank(&self) -> (WaitPolicy, usize) {
        (self.policy, self.amount)
    }
}
