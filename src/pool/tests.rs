//! Who is evicted and who is served, on a paused clock.

use futures_util::{FutureExt, future::join_all};
use prometheus::Opts;
use tokio::{task::JoinHandle, time::sleep};

use super::{WaitPolicy::*, *};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

fn pool(capacity: usize) -> Arc<Pool> {
    let evictions = IntCounterVec::new(Opts::new("evictions", "help"), &["cause"]).unwrap();
    Pool::new(capacity, "test", &evictions)
}

/// Holds `amount` for a client that moves `rate` bytes a second, until it is evicted.
fn holder(pool: &Arc<Pool>, amount: usize, rate: usize) -> JoinHandle<()> {
    let progress = ClientProgress::of_call(None);
    let permit = pool.try_acquire(amount, &progress).unwrap();
    tokio::spawn(async move {
        while progress.wait(Phase::Reading, sleep(SECOND)).await.is_ok() {
            if rate > 0 {
                progress.record_bytes(rate);
            }
        }
        drop(permit);
    })
}

fn evicted<const N: usize>(holders: &[JoinHandle<()>; N]) -> [bool; N] {
    holders.each_ref().map(JoinHandle::is_finished)
}

async fn ask(pool: &Arc<Pool>, amount: usize, policy: WaitPolicy) -> Option<Permit> {
    timeout(
        HOUR,
        pool.acquire(amount, &ClientProgress::of_call(None), policy),
    )
    .await
    .ok()
    .flatten()
}

#[tokio::test(start_paused = true)]
async fn only_as_many_as_needed_are_evicted_and_the_idlest_first() {
    let pool = pool(40);
    let holders = [1, 0, 10 << 20, 0].map(|rate| holder(&pool, 10, rate));
    sleep(HOUR).await;
    assert_eq!(evicted(&holders), [false; 4]);

    let _first = ask(&pool, 20, Unary).await.unwrap();
    assert_eq!(evicted(&holders), [false, true, false, true]);
    let _second = ask(&pool, 10, Unary).await.unwrap();
    assert_eq!(evicted(&holders), [true, true, false, true]);
    assert!(ask(&pool, 1, Stream).await.is_none());
    assert_eq!(pool.evictions.get(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_unary_call_outlasts_the_grace_of_a_holder_that_has_just_stalled() {
    let (pool, start) = (pool(10), Instant::now());
    holder(&pool, 10, 0);
    assert!(ask(&pool, 10, Unary).await.is_some());
    assert!(start.elapsed() >= GRACE);
}

#[tokio::test(start_paused = true)]
async fn slow_holders_go_newest_first_and_the_older_half_only_for_a_smaller_request() {
    let pool = pool(40);
    let holders = [(); 4].map(|()| holder(&pool, 10, 100_000));
    let _first = ask(&pool, 10, Unary).await.unwrap();
    assert_eq!(evicted(&holders), [false, false, false, true]);
    let _second = ask(&pool, 10, Unary).await.unwrap();
    assert!(ask(&pool, 10, Stream).await.is_none());
    assert!(ask(&pool, 9, Unary).await.is_some());
    assert_eq!(evicted(&holders), [false, true, true, true]);
}

#[tokio::test(start_paused = true)]
async fn a_call_and_its_connection_keep_their_slots_while_grids_are_solved() {
    let (pool, connection) = (pool(2), ClientProgress::of_call(None));
    let call = ClientProgress::of_call(Some(connection.clone()));
    let _slots =
        [&connection, &call].map(|it| (pool.try_acquire_slot(it), it.enter(Phase::Reading)));
    sleep(HOUR).await;
    call.record_solve(Instant::now());
    assert!(
        pool.try_acquire_slot(&ClientProgress::of_call(None))
            .is_none()
    );
    sleep(GRACE).await;
    assert!(
        pool.try_acquire_slot(&ClientProgress::of_call(None))
            .is_some()
    );
}

#[tokio::test(start_paused = true)]
async fn waiting_for_the_server_is_no_lag_but_not_reading_always_is() {
    let (pool, connection) = (pool(2), ClientProgress::of_call(None));
    let call = ClientProgress::of_call(Some(connection.clone()));
    let _slots = [&connection, &call].map(|progress| pool.try_acquire_slot(progress).unwrap());
    let _phases = [connection.enter(Phase::Reading), call.enter(Phase::Reading)];
    let _working = call.enter(Phase::Working);
    sleep(HOUR).await;
    assert!(
        pool.try_acquire_slot(&ClientProgress::of_call(None))
            .is_none()
    );

    let _writing = call.enter(Phase::Writing);
    sleep(2 * GRACE).await;
    assert!(
        pool.try_acquire_slot(&ClientProgress::of_call(None))
            .is_some()
    );
    assert_eq!((connection.is_evicted(), call.is_evicted()), (false, true));
}

#[tokio::test(start_paused = true)]
async fn a_slot_is_taken_from_the_idlest() {
    let pool = pool(3);
    let holders = [1, 0, 100_000].map(|rate| holder(&pool, 1, rate));
    let mut slots = Vec::new();
    for expected in [
        [false, true, false],
        [true, true, false],
        [true, true, false],
    ] {
        sleep(HOUR).await;
        slots.extend(pool.try_acquire_slot(&ClientProgress::of_call(None)));
        sleep(SECOND).await;
        assert_eq!((evicted(&holders), pool.used()), (expected, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_call_has_no_grace_and_a_new_connection_only_enough_to_make_a_call() {
    for (newcomer, grace) in [
        (ClientProgress::of_call(None), 0),
        (ClientProgress::of_connection(), 500),
    ] {
        let (pool, start) = (pool(1), Instant::now());
        let _held = (
            pool.try_acquire_slot(&newcomer),
            newcomer.enter(Phase::Reading),
        );
        assert!(
            pool.acquire_slot(&ClientProgress::of_connection())
                .await
                .is_some()
        );
        assert_eq!(
            (newcomer.is_evicted(), start.elapsed().as_millis()),
            (true, grace)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn turns_alternate_between_the_best_rank_and_the_oldest() {
    let (pool, served) = (pool(10), Mutex::new(Vec::new()));
    let held = pool.try_acquire(10, &ClientProgress::of_call(None));
    let waiters = [
        (8, Stream),
        (8, Stream),
        (6, Stream),
        (8, Stream),
        (9, Unary),
        (8, Stream),
    ];
    let waiters = waiters
        .into_iter()
        .enumerate()
        .map(async |(index, (amount, policy))| {
            let _permit = ask(&pool, amount, policy).await.unwrap();
            served.lock().push(index);
        });
    tokio::join!(join_all(waiters), sleep(SECOND).map(|()| drop(held)));
    assert_eq!(*served.lock(), [4, 0, 2, 1, 5, 3]);
    assert_eq!(pool.used(), 0);
}

#[tokio::test(start_paused = true)]
async fn unary_calls_past_a_poolful_are_refused_at_once_unless_they_are_smaller() {
    let (pool, start) = (pool(10), Instant::now());
    let _held = pool.try_acquire(10, &ClientProgress::of_call(None));
    let waits = [5, 5, 5, 4].map(async |amount| {
        assert!(ask(&pool, amount, Unary).await.is_none());
        start.elapsed() >= UNARY_WAIT
    });
    assert_eq!(join_all(waits).await, [true, true, false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_does_not_evict_itself() {
    let (pool, progress) = (pool(10), ClientProgress::of_call(None));
    let _held = (
        pool.try_acquire(10, &progress),
        progress.enter(Phase::Writing),
    );
    assert!(
        timeout(HOUR, pool.acquire(1, &progress, Stream))
            .await
            .is_err()
    );
    assert!(!progress.is_evicted());
}
