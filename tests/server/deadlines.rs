//! Deadlines and cancellation reach every call, and free what it holds.

use std::future::poll_fn;

use dungeon_solver::wire::pb;
use tokio::time::timeout;
use tonic::Code;

use crate::{
    bare::{Connection, prefix},
    common::{PATIENCE, Server},
    support::*,
};

#[tokio::test]
async fn a_deadline_ends_any_call() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    for method in ["Solve", "SolveBatch", "SolveStack", "SolveLarge", "GetInfo"] {
        let mut call = connection
            .call_with(method, &[("grpc-timeout", "50m")])
            .await;
        let status = call.write(prefix(0, MIB)).failure().await;
        assert_status(&status, Code::DeadlineExceeded, "DEADLINE_EXCEEDED", "50ms");
    }
    wait_until_idle(&server);
}

#[tokio::test]
async fn a_deadline_covers_the_reply_stream() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    let mut call = connection
        .call_with("SolveBatch", &[("grpc-timeout", "2S")])
        .await;
    call.send(&batch_of(rows(&classic())));
    assert!(
        call.next::<pb::SolveBatchResponse>()
            .await
            .unwrap()
            .is_some()
    );
    assert_status(
        &call.failure().await,
        Code::DeadlineExceeded,
        "DEADLINE_EXCEEDED",
        "2s",
    );
}

#[tokio::test]
async fn a_deadline_in_the_middle_of_a_reply_resets_the_stream() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    let mut call = connection
        .call_with("Solve", &[("grpc-timeout", "2S")])
        .await;
    call.send(&table_request(grid(deadly(400, 400)))).end();
    call.started().await;
    server.wait_for_metric(&calls_ended("Solve", "DEADLINE_EXCEEDED"), |calls| {
        calls == 1.0
    });
    let reset = poll_fn(|context| call.upload.poll_reset(context));
    assert_eq!(
        timeout(PATIENCE, reset).await.unwrap().unwrap(),
        h2::Reason::CANCEL
    );
    wait_until_idle(&server);
}

#[tokio::test]
async fn deadlines_that_are_past_distant_or_garbled() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    for (timeout, code) in [
        ("0n", Code::DeadlineExceeded),
        ("99999999H", Code::Ok),
        ("soon", Code::Internal),
        ("", Code::Internal),
        ("99999999999999999999H", Code::Internal),
    ] {
        let mut call = connection
            .call_with("Solve", &[("grpc-timeout", timeout)])
            .await;
        let outcome = call
            .send(&request(rows(&classic())))
            .end()
            .next::<()>()
            .await;
        assert_eq!(
            outcome.map_or_else(|status| status.code(), |_| Code::Ok),
            code,
            "{timeout}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_wait_for_memory_can_expire_and_be_cancelled() {
    let server = Server::start(&["--memory-budget=32MiB"]);
    let connection = Connection::open(&server).await;
    let mut hog = connection.call("Solve").await;
    hog.write(prefix(0, 16 * MIB));
    server.wait_for_metric(BUDGET_USED, |bytes| bytes > 0.0);

    let mut late = connection
        .call_with("SolveBatch", &[("grpc-timeout", "100m")])
        .await;
    let status = late.write(prefix(0, 16 * MIB)).failure().await;
    assert_status(&status, Code::DeadlineExceeded, "DEADLINE_EXCEEDED", "");

    for method in ["SolveBatch", "SolveLarge"] {
        let mut waiting = connection.call(method).await;
        waiting.write(prefix(0, 16 * MIB)).flushed().await;
        server.wait_for_metric(OPEN_CALLS, |calls| calls == 2.0);
        drop(waiting);
        server.wait_for_metric(&calls_ended(method, "CANCELLED"), |calls| calls == 1.0);
    }
    drop(hog);
    wait_until_idle(&server);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_upload_is_not_taken_for_a_finished_one() {
    let server = Server::start(&[]);
    let mut call = Connection::open(&server).await.call("SolveLarge").await;
    call.send(&band(1, 0, uniform(1, 100_000)));
    server.wait_for_metric(BUDGET_USED, |bytes| bytes > 200_000.0);
    call.upload.send_reset(h2::Reason::CANCEL);
    server.wait_for_metric(&calls_ended("SolveLarge", "CANCELLED"), |calls| {
        calls == 1.0
    });
    assert_eq!(server.metric("dungeon_grids_total"), Some(0.0));
    wait_until_idle(&server);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_vanished_client_frees_its_calls() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    let mut call = connection.call("SolveBatch").await;
    call.write(prefix(0, 16 * MIB));
    server.wait_for_metric(BUDGET_USED, |bytes| bytes > 0.0);
    connection.driver.abort();
    wait_until_idle(&server);
}
