//! Streams that send one small item in each frame, which h2 finds dear to keep.
#![cfg(target_os = "linux")]

use std::{future::poll_fn, time::Duration};

use bytes::Bytes;
use dungeon_solver::wire::pb;
use futures_util::future::join_all;
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};

use crate::{
    bare::{Call, Connection, encoded},
    common::{PATIENCE, Server},
    connections::PREFACE,
    memory::assert_within_bound,
    support::*,
};

/// Sends frames as fast as the server takes them, until it ends the call or `time` passes without room.
async fn send_frames(
    call: &mut h2::SendStream<Bytes>,
    frame: &Bytes,
    count: usize,
    time: Duration,
) {
    for _ in 0..count {
        call.reserve_capacity(frame.len());
        while call.capacity() < frame.len() {
            let room = timeout(time, poll_fn(|context| call.poll_capacity(context)));
            let Ok(Some(Ok(_))) = room.await else { return };
        }
        if call.send_data(frame.clone(), false).is_err() {
            return;
        }
    }
}

fn one_item(with_route: bool) -> Bytes {
    let item = pb::BatchItem {
        with_route,
        ..item(grid(uniform(3, 3)))
    };
    encoded(&pb::SolveBatchRequest { items: vec![item] })
}

/// It takes a minute without optimisation, so `benches/run memory` runs it.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn five_hundred_streams_are_never_read() {
    let server = Server::start(&["--threads=2"]);
    never_read(&server, 50, "500 unread streams of one item a frame").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn thirty_streams_are_never_read_by_a_small_server() {
    let flags = [
        "--threads=1",
        "--memory-budget=32MiB",
        "--max-calls=36",
        "--max-connections=8",
    ];
    let server = Server::start(&flags);
    never_read(
        &server,
        3,
        "30 unread streams of one item a frame, small budget",
    )
    .await;
    assert!(
        server
            .metric(r#"dungeon_refusals_total{reason="OVERLOADED"}"#)
            .unwrap()
            > 0.0
    );
}

async fn never_read(server: &Server, connections: usize, case: &str) {
    let mut calls = Vec::new();
    for _ in 0..connections {
        let connection = Connection::open(server).await;
        for _ in 0..10 {
            calls.push(connection.call("SolveBatch").await);
        }
    }
    let frame = one_item(true);
    let sending = calls
        .iter_mut()
        .map(|call| send_frames(&mut call.upload, &frame, usize::MAX, Duration::from_secs(3)));
    join_all(sending).await;
    assert_serves(server).await;
    assert_within_bound(server, case);
}

/// The budget could not pay for their windows, and need not, since they all keep moving.
#[tokio::test(flavor = "multi_thread")]
async fn streams_that_outrun_the_server_are_slowed_and_all_answered() {
    const ITEMS: usize = 30_000;
    let server = Server::start(&["--threads=1", "--memory-budget=32MiB"]);
    let socket = TcpStream::connect(&server.address).await.unwrap();
    let connection = Connection::over(socket, 4 << 20).await;
    let frame = one_item(false);
    let streams = (0..4).map(async |_| {
        let mut call = connection.call("SolveBatch").await;
        for _ in 0..ITEMS {
            call.write(frame.clone());
        }
        assert_eq!(count_answers(call.end()).await, ITEMS);
    });
    join_all(streams).await;
}

/// Its answers fill all the room for them, so the server has to leave a window of frames unread. Each
/// client keeps its connection, and there is room for the frames of only one or two.
#[tokio::test(flavor = "multi_thread")]
async fn streams_that_are_read_only_when_the_server_has_stopped_lose_nothing() {
    const ITEMS: usize = 50_000;
    let server = Server::start(&["--memory-budget=256KiB", "--max-message-bytes=64KiB"]);
    let frame = one_item(true);
    let mut connections = Vec::new();
    for _ in 0..3 {
        let connection = Connection::open(&server).await;
        let mut call = connection.call("SolveBatch").await;
        for _ in 0..ITEMS {
            call.write(frame.clone());
        }
        assert!(
            timeout(Duration::from_secs(1), call.flushed())
                .await
                .is_err()
        );
        assert_eq!(count_answers(call.end()).await, ITEMS);
        connections.push(connection);
    }
}

/// Each unread frame keeps alive a buffer that is full of the busy stream's bytes.
#[tokio::test(flavor = "multi_thread")]
async fn unread_streams_beside_a_busy_one_pay_for_the_buffers_that_they_keep() {
    let flags = [
        "--threads=1",
        "--memory-budget=256MiB",
        "--max-calls=16",
        "--max-connections=8",
    ];
    let server = Server::start(&flags);
    let table = table_item(grid(deadly(200, 200)));
    let blocker = pb::SolveBatchRequest {
        items: vec![table; 60],
    };
    let small = one_item(false);
    let large = encoded(&batch_of(grid(uniform(100, 100))));
    let clients = (0..4).map(async |_| {
        let socket = TcpStream::connect(&server.address).await.unwrap();
        let connection = Connection::over(socket, 1 << 20).await;
        let mut unread = connection.call("SolveBatch").await;
        unread.send(&blocker).flushed().await;
        let mut busy = connection.call("SolveBatch").await;

        for _ in 0..28_000 {
            unread.write(small.clone());
            send_frames(&mut busy.upload, &large, 1, PATIENCE).await;
            tokio::task::yield_now().await;
        }
        busy.end();
        while busy.next::<()>().await.unwrap().is_some() {}
        unread
    });
    let _unread = join_all(clients).await;
    assert_within_bound(
        &server,
        "4 unread streams of small frames beside busy ones, small budget",
    );
}

async fn count_answers(call: &mut Call) -> usize {
    let mut answered = 0;
    while let Some(reply) = call.next::<pb::SolveBatchResponse>().await.unwrap() {
        assert_eq!(reply.results[0].index, answered as u64);
        assert_eq!(solution(&reply.results[0]).min_health, 6);
        answered += 1;
    }
    answered
}

/// h2 hands a frame over only when it is whole, which here takes twice as long as a call may idle.
#[tokio::test(flavor = "multi_thread")]
async fn a_call_whose_large_frame_arrives_slowly_is_at_work() {
    let server = Server::start(&["--max-calls=1"]);
    let mut headers = b"\x83\x86\x04\x20/dungeon.v1.DungeonService/Solve".to_vec();
    headers.extend(b"\x0f\x10\x10application/grpc");
    let message = encoded(&request(grid(uniform(300, 400))));
    let start_of = |kind: u8, flags: u8, length: usize| {
        [
            &(length as u32).to_be_bytes()[1..],
            &[kind, flags, 0, 0, 0, 1],
        ]
        .concat()
    };
    let acknowledgement = b"\0\0\0\x04\x01\0\0\0\0";
    let mut socket = TcpStream::connect(&server.address).await.unwrap();
    let opening = [
        PREFACE,
        &start_of(1, 4, headers.len()),
        &headers,
        acknowledgement,
    ]
    .concat();
    socket.write_all(&opening).await.unwrap();
    server.wait_for_metric(OPEN_CALLS, |calls| calls == 1.0);
    socket
        .write_all(&start_of(0, 1, message.len()))
        .await
        .unwrap();

    let mut other = connect(&server).await;
    let mut ticks = tokio::time::interval(Duration::from_millis(100));
    for piece in message.chunks(3000) {
        ticks.tick().await;
        assert!(solve(&mut other, rows(&classic())).await.is_err());
        socket.write_all(piece).await.unwrap();
    }
    server.wait_for_metric(&calls_ended("Solve", "OK"), |calls| calls == 1.0);
}
