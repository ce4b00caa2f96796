//! Who holds one limit or waits for it, and which of them have to go.

use std::{cmp::Reverse, collections::HashMap, sync::Arc, time::Duration};

use prometheus::{IntCounter, IntCounterVec};
use slab::Slab;
use tokio::time::Instant;
use tracing::warn;

use super::{Caller, Holder};

/// After a search that finds nobody idle, the next one waits this long for each claim. So a server
/// that is refusing a flood spends little of its time on searching.
const REST_PER_CLAIM: Duration = Duration::from_micros(1);

const REPORT_INTERVAL: Duration = Duration::from_secs(10);
const CALLERS_REPORTED: usize = 3;

pub struct Claim {
    pub holder: Arc<dyn Holder>,
    pub amount: usize,
    /// False while it waits in the queue.
    pub is_granted: bool,
}

pub struct Claims {
    pub all: Slab<Claim>,
    capacity: usize,
    /// The limit's name, for errors, metrics and the log.
    limit: &'static str,
    evictions: IntCounter,
    next_search: Instant,
    next_report: Instant,
}

impl Claims {
    pub fn new(capacity: usize, limit: &'static str, evictions: &IntCounterVec) -> Self {
        Self {
            all: Slab::new(),
            capacity,
            limit,
            evictions: evictions.with_label_values(&[limit]),
            next_search: Instant::now(),
            next_report: Instant::now(),
        }
    }

    /// Evicts those that have been idle longest, until the claims that remain leave room for `more`.
    /// Returns false if too few are idle.
    pub fn make_room(&mut self, more: usize) -> bool {
        let now = Instant::now();
        if now < self.next_search {
            return false;
        }
        let mut claimed = more;
        let mut idle = Vec::new();
        for (_, claim) in &self.all {
            if !claim.holder.is_ending() {
                claimed += claim.amount;
                idle.extend(claim.holder.idle_since(now).map(|since| (since, claim)));
            }
        }
        idle.sort_by_key(|&(since, _)| since);
        for (_, claim) in idle {
            if claimed <= self.capacity {
                break;
            }
            claimed -= claim.amount;
            // A holder may have several claims.
            if !claim.holder.is_ending() {
                claim.holder.evict(self.limit);
                self.evictions.inc();
            }
        }
        if claimed > self.capacity {
            self.next_search = now + REST_PER_CLAIM * self.all.len() as u32;
        }
        claimed <= self.capacity
    }

    /// Logs the callers that hold most of the limit, unless that was done lately. A call is logged
    /// only when it ends, so they would otherwise appear nowhere.
    pub fn report_holders(&mut self) {
        let now = Instant::now();
        if now < self.next_report {
            return;
        }
        self.next_report = now + REPORT_INTERVAL;

        let mut amounts = HashMap::<Caller, usize>::new();
        for (_, claim) in self.all.iter().filter(|(_, claim)| claim.is_granted) {
            let mut caller = claim.holder.caller();
            // All of a machine's connections count together.
            if let Some(peer) = &mut caller.peer {
                peer.set_port(0);
            }
            *amounts.entry(caller).or_default() += claim.amount;
        }
        let total: usize = amounts.values().sum();
        let mut amounts = Vec::from_iter(amounts);
        amounts.sort_by_key(|&(_, amount)| Reverse(amount));
        for (caller, amount) in amounts.into_iter().take(CALLERS_REPORTED) {
            warn!(
                parent: None,
                limit = self.limit,
                share = (100.0 * amount as f64 / total.max(1) as f64).round() / 100.0,
                caller = caller.name.as_deref(),
                peer = caller.peer.map(|peer| display(peer.ip())),
                forwarded_for = caller.forwarded_for,
                user_agent = caller.user_agent,
                "limit is full"
            );
        }
    }
}
