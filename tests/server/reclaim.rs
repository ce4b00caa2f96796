//! At the default flags, no careless caller keeps a well-behaved one out.
#![cfg(target_os = "linux")]

use std::{
    io::Read,
    time::{Duration, Instant},
};

use bytes::Bytes;
use dungeon_solver::wire::pb;
use futures_util::future::{join_all, select_all};
use tokio::time::{interval, sleep, timeout};
use tonic::{Code, Status};

use crate::{
    bare::{Call, Connection, encoded, prefix},
    common::{PATIENCE, Server},
    connections::{PREFACE, raw},
    diagnosis::{line, wait_for_fault},
    memory::{FULL_SIZE, assert_within_bound},
    support::*,
};

/// Calls on a new connection until it is served, and waits as told between attempts.
async fn retry(server: &Server, case: &str, call: impl AsyncFn(Client) -> Result<(), Status>) {
    let start = Instant::now();
    let endpoint = tonic::transport::Channel::from_shared(format!("http://{}", server.address));
    while let Err(status) = call(Client::new(endpoint.as_ref().unwrap().connect_lazy())).await {
        assert!(start.elapsed() < PATIENCE / 2, "locked out: {status:?}");
        let pushback = status.metadata().get("grpc-retry-pushback-ms");
        let pushback = pushback.map_or(250, |ms| ms.to_str().unwrap().parse().unwrap());
        sleep(Duration::from_millis(pushback)).await;
    }
    assert_within_bound(
        server,
        &format!("{case}; served in {:.1?}", start.elapsed()),
    );
}

async fn retry_solve(server: &Server, case: &str, side: u32) {
    retry(server, case, async |mut client| {
        assert_eq!(
            solve(&mut client, grid(uniform(side, side))).await?,
            2 * i64::from(side)
        );
        Ok(())
    })
    .await;
}

fn reclaimed(server: &Server, cause: &str) -> f64 {
    server
        .metric(&format!("dungeon_reclaimed_total{{cause=\"{cause}\"}}"))
        .unwrap()
}

/// Opens calls, each with some first bytes, fifty to a connection.
async fn open(server: &Server, method: &str, firsts: impl IntoIterator<Item = Bytes>) -> Vec<Call> {
    let mut calls = Vec::new();
    let mut connection = Connection::open(server).await;
    for first in firsts {
        calls.push(connection.call(method).await);
        calls.last_mut().unwrap().write(first);
        if calls.len() % 50 == 0 {
            connection = Connection::open(server).await;
        }
    }
    calls
}

/// Sends `bytes` on every call twice a second, for as long as `victim` takes.
async fn trickling(calls: &mut [Call], bytes: impl Fn() -> Bytes, victim: impl Future) {
    let mut ticks = interval(Duration::from_millis(500));
    let trickle = async {
        loop {
            ticks.tick().await;
            let bytes = bytes();
            calls
                .iter_mut()
                .for_each(|call| _ = call.write(bytes.clone()));
        }
    };
    tokio::select! { () = trickle => {}, _ = victim => {} }
}

async fn assert_one_was_evicted(calls: &mut [Call], limit: &str) -> usize {
    let (status, index, _) =
        select_all(calls.iter_mut().map(|call| Box::pin(call.failure()))).await;
    assert_status(
        &status,
        Code::DeadlineExceeded,
        "STALLED",
        "send what is unanswered again",
    );
    assert_metadata(&status, &format!("limit={limit}"));
    index
}

#[tokio::test(flavor = "multi_thread")]
async fn uploads_that_trickle() {
    let server = Server::start(&[]);
    let declared = |size| vec![Bytes::from(prefix(0, size)); 16];
    let mut calls = open(&server, "Solve", declared(FULL_SIZE)).await;
    server.wait_for_metric(BUDGET_USED, |bytes| bytes == (256 * MIB) as f64);
    calls.extend(open(&server, "Solve", declared(MIB)).await);
    server.wait_for_metric(BUDGET_USED, |bytes| bytes == (272 * MIB) as f64);

    let case = "32 uploads of 2 bytes a second";
    let victims = join_all([700, 3000].map(|side| retry_solve(&server, case, side)));
    trickling(&mut calls, || vec![0].into(), victims).await;
    assert_one_was_evicted(&mut calls, "memory_budget").await;
    // The smaller victim may make room both in the pool and in its reserve.
    assert!([1.0, 2.0].contains(&reclaimed(&server, "memory_budget")));
}

#[tokio::test(flavor = "multi_thread")]
async fn slow_uploads_keep_their_memory_and_are_named_while_a_call_waits() {
    let server = Server::start(&["--log-format=json"]);
    let connection = Connection::open(&server).await;
    let mut calls = Vec::new();
    for user_agent in ["slow/1", "slow/1", "slow/2", "slow/1"].repeat(4) {
        let headers = [("user-agent", user_agent), ("x-forwarded-for", "192.0.2.7")];
        calls.push(connection.call_with("Solve", &headers).await);
        calls.last_mut().unwrap().write(prefix(0, FULL_SIZE));
    }
    server.wait_for_metric(BUDGET_USED, |bytes| bytes == (256 * MIB) as f64);

    let mut client = connect(&server).await;
    let waiting = tokio::spawn(async move { solve(&mut client, grid(uniform(2100, 2100))).await });
    let reported = async {
        while !server.logs().contains("slow/2") {
            sleep(Duration::from_millis(10)).await;
        }
    };
    trickling(
        &mut calls,
        || vec![0; 20_000].into(),
        timeout(PATIENCE, reported),
    )
    .await;
    for (user_agent, share) in [("slow/1", 0.75), ("slow/2", 0.25)] {
        let line = line(&server, user_agent);
        assert_eq!(
            [&line["message"], &line["limit"]],
            ["limit is full", "memory_budget"]
        );
        assert_eq!(
            [&line["peer"], &line["forwarded_for"]],
            ["127.0.0.1", "192.0.2.7"]
        );
        assert_eq!(line["share"], share);
    }
    assert!(!waiting.is_finished() && reclaimed(&server, "memory_budget") == 0.0);
    drop(calls);
    assert_eq!(waiting.await.unwrap().unwrap(), 4200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_grid_whose_bands_trickle() {
    let server = Server::start(&[]);
    // Each of these takes most of the memory for uploads.
    let first = |rows| pb::SolveLargeRequest {
        with_route: true,
        ..band(rows, rows - 1, uniform(1, 30_000))
    };
    let mut calls = open(&server, "SolveLarge", [encoded(&first(30_000))]).await;
    server.wait_for_metric(BUDGET_USED, |bytes| bytes > (100 * MIB) as f64);
    calls[0].write(prefix(0, 60_000));

    let victim = retry(&server, "A trickling `SolveLarge`", async |mut client| {
        let status = upload(&mut client, vec![first(30_000)]).await.unwrap_err();
        if status.message().contains("missing") {
            Ok(())
        } else {
            Err(status)
        }
    });
    trickling(&mut calls, || vec![0].into(), victim).await;
    assert_one_was_evicted(&mut calls, "memory_budget").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn tables_that_are_not_read() {
    let server = Server::start(&[]);
    let unread = table_request(grid(deadly(256, 512)));
    let table = table_request(grid(deadly(512, 512)));
    // Some 200 calls are needed, and a connection carries 100.
    let connections = join_all([&server; 3].map(Connection::open)).await;
    // One at a time, until the 80 MiB for work have no room for the larger table.
    let mut calls = Vec::new();
    while server.metric(BUDGET_USED).unwrap() < 77.5 * MIB as f64 {
        calls.push(connections[calls.len() % 3].call("Solve").await);
        calls
            .last_mut()
            .unwrap()
            .send(&unread)
            .end()
            .started()
            .await;
    }
    retry(&server, "Tables that are never read", async |mut client| {
        client.solve(table.clone()).await.map(drop)
    })
    .await;
    assert!(reclaimed(&server, "memory_budget") >= 1.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn streams_that_are_opened_and_forgotten() {
    let server = Server::start(&[]);
    let mut in_use = Connection::open(&server).await.call("SolveBatch").await;
    let mut calls = open(&server, "SolveBatch", vec![Bytes::new(); 447]).await;
    server.wait_for_metric(OPEN_CALLS, |calls| calls == 448.0);
    // Streams cannot take the last eighth.
    assert_serves(&server).await;
    assert_eq!(reclaimed(&server, "max_calls"), 0.0);

    // The oldest stream is still in use, so another has to go.
    let message = encoded(&batch_of(rows(&classic())));
    let victim = retry(&server, "448 forgotten streams", async |mut client| {
        batch(&mut client, vec![vec![item(rows(&classic()))]])
            .await
            .map(drop)
    });
    join_all(calls.iter_mut().map(Call::started)).await;
    in_use.write(message.clone()).assert_replies().await;
    trickling(
        std::slice::from_mut(&mut in_use),
        || message.clone(),
        victim,
    )
    .await;
    assert_one_was_evicted(&mut calls, "max_calls").await;
    assert_eq!(reclaimed(&server, "max_calls"), 1.0);
    in_use.end();
    while in_use.next::<()>().await.unwrap().is_some() {}
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_that_are_idle() {
    allow_many_sockets();
    let server = Server::start(&[]);
    let mut oldest = raw(&server, PREFACE);
    // Its part of the handshake is over once the server has acknowledged the settings.
    let mut greeting = Vec::new();
    while !greeting
        .windows(9)
        .any(|frame| frame == [0, 0, 0, 4, 1, 0, 0, 0, 0])
    {
        let mut bytes = [0; 100];
        let length = oldest.read(&mut bytes).unwrap();
        greeting.extend(&bytes[..length]);
    }
    assert_serves(&server).await;
    server.wait_for_metric(OPEN_CONNECTIONS, |open| open == 1.0);
    let _others: Vec<_> = (1..1024).map(|_| raw(&server, PREFACE)).collect();
    server.wait_for_metric(OPEN_CONNECTIONS, |open| open == 1024.0);

    retry_solve(&server, "1,024 idle connections", 3).await;
    assert_eq!(reclaimed(&server, "max_connections"), 1.0);
    wait_for_fault(&server, "evicted", "--max-connections");
    oldest.read_to_end(&mut greeting).unwrap();
    let goaway = [[0, 0, 8, 7].as_slice(), &[0; 13]].concat();
    assert!(greeting.ends_with(&goaway), "{greeting:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn streams_that_keep_the_budget_busy() {
    let server = Server::start(&[]);
    let message = encoded(&batch_of(grid(uniform(2828, 2828))));
    let mut calls = open(&server, "SolveBatch", vec![message.clone(); 64]).await;
    for call in &mut calls {
        (0..1000).for_each(|_| _ = call.write(message.clone()));
    }
    server.wait_for_metric(BUDGET_USED, |bytes| bytes > (250 * MIB) as f64);
    for _ in 0..3 {
        retry_solve(&server, "64 busy streams of 8 MB grids", 1050).await;
    }
    for reply in join_all(calls.iter_mut().map(Call::next::<pb::SolveBatchResponse>)).await {
        assert_eq!(
            solution(&reply.unwrap().unwrap().results[0]).min_health,
            5656
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_stall_one_byte_short_of_a_full_message() {
    let almost = Bytes::from([prefix(0, FULL_SIZE), vec![1; FULL_SIZE - 1]].concat());
    for method in ["Solve", "SolveBatch"] {
        let server = Server::start(&[]);
        let calls = open(&server, method, vec![almost.clone(); 40]).await;
        let started = format!(
            "grpc_server_call_started_total{{grpc_method=\"dungeon.v1.DungeonService/{method}\"}}"
        );
        server.wait_for_metric(&started, |calls| calls == 40.0);
        server.wait_for_metric(BUDGET_USED, |bytes| bytes == (256 * MIB) as f64);

        let case = format!("40 `{method}` calls one byte short");
        let stream = retry(&server, &case, async |mut client| {
            let results = batch(&mut client, vec![vec![item(grid(uniform(4000, 4000)))]]).await?;
            assert_eq!(solution(&results[0]).min_health, 8000);
            Ok(())
        });
        tokio::join!(stream, retry_solve(&server, &case, 4000));
        drop(calls);
        wait_until_idle(&server);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn with_room_to_spare_an_idle_or_slow_call_is_left_alone() {
    let server = Server::start(&["--stall-timeout=5s", "--max-calls=4", "--max-connections=4"]);
    let mut idle = open(&server, "SolveBatch", [Bytes::new()]).await.remove(0);
    let mut slow = open(&server, "SolveBatch", [prefix(0, MIB).into()]).await;
    trickling(&mut slow, || vec![0].into(), wait_out_a_stall(&server)).await;
    server.wait_for_metric(OPEN_CALLS, |calls| calls == 2.0);
    assert_serves(&server).await;
    idle.send(&batch_of(rows(&classic())))
        .assert_replies()
        .await;
    assert_eq!(server.metric(BUDGET_USED), Some(MIB as f64));
}

/// Repeats a health call, which is refused until another has been evicted for it.
async fn call_until_admitted(connection: &Connection, path: &str) {
    let start = Instant::now();
    loop {
        let mut call = connection.call(path).await;
        let Err(status) = call.send(&()).end().next::<()>().await else {
            return;
        };
        assert_status(
            &status,
            Code::Unavailable,
            "OVERLOADED",
            "--max-connections",
        );
        assert!(start.elapsed() < PATIENCE, "nothing was evicted for {path}");
        sleep(Duration::from_millis(250)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn health_checks_and_watches_that_are_left_open() {
    let server = Server::start(&["--max-connections=3"]);
    let connection = Connection::open(&server).await;
    let mut watches = Vec::new();
    for _ in 0..6 {
        watches.push(connection.call("/grpc.health.v1.Health/Watch").await);
        watches.last_mut().unwrap().send(&()).end().started().await;
    }
    call_until_admitted(&connection, "/grpc.health.v1.Health/Watch").await;
    assert_eq!(reclaimed(&server, "health_watches"), 1.0);
    assert_one_was_evicted(&mut watches, "health_watches").await;

    // The limit is 103.
    let other = Connection::open(&server).await;
    let mut checks = Vec::new();
    for connection in [&connection, &other].repeat(60) {
        checks.push(connection.call("/grpc.health.v1.Health/Check").await);
        assert!(
            other
                .call("GetInfo")
                .await
                .send(&())
                .end()
                .next::<()>()
                .await
                .is_ok()
        );
    }
    call_until_admitted(&other, "/grpc.health.v1.Health/Check").await;
    assert!(reclaimed(&server, "health_checks") >= 1.0);
}
