//! A signal stops the server without losing an accepted call.

use std::{io::Write, net::TcpStream};

use dungeon_solver::wire::pb;
use rustix::process::Signal;
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{
    bare::{Connection, encoded},
    common::{Server, wait_for},
    connections::{PREFACE, assert_closed, raw},
    health_and_reflection::{NAMES, health},
    support::*,
};

#[tokio::test(flavor = "multi_thread")]
async fn through_the_delay_it_is_unready_but_serves_and_a_second_signal_ends_it() {
    let mut server = Server::start(&["--drain-delay", "1h"]);
    assert_eq!(server.admin("/readyz").0, 200);
    server.signal(Signal::TERM);
    server.log_line("draining");

    for name in NAMES {
        assert_eq!(
            health(&channel(&server).await, name).await.unwrap(),
            ServingStatus::NotServing
        );
    }
    assert_eq!(
        (server.admin("/readyz").0, server.admin("/livez").0),
        (503, 200)
    );
    assert_serves(&server).await;

    server.signal(Signal::INT);
    assert_eq!(server.wait().code(), Some(1));
}

#[tokio::test(flavor = "multi_thread")]
async fn open_calls_finish_after_goaway() {
    let mut server = Server::start(&["--drain-timeout", "1h"]);
    let connection = Connection::open(&server).await;
    let message = encoded(&request(rows(&classic())));
    let mut unary = connection.call("Solve").await;
    let mut stream = connection.call("SolveBatch").await;
    unary.write(message.slice(..9));
    server.wait_for_metric(OPEN_CALLS, |calls| calls == 2.0);

    server.signal(Signal::TERM);
    wait_for("the port to close", || {
        TcpStream::connect(&server.address).err()
    });
    assert!(connection.went_away().await);

    let reply: pb::SolveResponse = unary
        .write(message.slice(9..))
        .end()
        .next()
        .await
        .unwrap()
        .unwrap();
    assert_eq!(reply.solution.unwrap().min_health, 7);
    stream
        .send(&batch_of(rows(&classic())))
        .end()
        .assert_replies()
        .await;
    assert_eq!(stream.next::<()>().await.unwrap(), None);
    assert!(server.wait().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_at_the_time_limit_gets_its_accepted_items_and_then_unavailable() {
    let mut server = Server::start(&["--drain-timeout", "4s"]);
    let mut call = Connection::open(&server).await.call("SolveBatch").await;
    let message = pb::SolveBatchRequest {
        items: vec![item(rows(&classic())); 10_000],
    };
    // More answers than the client's window takes, so most are still in the server at the limit.
    call.send(&message).send(&message);
    server.wait_for_metric("dungeon_grids_total", |grids| grids == 20_000.0);
    server.signal(Signal::TERM);
    server.log_line("taking no more input");

    let mut answered = 0;
    let status = loop {
        match call.next::<pb::SolveBatchResponse>().await {
            Ok(reply) => answered += reply.unwrap().results.len(),
            Err(status) => break status,
        }
    };
    assert_eq!(answered, 20_000);
    assert_status(&status, Code::Unavailable, "SHUTTING_DOWN", "shutting down");
    assert!(server.wait().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_peers_and_watches_do_not_hold_up_the_exit() {
    let mut server = Server::start(&["--drain-timeout=1h", "--handshake-timeout=1h"]);
    let _idle = (
        raw(&server, b""),
        raw(&server, PREFACE),
        Connection::open(&server).await,
    );
    let mut health = HealthClient::new(channel(&server).await);
    let mut watch = health
        .watch(HealthCheckRequest::default())
        .await
        .unwrap()
        .into_inner();
    assert_eq!(
        watch.message().await.unwrap().unwrap().status(),
        ServingStatus::Serving
    );

    server.signal(Signal::TERM);
    assert_eq!(
        watch.message().await.unwrap().unwrap().status(),
        ServingStatus::NotServing
    );
    assert_status(
        &watch.message().await.unwrap_err(),
        Code::Unavailable,
        "SHUTTING_DOWN",
        "",
    );
    assert!(server.wait().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_never_reads_cannot_outlast_the_time_limit() {
    let mut server = Server::start(&["--drain-timeout=500ms", "--stall-timeout=1h"]);
    let mut call = Connection::open(&server).await.call("Solve").await;
    call.send(&table_request(grid(uniform(500, 500)))).end();
    server.wait_for_metric("dungeon_grids_total", |grids| grids == 1.0);
    server.signal(Signal::TERM);
    assert!(server.wait().success());
    server.log_line("--drain-timeout");
}

#[tokio::test]
async fn a_reply_that_is_written_but_not_yet_delivered_survives_the_drain() {
    let mut server = Server::start(&[]);
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let socket = socket
        .connect(server.address.parse().unwrap())
        .await
        .unwrap();
    let (mut near, far) = tokio::io::duplex(4096);
    let (mut replies, mut requests) = socket.into_split();
    let connection = Connection::over(far, 1 << 20).await;
    let mut call = connection.call("Solve").await;
    call.send(&table_request(grid(deadly(250, 250)))).end();

    // The link carries the request, and then nothing for longer than an idle peer is waited for.
    let (mut sent, mut received) = tokio::io::split(&mut near);
    let uploading = tokio::io::copy(&mut sent, &mut requests);
    let downloading = async {
        while server.metric("dungeon_grids_total") != Some(1.0) {
            tokio::task::yield_now().await;
        }
        let mut idle = raw(&server, PREFACE);
        server.wait_for_metric(OPEN_CONNECTIONS, |open| open == 2.0);
        server.signal(Signal::TERM);
        assert_closed(idle.try_clone().unwrap());
        wait_for("the idle peer to be dropped", || idle.write_all(&[0]).err());
        tokio::io::copy(&mut replies, &mut received).await
    };
    let reply = tokio::select! {
        reply = call.next::<pb::SolveResponse>() => reply.unwrap().unwrap(),
        cut = async { tokio::try_join!(uploading, downloading) } => panic!("{cut:?}"),
    };
    assert_eq!(
        reply.solution.unwrap().table.unwrap().needs.len(),
        250 * 250
    );
    drop((replies, requests));
    assert!(server.wait().success());
}
