//! Memory stays bounded, and small calls are served, whatever other clients hold.
#![cfg(target_os = "linux")]

use bytes::Bytes;
use dungeon_solver::wire::pb;
use futures_util::future::join_all;
use prost::Message;
use rustix::process::Signal;
use tonic::Code;

use crate::{
    bare::{Connection, encoded, framed, gzipped, prefix},
    common::{PATIENCE, Server, wait_for},
    support::*,
};

pub const FULL_SIZE: usize = 16 * MIB;

/// `benches/run memory` shows the rows that this prints.
pub fn assert_within_bound(server: &Server, case: &str) {
    let peak = server.peak_mib();
    let bound = bound_mib(server);
    println!("\n| {case} | {peak} MiB | {bound} MiB |");
    assert!(
        peak <= bound,
        "{case}: a peak of {peak} MiB; the bound is {bound}"
    );
}

fn bound_mib(server: &Server) -> u64 {
    (server.metric("dungeon_memory_bound_bytes").unwrap() as u64).div_ceil(1 << 20)
}

async fn assert_holds(server: &Server, case: &str) {
    assert_serves(server).await;
    let modest = solve(&mut connect(server).await, grid(uniform(700, 700))).await;
    assert_eq!(modest.unwrap(), 1400);
    let classic_size = solve(&mut connect(server).await, rows(&vec![vec![-1; 200]; 200])).await;
    assert_eq!(classic_size.unwrap(), 400);
    assert_within_bound(server, case);
}

#[tokio::test(flavor = "multi_thread")]
async fn sixty_four_streams_of_tiny_frames_are_never_read() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    // Each request has over 4 MiB of replies, yet all 64 fit the budget.
    let table = table_item(grid(deadly(200, 200)));
    let blocker = encoded(&pb::SolveBatchRequest {
        items: vec![table; 44],
    });
    let mut calls = Vec::new();
    for _ in 0..64 {
        // Once its replies are stuck, the server leaves the frames behind them unread.
        let mut call = connection.call("SolveBatch").await;
        call.write(blocker.clone());
        calls.push(call);
    }
    for call in &mut calls {
        call.flushed().await;
        for _ in 0..40_000 {
            call.write(Bytes::from_static(&[0; 5]));
        }
        call.flushed().await;
    }

    let mut beside = connection.call("Solve").await;
    let reply = beside
        .send(&request(rows(&classic())))
        .end()
        .next::<pb::SolveResponse>()
        .await;
    assert_eq!(reply.unwrap().unwrap().solution.unwrap().min_health, 7);
    assert_holds(&server, "64 unread streams of tiny frames").await;
    // The other calls did not have to wait for these to time out.
    assert_eq!(server.metric(OPEN_CALLS), Some(64.0));
    assert!(!server.logs().contains("STALLED"));
    drop(calls);
    wait_until_idle(&server);
}

#[tokio::test(flavor = "multi_thread")]
async fn compressed_messages_inflate_past_the_limit() {
    let server = Server::start(&[]);
    let bomb = gzipped(&vec![0; 8 * FULL_SIZE]);
    let attempts = (0..40).map(async |_| {
        let connection = Connection::open(&server).await;
        let mut call = connection
            .call_with("SolveBatch", &[("grpc-encoding", "gzip")])
            .await;
        call.write(bomb.clone()).failure().await
    });
    for status in join_all(attempts).await {
        assert_status(
            &status,
            Code::ResourceExhausted,
            "LIMIT_EXCEEDED",
            "inflates to",
        );
    }
    assert_holds(&server, "40 messages that inflate past the limit").await;
    wait_until_idle(&server);
}

#[tokio::test]
async fn a_full_message_of_empty_items_or_rows_is_refused_within_four_times_its_size() {
    let empties = [0x0a, 0].repeat(FULL_SIZE / 2 - 4);
    let mut in_a_grid = vec![0x0a];
    prost::encode_length_delimiter(empties.len(), &mut in_a_grid).unwrap();
    in_a_grid.extend(&empties);
    for (method, message, code, reason) in [
        (
            "SolveBatch",
            empties,
            Code::ResourceExhausted,
            "LIMIT_EXCEEDED",
        ),
        ("Solve", in_a_grid, Code::InvalidArgument, "EMPTY_GRID"),
    ] {
        let server = Server::start(&[]);
        let before = server.peak_mib();
        let mut call = Connection::open(&server).await.call(method).await;
        assert_status(
            &call.write(framed(0, &message)).end().failure().await,
            code,
            reason,
            "",
        );
        assert_within_bound(
            &server,
            &format!("A full `{method}` of empty items or rows"),
        );
        assert!(server.peak_mib() - before < 4 * 16);
    }
}

#[tokio::test]
async fn an_upload_keeps_one_band_at_a_time() {
    let server = Server::start(&[]);
    let cells = uniform(100, 20_000);
    let bands = (0..200)
        .rev()
        .map(|index| band(20_000, index * 100, cells.clone()))
        .collect();
    assert_eq!(
        upload(&mut connect(&server).await, bands)
            .await
            .unwrap()
            .min_health,
        40_000
    );
    assert!(server.peak_mib() < 150, "{} MiB", server.peak_mib());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_of_tiny_frames_leaves_little_behind_in_its_connection() {
    let server = Server::start(&["--threads", "2"]);
    let mut connections = Vec::new();
    let mut settled = 0;
    // So many, that the allocator's own steps of a few MiB count for little.
    for number in 0..600 {
        let connection = Connection::open(&server).await;
        let mut call = connection.call("SolveBatch").await;
        // The frames pile up in the socket, and are there to be read all at once.
        server.signal(Signal::STOP);
        for _ in 0..10_000 {
            call.write(Bytes::from_static(&[0; 5]));
        }
        call.flushed().await;
        server.signal(Signal::CONT);
        assert_eq!(call.end().next::<()>().await.unwrap(), None);
        connections.push(connection);
        if number == 99 {
            settled = server.peak_mib();
        }
    }
    let kib_each = (server.peak_mib() - settled) * 1024 / 500;
    println!("{kib_each} KiB for each connection");
    assert!(kib_each <= 256);
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_are_refused_before_their_end_leave_little_behind_in_their_connection() {
    let server = Server::start(&["--threads", "2"]);
    let mut connections = Vec::new();
    let mut settled = 0;
    for number in 0..12 {
        let connection = Connection::open(&server).await;
        for _ in 0..50 {
            let calls = (0..50).map(async |_| connection.call("Absent").await.failure().await);
            assert!(
                join_all(calls)
                    .await
                    .iter()
                    .all(|it| it.code() == Code::Unimplemented)
            );
        }
        connections.push(connection);
        if number == 1 {
            settled = server.peak_mib();
        }
    }
    assert!(
        server.peak_mib() - settled <= 8,
        "{} MiB",
        server.peak_mib() - settled
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unread_stream_of_tables_leaves_the_others_their_working_memory() {
    let server = Server::start(&["--threads", "8"]);
    let table = table_item(grid(deadly(512, 512)));
    let connection = Connection::open(&server).await;
    let mut calls = Vec::new();
    for _ in 0..2 {
        let mut call = connection.call("SolveBatch").await;
        call.send(&pb::SolveBatchRequest {
            items: vec![table.clone(); 30],
        })
        .flushed()
        .await;
        calls.push(call);
    }
    server.wait_for_metric("dungeon_grids_total", |grids| grids >= 12.0);
    let request = table_request(grid(uniform(512, 512)));
    let solution = solution_of(&mut connect(&server).await, request).await;
    assert_eq!(solution.min_health, 1024);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_compressed_request_is_served_while_large_ones_fill_the_budget() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    let compressed = async || {
        connection
            .call_with("Solve", &[("grpc-encoding", "gzip")])
            .await
    };
    let mut hogs = Vec::new();
    for _ in 0..16 {
        hogs.push(compressed().await);
        hogs.last_mut().unwrap().write(prefix(1, FULL_SIZE));
    }
    server.wait_for_metric(BUDGET_USED, |bytes| bytes == (16 * FULL_SIZE) as f64);

    let message = request(grid(uniform(300, 300))).encode_to_vec();
    let reply = compressed()
        .await
        .write(gzipped(&message))
        .end()
        .next::<pb::SolveResponse>()
        .await;
    assert_eq!(reply.unwrap().unwrap().solution.unwrap().min_health, 600);

    // gzip may come in parts, and then the size at its end is too small.
    drop(hogs);
    wait_until_idle(&server);
    let parts = [
        &gzipped(&message[..80_000])[5..],
        &gzipped(&message[80_000..])[5..],
    ]
    .concat();
    let reply = compressed()
        .await
        .write(framed(1, &parts))
        .end()
        .next::<pb::SolveResponse>()
        .await;
    assert_eq!(reply.unwrap().unwrap().solution.unwrap().min_health, 600);
}

#[test]
fn the_manual_states_the_bound_that_the_server_publishes() {
    let bound = bound_mib(&Server::start(&["--threads=2"]));
    assert!(bound <= 1536);
    assert!(
        include_str!("../../docs/reference/server.md")
            .contains(&format!("{bound} MiB at the defaults"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn seventy_thousand_health_checks_are_never_finished() {
    allow_many_sockets();
    let server = Server::start(&[
        "--threads=2",
        "--max-calls=8",
        "--memory-budget=32MiB",
        "--max-connections=700",
    ]);
    let large = request(grid(uniform(700, 700)));
    let mut calls = Vec::new();
    for _ in 0..700 {
        // Large frames grow the connection's buffers. The client sends them once it has the settings.
        let connection = Connection::open(&server).await;
        for message in [&request(rows(&classic())), &large] {
            connection
                .call("Solve")
                .await
                .send(message)
                .end()
                .next::<()>()
                .await
                .unwrap();
        }
        for _ in 0..100 {
            calls.push(connection.call("/grpc.health.v1.Health/Check").await);
            calls.last_mut().unwrap().write(prefix(0, 4000));
        }
    }
    let started = "grpc_server_call_started_total{grpc_method=\"grpc.health.v1.Health/Check\"}";
    server.wait_for_metric(started, |checks| checks == 70_000.0);
    assert_within_bound(
        &server,
        "700 connections of 100 unfinished health checks, small budget",
    );
}

/// Makes every kind of large call at once, `rounds` times for each of `callers`.
async fn large_calls(server: &Server, callers: usize, rounds: usize, side: u32) {
    let cells = vec![vec![-1; side as usize / 3]; side as usize / 3];
    let routed = pb::SolveRequest {
        with_route: true,
        ..request(grid(uniform(side, side)))
    };
    let stack = stack_of(
        side,
        pb::PackedGrid {
            rows: 1,
            ..uniform(side, side)
        },
    );
    let first = pb::SolveLargeRequest {
        with_route: true,
        ..band(side, 0, uniform(side, side))
    };
    let kinds = [
        ("Solve", request(grid(uniform(side, side))).encode_to_vec()),
        ("Solve", request(rows(&cells)).encode_to_vec()),
        ("Solve", routed.encode_to_vec()),
        (
            "Solve",
            table_request(grid(deadly(400, 400))).encode_to_vec(),
        ),
        ("SolveStack", stack.encode_to_vec()),
        ("SolveLarge", first.encode_to_vec()),
        (
            "SolveBatch",
            batch_of(grid(uniform(side * 2 / 3, side))).encode_to_vec(),
        ),
    ];
    let kinds = kinds.map(|(method, message)| (method, framed(0, &message)));
    let connection = Connection::open(server).await;
    let callers = (0..callers).map(async |caller| {
        for (method, message) in kinds.iter().cycle().skip(caller).take(rounds) {
            let mut call = connection.call(method).await;
            if let Err(status) = call.write(message.clone()).end().next::<()>().await {
                assert_status(&status, Code::Unavailable, "OVERLOADED", "");
            }
        }
    });
    join_all(callers).await;
    assert!(server.metric("dungeon_grids_total").unwrap() > 50.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn many_threads_share_a_small_budget() {
    let flags = [
        "--threads=16",
        "--memory-budget=32MiB",
        "--max-calls=32",
        "--max-connections=8",
    ];
    let server = Server::start(&flags);
    for side in [1000, 4000, 2000] {
        large_calls(&server, 24, 7, side).await;
    }
    assert_within_bound(
        &server,
        "Large calls of every kind, 16 threads, small budget",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_fills_the_budget_and_its_memory_is_given_back() {
    let server = Server::start(&["--threads=2", "--max-calls=48", "--max-connections=8"]);
    // This holds nearly all the memory for uploads, as a route of a billion cells does.
    let mut upload = Connection::open(&server).await.call("SolveLarge").await;
    let cells = uniform(400, 32_000);
    for top in (1..80).rev() {
        let band = pb::SolveLargeRequest {
            with_route: true,
            ..band(32_000, top * 400, cells.clone())
        };
        upload.send(&band).flushed().await;
    }
    for side in [2500, 4000, 3000, 4090] {
        large_calls(&server, 46, 4, side).await;
    }
    assert!(server.peak_mib() > 200);
    drop(upload);
    let start = std::time::Instant::now();
    wait_for("the memory to be given back", || {
        (server.resident_mib() < 128).then_some(())
    });
    let case = format!(
        "Large calls of every kind, 48 calls; under 128 MiB {:.1?} later",
        start.elapsed()
    );
    assert_within_bound(&server, &case);
}

#[tokio::test(flavor = "multi_thread")]
async fn replies_that_outlast_their_calls_are_bounded() {
    let server = Server::start(&["--max-calls=50"]);
    // Its reply is short enough to be queued whole behind a window that is shut.
    let table = table_request(grid(deadly(70, 70)));
    let unread = async |window, count| {
        let socket = tokio::net::TcpStream::connect(&server.address)
            .await
            .unwrap();
        let connection = Connection::over(socket, window).await;
        let mut calls = Vec::new();
        for _ in 0..count {
            calls.push(
                connection
                    .call_with("Solve", &[("grpc-timeout", "3S")])
                    .await,
            );
            calls.last_mut().unwrap().send(&table).end().started().await;
        }
        (connection, calls)
    };
    // 64 may wait without a slot. The others keep theirs, and are reset when they end.
    let (connection, calls) = unread(10, 80).await;
    server.wait_for_metric(&calls_ended("Solve", "OK"), |calls| calls == 64.0);
    assert_eq!(server.metric(OPEN_CALLS), Some(16.0));
    // With no window at all hyper cannot reset them, so a connection that gathers many is closed.
    let (with_few, few) = unread(0, 8).await;
    let (with_many, _many) = unread(0, 9).await;
    let _ = tokio::time::timeout(PATIENCE, with_many.driver)
        .await
        .unwrap();
    crate::diagnosis::wait_for_fault(&server, "evicted", "replies unread");
    assert_eq!(
        server.metric(&calls_ended("Solve", "DEADLINE_EXCEEDED")),
        Some(33.0)
    );
    assert!(!connection.driver.is_finished() && !with_few.driver.is_finished());
    drop(few);
    drop(calls);
    wait_until_idle(&server);
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_streams_keep_nothing_of_the_large_messages_that_they_once_had() {
    let flags = [
        "--threads=2",
        "--memory-budget=64MiB",
        "--max-calls=64",
        "--max-connections=8",
    ];
    let server = Server::start(&flags);
    let table = table_item(grid(deadly(512, 512)));
    let items = vec![item(grid(uniform(4000, 4000))), table];
    let message = encoded(&pb::SolveBatchRequest { items });
    let connection = Connection::open(&server).await;
    let mut calls = Vec::new();
    for _ in 0..48 {
        let mut call = connection.call("SolveBatch").await;
        call.write(message.clone());
        for _ in 0..2 {
            call.assert_replies().await;
        }
        calls.push(call);
    }
    server.wait_for_metric(BUDGET_USED, |bytes| bytes == 0.0);
    assert_eq!(server.metric(OPEN_CALLS), Some(48.0));
    assert_within_bound(
        &server,
        "48 idle streams that once sent 16 MB, small budget",
    );
}
