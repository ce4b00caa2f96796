//! Who is evicted and who is served, on a paused clock.

use std::time::Duration;

use futures_util::future::join_all;
use prometheus::{IntCounterVec, Opts};
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};

use super::*;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const MIB: usize = 1 << 20;

fn evictions() -> IntCounterVec {
    IntCounterVec::new(Opts::new("evictions", "help"), &["cause"]).unwrap()
}

/// Keeps what `take` gives for a client that moves `rate` bytes a second, until it is evicted.
fn holder<T: Send + 'static>(rate: usize, take: impl Fn(&Arc<Activity>) -> T) -> JoinHandle<T> {
    let activity = Activity::anonymous();
    let held = take(&activity);
    tokio::spawn(async move {
        while timeout(SECOND, activity.ended()).await.is_err() {
            if rate > 0 {
                activity.record_bytes(rate);
            }
        }
        held
    })
}

fn evicted<T, const N: usize>(holders: &[JoinHandle<T>; N]) -> [bool; N] {
    holders.each_ref().map(JoinHandle::is_finished)
}

#[tokio::test(start_paused = true)]
async fn the_idlest_gives_way_then_a_trickle_and_never_a_steady_client() {
    let slots = Slots::new(3, "test", &evictions());
    let holders = [8200, 100, 0].map(|rate| holder(rate, |by| slots.try_acquire(by.clone())));
    sleep(MINUTE + SECOND / 2).await;
    assert_eq!(evicted(&holders), [false; 3]);

    let mut newcomers = Vec::new();
    for expected in [[false, false, true], [false, true, true]] {
        newcomers.push(slots.try_acquire(Activity::anonymous()).unwrap());
        sleep(Duration::from_millis(1)).await;
        assert_eq!(evicted(&holders), expected);
    }
    assert!(slots.try_acquire(Activity::anonymous()).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_call_is_idle_two_seconds_after_its_last_work() {
    let activity = Activity::anonymous();
    let is_idle_after = async |time| {
        sleep(time).await;
        activity.idle_since(Instant::now()).is_some()
    };
    assert!(!is_idle_after(SECOND).await && is_idle_after(SECOND).await);
    activity.record_solve();
    assert!(!is_idle_after(SECOND).await && is_idle_after(MINUTE).await);
    activity.record_bytes(16 << 10);
    assert!(!is_idle_after(SECOND).await && is_idle_after(SECOND).await);

    for phase in [Phase::Queued, Phase::Solving] {
        let waiting = activity.enter(phase);
        assert!(!is_idle_after(MINUTE).await);
        let unread = activity.enter(Phase::Unread);
        assert!(!is_idle_after(SECOND).await && is_idle_after(SECOND).await);
        drop((waiting, unread));
    }
    assert_eq!(activity.time_queued(), MINUTE + 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn memory_is_taken_from_only_as_many_as_needed() {
    let evictions = evictions();
    let pool = Pool::new(40 * MIB, &evictions);
    for rate in [0, 0, 0, 9000] {
        // Its permit goes as soon as its task ends.
        drop(holder(rate, |by| pool.try_acquire(10 * MIB, by).unwrap()));
    }
    let count = || evictions.with_label_values(&[Pool::LIMIT]).get();
    let newcomer = Activity::anonymous();
    let _waiting = newcomer.enter(Phase::Queued);

    let _first = pool.acquire(15 * MIB, &newcomer).await;
    assert_eq!(count(), 2);
    let too_much = pool.acquire(16 * MIB, &newcomer);
    assert!(timeout(MINUTE, too_much).await.is_err());
    assert_eq!((count(), pool.used()), (3, 25 * MIB));
}

#[tokio::test(start_paused = true)]
async fn memory_is_granted_in_the_order_of_asking() {
    let pool = Pool::new(4 * MIB, &evictions());
    let start = Instant::now();
    let askers = [3, 4, 1, 1].map(async |mebibytes| {
        let activity = Activity::anonymous();
        let _at_work = activity.enter(Phase::Solving);
        let _permit = pool.acquire(mebibytes * MIB, &activity).await;
        let waited = start.elapsed().as_secs();
        sleep(MINUTE).await;
        waited
    });
    assert_eq!(join_all(askers).await, [0, 60, 120, 120]);
}
