//! Batch streams, with clients that read late, slowly or never.

use dungeon_solver::wire::pb;
use prost::Message;
use tonic::Code;

use crate::{
    bare::{Call, Connection, encoded, framed, prefix},
    common::Server,
    support::*,
};

async fn assert_answers_at_once(call: &mut Call, side: u32) {
    call.send(&batch_of(grid(uniform(side, side))));
    let reply: pb::SolveBatchResponse = call.next().await.unwrap().unwrap();
    assert_eq!(solution(&reply.results[0]).min_health, 2 * i64::from(side));
}

/// Asks for far more in replies than the server will hold.
fn flood(call: &mut Call) {
    let table = table_item(grid(uniform(100, 100)));
    let message = encoded(&pb::SolveBatchRequest {
        items: vec![table; 100],
    });
    for _ in 0..20 {
        call.write(message.clone());
    }
}

#[tokio::test]
async fn a_hundred_thousand_one_item_frames_are_answered_to_a_client_that_reads_last() {
    let server = Server::start(&[]);
    let mut call = Connection::open(&server).await.call("SolveBatch").await;
    for index in 0..100_000 {
        call.send(&batch_of(rows(&[vec![-index]])));
    }
    call.flushed().await;
    call.end();

    let mut answered = 0;
    while let Some(reply) = call.next::<pb::SolveBatchResponse>().await.unwrap() {
        for result in &reply.results {
            assert_eq!(
                (result.index, solution(result).min_health),
                (answered, answered as i64 + 1)
            );
            answered += 1;
        }
    }
    assert_eq!(answered, 100_000);
}

/// A long message is checked a chunk at a time, so its first items are answered before the damage.
#[tokio::test]
async fn a_malformed_item_ends_the_call_after_answers_that_are_right_and_in_order() {
    let server = Server::start(&[]);
    let items = (0..5000).map(|index| item(rows(&[vec![-index]]))).collect();
    let mut message = pb::SolveBatchRequest { items }.encode_to_vec();
    let cut_short_item = [0x0a, 2, 0x0a, 9];
    message.extend(cut_short_item);
    let mut call = Connection::open(&server).await.call("SolveBatch").await;
    call.write(framed(0, &message));

    let mut answered = 0;
    let status = loop {
        match call.next::<pb::SolveBatchResponse>().await {
            Ok(reply) => {
                for result in &reply.unwrap().results {
                    assert_eq!(result.index, answered);
                    answered += 1;
                    assert_eq!(solution(result).min_health, answered as i64);
                }
            }
            Err(status) => break status,
        }
    };
    assert_status(&status, Code::Internal, "MALFORMED_MESSAGE", "cut short");
    assert!((1..=5000).contains(&answered), "{answered}");
    wait_until_idle(&server);
}

#[tokio::test]
async fn messages_may_be_split_anywhere() {
    let server = Server::start(&[]);
    let mut call = Connection::open(&server).await.call("SolveBatch").await;
    for byte in encoded(&batch_of(rows(&classic()))) {
        call.write(vec![byte]);
    }
    let reply: pb::SolveBatchResponse = call.next().await.unwrap().unwrap();
    assert_eq!(solution(&reply.results[0]).min_health, 7);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_stream_holds_nothing_and_stays_open() {
    let server = Server::start(&["--stall-timeout", "1s"]);
    let mut call = Connection::open(&server).await.call("SolveBatch").await;
    assert_answers_at_once(&mut call, 3).await;
    assert_answers_at_once(&mut call, 2000).await;
    server.wait_for_metric(BUDGET_USED, |bytes| bytes == 0.0);
    wait_out_a_stall(&server).await;
    assert_answers_at_once(&mut call, 3).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unread_stream_is_slowed_alone_and_loses_nothing() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    let mut unread = connection.call("SolveBatch").await;
    flood(&mut unread);
    server.wait_for_metric("dungeon_grids_total", |grids| grids > 100.0);

    let mut beside = connection.call("SolveBatch").await;
    for _ in 0..10 {
        assert_answers_at_once(&mut beside, 2000).await;
    }
    assert!(server.metric("dungeon_grids_total").unwrap() < 1000.0);

    let mut answered = 0;
    while let Some(reply) = unread.end().next::<pb::SolveBatchResponse>().await.unwrap() {
        answered += reply.results.len();
    }
    assert_eq!(answered, 2000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_never_reads_is_stalled_and_its_memory_freed() {
    let server = Server::start(&["--stall-timeout", "500ms"]);
    let connection = Connection::open(&server).await;
    let mut stream = connection.call("SolveBatch").await;
    flood(&mut stream);
    let mut unary = connection.call("Solve").await;
    unary.send(&table_request(grid(uniform(500, 500)))).end();

    server.wait_for_metric("dungeon_grids_total", |grids| grids > 1.0);
    wait_until_idle(&server);
    for mut call in [stream, unary] {
        assert_status(
            &call.failure().await,
            Code::DeadlineExceeded,
            "STALLED",
            "read nothing",
        );
    }
}

#[tokio::test]
async fn a_client_that_stops_sending_is_stalled() {
    let server = Server::start(&["--stall-timeout", "300ms"]);
    let connection = Connection::open(&server).await;
    let first_band = encoded(&band(9, 8, uniform(1, 100_000)));
    for (method, sent) in [
        ("Solve", Default::default()),
        ("Solve", prefix(0, MIB).into()),
        ("SolveBatch", prefix(0, MIB).into()),
        ("SolveLarge", first_band),
    ] {
        let status = connection.call(method).await.write(sent).failure().await;
        assert_status(
            &status,
            Code::DeadlineExceeded,
            "STALLED",
            "--stall-timeout",
        );
    }
    wait_until_idle(&server);
}
