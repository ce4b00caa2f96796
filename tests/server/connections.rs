//! Addresses, and the limits on connections.

use std::{
    io::{self, ErrorKind, Write},
    net::{TcpListener, TcpStream},
};

use dungeon_solver::wire::pb;
use tonic::Code;

use crate::{
    bare::Connection,
    common::{PATIENCE, Server},
    support::*,
};

/// The client's greeting, and an empty SETTINGS frame.
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

/// A socket that sends `bytes` and then nothing.
pub fn raw(server: &Server, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(&server.address).unwrap();
    socket.write_all(bytes).unwrap();
    socket
}

#[track_caller]
pub fn assert_closed(mut socket: TcpStream) {
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    if let Err(error) = io::copy(&mut socket, &mut io::sink()) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
}

#[tokio::test]
async fn it_listens_on_ipv6_or_says_that_it_cannot() {
    let flags = ["--listen", "[::1]:0"];
    if TcpListener::bind(flags[1]).is_ok() {
        return assert_serves(&Server::start(&flags)).await;
    }
    let log = Server::command().args(flags).output().unwrap().stderr;
    assert!(
        String::from_utf8(log)
            .unwrap()
            .contains("cannot listen on [::1]:0")
    );
}

#[tokio::test]
async fn a_unix_socket_is_taken_over_only_from_a_dead_server() {
    let folder = tempfile::tempdir().unwrap();
    let flags = [
        "--listen",
        &format!("unix:{}/grpc.sock", folder.path().display()),
    ];
    let first = Server::start(&flags);
    assert_eq!(
        Server::command()
            .args(flags)
            .output()
            .unwrap()
            .status
            .code(),
        Some(1)
    );
    assert_serves(&first).await;
    drop(first);
    assert_serves(&Server::start(&flags)).await;
}

#[tokio::test]
async fn an_old_connection_gets_goaway_and_its_calls_go_on() {
    let server = Server::start(&["--max-connection-age", "1s"]);
    let connection = Connection::open(&server).await;
    let mut call = connection.call("SolveBatch").await;
    assert!(connection.went_away().await);
    let reply: pb::SolveBatchResponse = call
        .send(&batch_of(rows(&classic())))
        .next()
        .await
        .unwrap()
        .unwrap();
    assert_eq!(solution(&reply.results[0]).min_health, 7);
}

#[tokio::test]
async fn after_the_grace_an_old_connection_ends_its_calls_and_closes() {
    let server = Server::start(&["--max-connection-age=1s", "--max-connection-age-grace=1s"]);
    let connection = Connection::open(&server).await;
    let mut stream = connection
        .call_with("SolveBatch", &[("grpc-timeout", "1H")])
        .await;
    let mut watch = connection.call("/grpc.health.v1.Health/Watch").await;
    watch.send(&()).end();
    assert!(connection.went_away().await);
    for call in [&mut stream, &mut watch] {
        let status = call.failure().await;
        assert_status(
            &status,
            Code::Unavailable,
            "SHUTTING_DOWN",
            "--max-connection-age-grace",
        );
    }
    // This one never answers the ping that a graceful close waits for.
    assert_closed(raw(&server, PREFACE));
}

#[test]
fn a_peer_that_never_greets_is_dropped() {
    let server = Server::start(&["--handshake-timeout", "200ms"]);
    assert_closed(raw(&server, b""));
    assert_closed(raw(&server, &PREFACE[..10]));
}

#[tokio::test(flavor = "multi_thread")]
async fn keepalive_drops_a_dead_peer_and_keeps_a_live_one() {
    let server = Server::start(&["--keepalive-interval=50ms", "--keepalive-timeout=2s"]);
    let mut live = Connection::open(&server).await.call("SolveBatch").await;
    assert_closed(raw(&server, PREFACE));
    live.send(&batch_of(rows(&classic())))
        .assert_replies()
        .await;
}

/// The answer to a ping never comes, as if it were stuck behind the upload.
#[tokio::test(flavor = "multi_thread")]
async fn keepalive_spares_a_peer_that_is_still_sending() {
    let server = Server::start(&["--keepalive-interval=50ms", "--keepalive-timeout=2s"]);
    let mut sending = raw(&server, PREFACE);
    // A frame of an unknown type, which is ignored, and which takes long to arrive.
    sending
        .write_all(&[0, 0x3f, 0xff, 0xee, 0, 0, 0, 0, 0])
        .unwrap();
    for _ in 0..2 {
        let _silent = raw(&server, PREFACE);
        for open in [2.0, 1.0] {
            server.wait_for_metric(OPEN_CONNECTIONS, |now| {
                (&sending).write_all(&[0]).expect("it was cut");
                now == open
            });
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_past_the_cap_are_closed_while_none_is_idle() {
    let server = Server::start(&["--max-connections=1", "--handshake-timeout=1h"]);
    let mut first = Connection::open(&server).await.call("SolveBatch").await;
    let reply = first.send(&batch_of(rows(&classic()))).next::<()>().await;
    assert!(reply.unwrap().is_some());
    assert_closed(raw(&server, b""));
    crate::diagnosis::wait_for_fault(&server, "connection_limit", "--max-connections");

    drop(first);
    server.wait_for_metric(OPEN_CONNECTIONS, |open| open == 0.0);
    assert_serves(&server).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn it_warns_and_recovers_when_out_of_file_descriptors() {
    use rustix::process::{Resource, Rlimit, prlimit};

    let server = Server::start(&[]);
    prlimit(
        Some(server.pid()),
        Resource::Nofile,
        Rlimit {
            current: Some(32),
            maximum: Some(32),
        },
    )
    .unwrap();
    let crowd: Vec<_> = (0..64).map(|_| raw(&server, b"")).collect();
    // It has backed off this far, so it is not spinning.
    server.log_line("pause=160ms");
    drop(crowd);
    assert_serves(&server).await;
}

#[tokio::test]
async fn bursts_of_cancelled_calls_leave_the_connection_open() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    for _ in 0..20 {
        // Stopped, the server gets each call and its reset in one read.
        server.signal(rustix::process::Signal::STOP);
        for _ in 0..90 {
            let mut call = connection.call("Solve").await;
            tokio::task::yield_now().await;
            call.upload.send_reset(h2::Reason::CANCEL);
        }
        server.signal(rustix::process::Signal::CONT);
        let mut call = connection.call("Solve").await;
        call.send(&request(rows(&classic())))
            .end()
            .assert_replies()
            .await;
    }
}
