//! Which holders of a full pool have to go.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{ClientProgress, GRACE, Pool, SCAN_INTERVAL, ledger::Ledger, progress::Pace};

/// An evicted holder lets go well within this time, unless its host has stopped polling it.
const TIME_TO_LET_GO: Duration = Duration::from_millis(500);

/// After a search of the slots has found nothing, the next one waits this long for each holder. So
/// searching takes only a small part of the time of a server that is refusing a flood.
const REST_PER_HOLDER: Duration = Duration::from_nanos(200);

impl Pool {
    /// Frees the slot of the stalled holder that has been idle longest.
    pub(super) fn evict_idlest(&self, ledger: &mut Ledger) -> Option<()> {
        let now = Some(Instant::now()).filter(|&now| Some(now) >= ledger.next_scan)?;
        let mut idlest = None::<(Instant, u64)>;
        for (&id, holder) in &ledger.holders {
            // Those that follow are younger still, so they cannot be idle for longer.
            if idlest.is_some_and(|(moved, _)| moved <= holder.since) {
                break;
            }
            if let Some((Pace::Stalled, moved)) = holder.client.lagging(now)
                && !holder.client.is_in_use(now)
            {
                idlest = idlest
                    .filter(|&(earlier, _)| earlier <= moved)
                    .or(Some((moved, id)));
            }
        }
        if idlest.is_none() {
            ledger.next_scan = Some(now + REST_PER_HOLDER * ledger.holders.len() as u32);
        }
        self.evict(&ledger.holders.remove(&idlest?.1)?.client);
        ledger.free += 1;
        Some(())
    }

    /// Evicts as many holders as the waiters need, starting with the one that is idle longest.
    ///
    /// Those that are only slow go last, newest first. If equally slow clients could evict each
    /// other, none might ever finish. So those that hold the older half of the pool are evicted only
    /// for a smaller request.
    pub(super) fn evict_for_waiters(&self, ledger: &mut Ledger) {
        ledger.serve_waiters();
        let now = Instant::now();
        if Some(now) < ledger.next_scan {
            return;
        }
        ledger.next_scan = Some(now + SCAN_INTERVAL);
        let just_evicted = ledger
            .last_eviction
            .is_some_and(|time| now < time + TIME_TO_LET_GO);
        let (mut candidates, mut held_before, mut freed) = (Vec::new(), 0, 0);
        for holder in ledger.holders.values() {
            match holder.client.lagging(now) {
                // It gets time to use what it has waited for.
                Some((Pace::Stalled | Pace::Slow, _)) if now < holder.since + GRACE => {}
                Some(lagging) => candidates.push((lagging, held_before, holder)),
                None if just_evicted && holder.client.is_evicted() => freed += holder.amount,
                None if holder.client.is_working() => ledger.moved = Some(now),
                None => {}
            }
            held_before += holder.amount;
        }
        candidates.sort_by_key(|&(lagging, held_before, _)| (lagging, Reverse(held_before)));

        for ((pace, _), held_before, holder) in candidates {
            let is_senior = pace == Pace::Slow && 2 * held_before < self.capacity;
            let wanted: usize = (ledger.waiters.values())
                .filter(|waiter| !Arc::ptr_eq(&waiter.client, &holder.client))
                .filter(|waiter| !is_senior || waiter.amount < holder.amount)
                .map(|waiter| waiter.amount)
                .sum();
            // What is free may be saved up for another waiter, so the first goes in any case.
            if wanted > if freed == 0 { 0 } else { freed + ledger.free } {
                self.evict(&holder.client);
                (freed, ledger.last_eviction) = (freed + holder.amount, Some(now));
            }
        }
    }

    fn evict(&self, holder: &ClientProgress) {
        if holder.evict(self.cause) {
            self.evictions.inc();
        }
    }

    /// Whether a holder is still within its first grace, with nothing solved for it yet.
    pub(super) fn has_unproven_holder(&self) -> bool {
        let (ledger, now) = (self.ledger.lock(), Instant::now());
        let mut new = ledger
            .holders
            .values()
            .rev()
            .take_while(|holder| now < holder.since + GRACE);
        new.any(|holder| !holder.client.is_in_use(now))
    }
}
