//! Past its limits the server refuses calls early, and slows the streams that it has admitted.

use dungeon_solver::wire::pb;
use futures_util::future::join_all;
use rustix::process::Signal;
use tonic::{Code, Status};
use tonic_health::pb::health_check_response::ServingStatus;

use crate::{bare::Connection, common::Server, health_and_reflection::health, support::*};

fn pushback_ms(status: &Status) -> u32 {
    status
        .metadata()
        .get("grpc-retry-pushback-ms")
        .unwrap()
        .to_str()
        .unwrap()
        .parse()
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_past_the_limit_get_jittered_pushback_while_health_answers() {
    let server = Server::start(&["--max-calls", "1"]);
    let connection = Connection::open(&server).await;
    let mut open = connection.call("SolveBatch").await;
    server.wait_for_metric(OPEN_CALLS, |calls| calls == 1.0);

    let mut waits = Vec::new();
    for method in ["Solve", "SolveBatch", "SolveStack", "SolveLarge"].repeat(3) {
        // An idle stream would be evicted.
        assert!(
            open.send(&batch_of(grid(uniform(200, 200))))
                .next::<()>()
                .await
                .is_ok()
        );
        // No message is sent, so the refusal cannot have waited for one.
        let status = connection.call(method).await.failure().await;
        assert_status(&status, Code::Unavailable, "OVERLOADED", "--max-calls");
        waits.push(pushback_ms(&status));
    }
    assert!(
        waits.iter().all(|wait| (250..=1000).contains(wait))
            && waits.iter().any(|&wait| wait != waits[0])
    );
    assert_eq!(
        health(&channel(&server).await, "").await.unwrap(),
        ServingStatus::Serving
    );
    assert_eq!(
        server.metric(r#"dungeon_refusals_total{reason="OVERLOADED"}"#),
        Some(12.0)
    );

    assert_eq!(open.end().next::<()>().await.unwrap(), None);
    assert_serves(&server).await;
}

/// Each of these calls could be answered at its first turn, so they are never running together.
#[tokio::test]
async fn calls_that_wait_for_a_thread_count_against_the_limit() {
    let server = Server::start(&["--max-calls", "4", "--threads", "1"]);
    let connection = Connection::open(&server).await;
    server.signal(Signal::STOP);
    let mut calls = Vec::new();
    for _ in 0..50 {
        calls.push(connection.call("Solve").await);
        calls
            .last_mut()
            .unwrap()
            .send(&request(rows(&classic())))
            .end();
    }
    // The connection's task shares this thread, and writes all that is queued in its turn.
    tokio::task::yield_now().await;
    server.signal(Signal::CONT);

    let replies = join_all(
        calls
            .iter_mut()
            .map(|call| call.next::<pb::SolveResponse>()),
    )
    .await;
    assert!(replies[..4].iter().all(Result::is_ok));
    assert_status(
        replies[4].as_ref().unwrap_err(),
        Code::Unavailable,
        "OVERLOADED",
        "--max-calls",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn many_streams_through_a_tiny_budget_all_finish() {
    let server = Server::start(&["--memory-budget=8MiB", "--max-message-bytes=2MiB"]);
    let table = table_item(rows(&vec![vec![-1; 150]; 150]));
    let clients = (0..24).map(async |index| {
        let mut client = connect(&server).await;
        if index % 2 == 0 {
            client = client.send_compressed(tonic::codec::CompressionEncoding::Gzip);
        }
        if index % 3 == 0 {
            let bands = (0..4)
                .rev()
                .map(|at| band(400, at * 100, uniform(100, 15_000)))
                .collect();
            assert_eq!(upload(&mut client, bands).await.unwrap().min_health, 15_400);
        } else {
            let message = vec![
                table.clone(),
                item(grid(uniform(1200, 1200))),
                table.clone(),
            ];
            let results = batch(&mut client, vec![message; 4]).await.unwrap();
            let answers: Vec<_> = results
                .iter()
                .map(|result| solution(result).min_health)
                .collect();
            assert_eq!(answers, [300, 2400, 300].repeat(4));
        }
    });
    tokio::time::timeout(crate::common::PATIENCE, join_all(clients))
        .await
        .unwrap();
    wait_until_idle(&server);
}

/// They arrive together, and leave no room in the pool for any of them to be inflated.
#[tokio::test(flavor = "multi_thread")]
async fn compressed_messages_that_fill_the_budget_are_all_inflated() {
    let server = Server::start(&["--memory-budget=4MiB", "--max-message-bytes=2MiB"]);
    let cells = random(1, 1200, 1200, 3);
    let message = crate::bare::gzipped(&prost::Message::encode_to_vec(&request(grid(packed(
        &cells, 1,
    )))));
    let connection = Connection::open(&server).await;
    let mut calls = Vec::new();
    for _ in 0..12 {
        calls.push(
            connection
                .call_with("Solve", &[("grpc-encoding", "gzip")])
                .await,
        );
        calls.last_mut().unwrap().write(message.clone()).end();
    }
    for reply in join_all(
        calls
            .iter_mut()
            .map(|call| call.next::<pb::SolveResponse>()),
    )
    .await
    {
        assert_eq!(
            reply.unwrap().unwrap().solution.unwrap().min_health,
            oracle(&cells)
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn small_calls_are_answered_while_one_thread_works_through_a_large_job() {
    let server = Server::start(&["--threads", "1"]);
    let mut job = Connection::open(&server).await.call("SolveBatch").await;
    let heavy = crate::bare::framed(
        0,
        &prost::Message::encode_to_vec(&batch_of(grid(uniform(4000, 4000)))),
    );
    for _ in 0..2000 {
        job.write(heavy.clone());
    }
    server.wait_for_metric("dungeon_grids_total", |grids| grids > 0.0);
    for _ in 0..20 {
        assert_serves(&server).await;
    }
    assert!(
        server.metric("dungeon_grids_total").unwrap() < 2000.0,
        "they waited for the job"
    );
}
