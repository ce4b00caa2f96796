//! Good, slow and careless callers come and go at a small server, on a paused clock.
//!
//! The server runs in this process and is called over a Unix socket. A seed picks the callers, their
//! sizes and their times.

use std::{
    future::poll_fn,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use clap::Parser;
use dungeon_solver::{
    server::{self, Flags},
    service::prometheus::Registry,
    wire::pb,
};
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use prost::Message;
use tokio::{
    net::UnixStream,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tonic::{Status, transport::Endpoint};
use tonic_types::StatusExt;

use crate::{
    bare::{Call, Connection, encoded, framed, prefix},
    support::*,
};

const LIMITS: [&str; 5] = [
    "--max-calls=24",
    "--max-connections=32",
    "--max-message-bytes=512KiB",
    "--memory-budget=4MiB",
    "--threads=1",
];

/// A careless caller can hold what it has won for two seconds.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(3);
const LONGEST_JOB: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Careless {
    IdleConnections,
    IdleStreams,
    UnfinishedSolves,
    UnfinishedMessages,
    UnfinishedUploads,
    UnreadTables,
}

#[derive(Clone, Copy, Debug)]
enum Job {
    Solve {
        side: u32,
    },
    Batch {
        side: u32,
        messages: usize,
    },
    Upload {
        side: u32,
    },
    /// One large message, sent at 20 KB a second.
    Slow {
        method: &'static str,
    },
    /// A stream with a pause of a second after each message.
    Steady {
        side: u32,
        messages: usize,
    },
}

impl Careless {
    const ALL: [Self; 6] = [
        Self::IdleConnections,
        Self::IdleStreams,
        Self::UnfinishedSolves,
        Self::UnfinishedMessages,
        Self::UnfinishedUploads,
        Self::UnreadTables,
    ];

    /// Enough of them to fill what they hold.
    fn crowd(self) -> usize {
        match self {
            Self::IdleConnections => 48,
            Self::IdleStreams => 28,
            _ => 10,
        }
    }

    fn call(self) -> Option<(&'static str, Bytes)> {
        let table = table_item(grid(deadly(150, 150)));
        let tables = pb::SolveBatchRequest {
            items: vec![table; 12],
        };
        let first_band = pb::SolveLargeRequest {
            with_route: true,
            ..band(1500, 1499, uniform(1, 1500))
        };
        match self {
            Self::IdleConnections => None,
            Self::IdleStreams => Some(("SolveBatch", Bytes::new())),
            Self::UnfinishedSolves => Some(("Solve", prefix(0, 400_000).into())),
            Self::UnfinishedMessages => Some(("SolveBatch", prefix(0, 500_000).into())),
            Self::UnfinishedUploads => Some(("SolveLarge", encoded(&first_band))),
            Self::UnreadTables => Some(("SolveBatch", encoded(&tables))),
        }
    }

    /// Holds on until it is thrown out or tires, and soon comes back.
    async fn misbehave(self, socket: PathBuf, mut rng: Rng) {
        let call = self.call();
        loop {
            let stream = UnixStream::connect(&socket).await.unwrap();
            if let Ok(connection) = Connection::try_over(stream, 65_535).await {
                while let Some((method, bytes)) = &call
                    && let Ok(mut call) = connection.try_call(method, &[]).await
                {
                    call.write(bytes.clone());
                    was_reset_within(&mut call, millis(rng.u64(100..8000))).await;
                    drop(call);
                    sleep(millis(rng.choice([10, 100]).unwrap())).await;
                }
                let _ = connection.driver.await;
            }
            sleep(millis(10)).await;
        }
    }
}

impl Job {
    fn pick(rng: &mut Rng) -> Self {
        let side = rng.choice([3, 300, 700]).unwrap();
        let jobs = [
            Self::Solve { side },
            Self::Batch {
                side,
                messages: rng.usize(1..30),
            },
            Self::Upload {
                side: rng.u32(900..1500),
            },
        ];
        rng.choice(jobs).unwrap()
    }

    fn pick_unhurried(rng: &mut Rng) -> Self {
        let jobs = [
            Self::Slow {
                method: rng.choice(["Solve", "SolveBatch"]).unwrap(),
            },
            Self::Steady {
                side: 300,
                messages: 5,
            },
            Self::Steady {
                side: 3,
                messages: 10,
            },
        ];
        rng.choice(jobs).unwrap()
    }

    /// Retries as the manual says, and gives the time that the job took.
    async fn finish(mut self, socket: &Path) -> Duration {
        let endpoint = Endpoint::try_from(format!("unix:{}", socket.display())).unwrap();
        let mut client = Client::new(endpoint.connect_lazy());
        let start = Instant::now();
        while let Err(status) = self.attempt(&mut client, socket).await {
            // A good caller may be refused, as a call or as a connection, but is never ended.
            let reason = status.get_details_error_info().map(|info| info.reason);
            assert!(
                reason.is_none_or(|it| it == "OVERLOADED"),
                "{self:?}: {status:?}"
            );
            let pushback = status.metadata().get("grpc-retry-pushback-ms");
            sleep(millis(
                pushback.map_or(100, |ms| ms.to_str().unwrap().parse().unwrap()),
            ))
            .await;
        }
        start.elapsed()
    }

    async fn attempt(&mut self, client: &mut Client, socket: &Path) -> Result<(), Status> {
        match self {
            &mut Self::Slow { method } => {
                let grid = grid(uniform(400, 400));
                let message = match method {
                    "Solve" => request(grid).encode_to_vec(),
                    _ => batch_of(grid).encode_to_vec(),
                };
                let mut call = admitted(socket, method).await?;
                for piece in framed(0, &message).chunks(10_000) {
                    call.write(piece.to_vec());
                    if was_reset_within(&mut call, millis(500)).await {
                        break;
                    }
                }
                assert!(call.end().reply::<()>().await?.is_some());
            }
            &mut Self::Steady { side, messages } => {
                let mut call = admitted(socket, "SolveBatch").await?;
                for answered in 0..messages {
                    call.send(&batch_of(grid(uniform(side, side))));
                    let reply = call.reply::<pb::SolveBatchResponse>().await;
                    assert!(
                        reply.is_ok() || answered == 0,
                        "{self:?} was ended: {reply:?}"
                    );
                    assert_eq!(
                        solution(&reply?.unwrap().results[0]).min_health,
                        2 * i64::from(side)
                    );
                    sleep(millis(1000)).await;
                }
            }
            &mut Self::Solve { side } => {
                assert_eq!(
                    solve(client, grid(uniform(side, side))).await?,
                    2 * i64::from(side)
                );
            }
            Self::Batch { side, messages } => {
                let requests =
                    stream::repeat(batch_of(grid(uniform(*side, *side)))).take(*messages);
                let mut replies = client.solve_batch(requests).await?.into_inner();
                while let Some(reply) = replies.message().await? {
                    assert_eq!(solution(&reply.results[0]).min_health, 2 * i64::from(*side));
                    *messages -= 1;
                }
                assert_eq!(*messages, 0);
            }
            &mut Self::Upload { side } => {
                let bands = (0..side)
                    .step_by(300)
                    .rev()
                    .map(|top| pb::SolveLargeRequest {
                        with_route: true,
                        ..band(side, top, uniform(300.min(side - top), side))
                    });
                assert_eq!(
                    upload(client, bands.collect()).await?.min_health,
                    2 * i64::from(side)
                );
            }
        }
        Ok(())
    }
}

/// Starts a call on a connection of its own, unless the server closes that at once.
async fn admitted(socket: &Path, method: &str) -> Result<Call, Status> {
    let closed = |error: h2::Error| Status::unavailable(error.to_string());
    let stream = UnixStream::connect(socket).await.unwrap();
    let connection = Connection::try_over(stream, 65_535).await.map_err(closed)?;
    connection.try_call(method, &[]).await.map_err(closed)
}

async fn was_reset_within(call: &mut Call, time: Duration) -> bool {
    timeout(time, poll_fn(|context| call.upload.poll_reset(context)))
        .await
        .is_ok()
}

fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn total(metrics: &Registry, name: &str) -> f64 {
    let families = metrics.gather();
    let family = families
        .iter()
        .find(|family| family.name() == name)
        .unwrap();
    family
        .get_metric()
        .iter()
        .map(|it| it.get_counter().get_value() + it.get_gauge().get_value())
        .sum()
}

/// Starts the jobs over `spread`, and gives the longest time that one took, and the longest for
/// which jobs were open while nothing was solved and nobody was evicted.
async fn simulate(
    seed: u64,
    crowds: &[Careless],
    jobs: Vec<Job>,
    spread: Duration,
) -> (Duration, Duration) {
    let folder = tempfile::tempdir().unwrap();
    let mut rng = Rng::with_seed(seed);
    fastrand::seed(seed);
    let socket = folder.path().join("socket");
    let listen = format!("--listen=unix:{}", socket.display());
    let flags = Flags::parse_from([&["", &listen][..], &LIMITS].concat());
    let metrics = server::spawn(&flags).await.unwrap();

    let mut others = JoinSet::new();
    // A paused clock jumps to the next timer while bytes are still in a socket, so keep one near.
    others.spawn(async { stream::repeat(()).for_each(|()| sleep(millis(1))).await });
    for &kind in crowds {
        (0..kind.crowd())
            .for_each(|_| _ = others.spawn(kind.misbehave(socket.clone(), rng.fork())));
    }
    let mut good = JoinSet::new();
    let open = Arc::new(());
    for job in jobs {
        let socket = socket.clone();
        let delay = spread.mul_f64(rng.f64());
        let open = Arc::downgrade(&open);
        good.spawn(async move {
            sleep(delay).await;
            let _open = open.upgrade();
            let finished = timeout(LONGEST_JOB, job.finish(&socket)).await;
            finished.unwrap_or_else(|_| panic!("seed {seed}: {job:?} did not finish"))
        });
    }

    let mut slowest = Duration::ZERO;
    let mut standstill = Duration::ZERO;
    let mut last_seen = 0.0;
    let mut moved = Instant::now();
    while !good.is_empty() {
        sleep(millis(100)).await;
        while let Some(took) = good.try_join_next() {
            slowest = slowest.max(took.unwrap());
        }
        let seen =
            total(&metrics, "dungeon_grids_total") + total(&metrics, "dungeon_reclaimed_total");
        if seen != last_seen || Arc::strong_count(&open) == 1 {
            last_seen = seen;
            moved = Instant::now();
        }
        standstill = standstill.max(moved.elapsed());
    }
    assert!(others.try_join_next().is_none(), "a careless caller failed");
    let evictions = total(&metrics, "dungeon_reclaimed_total");
    assert!(crowds.is_empty() || evictions > 0.0);
    println!("seed {seed}, {crowds:?}: slowest {slowest:?}, standstill {standstill:?}");

    others.shutdown().await;
    let emptied = async {
        while total(&metrics, BUDGET_USED) + total(&metrics, OPEN_CALLS) > 0.0 {
            sleep(millis(1)).await;
        }
    };
    timeout(LONGEST_JOB, emptied)
        .await
        .expect("something was not given back");
    (slowest, standstill)
}

/// `SIMULATION_SEEDS` asks for a longer search.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SIMULATION_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

fn on_a_paused_clock<T>(simulation: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_all()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(simulation)
}

#[test]
fn every_good_caller_finishes_beside_crowds_that_come_straight_back() {
    for seed in seeds(16) {
        let mut rng = Rng::with_seed(seed);
        // Each kind alone, and then two at a time.
        let mut crowds = vec![Careless::ALL[seed as usize % 6]];
        crowds.extend(
            rng.choice(Careless::ALL)
                .filter(|kind| seed >= 6 && *kind != crowds[0]),
        );
        let jobs = (0..8).map(|_| Job::pick(&mut rng)).collect();
        let (_, standstill) = on_a_paused_clock(simulate(seed, &crowds, jobs, millis(6000)));
        assert!(
            standstill <= LONGEST_STANDSTILL,
            "seed {seed}: {standstill:?}"
        );
    }
}

/// Without a crowd, the slow jobs ask for twice the memory that there is for messages.
#[test]
fn slow_steady_and_light_callers_are_never_ended() {
    for seed in seeds(7) {
        let mut rng = Rng::with_seed(seed);
        // Each kind of crowd, and then none.
        let crowds = Vec::from_iter(Careless::ALL.get(seed as usize % 7).copied());
        let mut jobs: Vec<_> = (0..6).map(|_| Job::pick_unhurried(&mut rng)).collect();
        jobs.extend((0..2).map(|_| Job::pick(&mut rng)));
        if crowds.is_empty() {
            jobs.extend([Job::Slow { method: "Solve" }; 26]);
        }
        on_a_paused_clock(simulate(seed, &crowds, jobs, millis(3000)));
    }
}

/// Uploads that have begun need memory for their next band, which those that wait to begin hold.
#[test]
fn good_callers_alone_never_wait_for_each_other_with_nothing_being_done() {
    for seed in seeds(4) {
        let mut rng = Rng::with_seed(seed);
        let mut jobs = vec![Job::Upload { side: 1500 }; 16];
        jobs.extend((0..2 * (seed % 4)).map(|_| Job::pick(&mut rng)));
        let (slowest, standstill) = on_a_paused_clock(simulate(seed, &[], jobs, Duration::ZERO));
        assert!(
            standstill < millis(1000) && slowest < millis(10_000),
            "seed {seed}"
        );
    }
}
