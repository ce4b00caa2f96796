//! The log and the metrics say who called, how large the call was, and what failed before any call.

use dungeon_solver::wire::pb;
use prost::Message;
use serde_json::Value;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_request::MessageRequest,
};

use crate::{
    bare::{Connection, prefix},
    common::{Server, wait_for},
    connections::{PREFACE, raw},
    support::*,
};

/// The log's line with this text, once it is there.
pub fn line(server: &Server, text: &str) -> Value {
    serde_json::from_str(&server.log_line(text)).unwrap()
}

pub fn wait_for_fault(server: &Server, cause: &str, words: &str) {
    let series = format!("dungeon_transport_errors_total{{cause=\"{cause}\"}}");
    server.wait_for_metric(&series, |count| count >= 1.0);
    let logged = server.log_line(cause);
    assert!(
        logged.contains(words) && logged.contains("127.0.0.1:"),
        "{logged}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_with_a_failed_item_is_logged_with_its_caller_and_size() {
    let server = Server::start(&["--log-format=json"]);
    assert_serves(&server).await;
    let headers = [("user-agent", "job/1 \"night\"")];
    let mut call = Connection::open(&server)
        .await
        .call_with("SolveBatch", &headers)
        .await;
    let items = vec![item(grid(uniform(1500, 2000))), item(pb::Grid::default())];
    let message = pb::SolveBatchRequest { items };
    let mut reply_bytes = 0;
    call.send(&message).end();
    while let Some(reply) = call.next::<pb::SolveBatchResponse>().await.unwrap() {
        reply_bytes += reply.encoded_len();
    }

    // The quick, good call before it has left no line.
    let line = line(&server, "call finished");
    assert_eq!([&line["level"], &line["status"]], ["INFO", "OK"]);
    assert_eq!(line["user_agent"], r#"job/1 \"night\""#);
    assert!(line["peer"].as_str().unwrap().starts_with("127.0.0.1:") && line["caller"].is_null());
    let sizes = [
        "request_bytes",
        "reply_bytes",
        "grids",
        "cells",
        "failed_items",
    ]
    .map(|it| &line[it]);
    assert_eq!(
        sizes.map(Value::clone),
        [message.encoded_len(), reply_bytes, 1, 3_000_000, 1]
    );
    assert!(line["solve_us"].as_u64().unwrap() > 0);

    let labels = r#"{grpc_method="dungeon.v1.DungeonService/SolveBatch",grpc_status="OK"}"#;
    for (way, bytes) in [("rcvd", message.encoded_len()), ("sent", reply_bytes)] {
        let sum = format!("grpc_server_call_{way}_total_compressed_message_size_bytes_sum{labels}");
        assert_eq!(server.metric(&sum), Some(bytes as f64));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_call_is_logged_with_its_wait_for_memory() {
    let server = Server::start(&[
        "--log-format=json",
        "--memory-budget=32MiB",
        "--slow-call=1ms",
    ]);
    let mut hog = Connection::open(&server).await.call("Solve").await;
    hog.write(prefix(0, 16 * MIB));
    server.wait_for_metric(BUDGET_USED, |bytes| bytes > 0.0);
    let bands = vec![band(1500, 0, uniform(1500, 1500))];
    upload(&mut connect(&server).await, bands).await.unwrap();

    // The hog is evicted only by a waiter's scan, so the wait lasted at least until the first.
    let line = line(&server, "SolveLarge");
    assert_eq!([&line["level"], &line["status"]], ["INFO", "OK"]);
    assert!(line["wait_us"].as_u64().unwrap() >= 200_000, "{line}");
    assert_eq!(self::line(&server, "STALLED")["request_bytes"], 16 * MIB);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_good_batch_is_logged_if_it_took_much_of_the_servers_time() {
    let server = Server::start(&["--log-format=json", "--slow-call=1us"]);
    batch(
        &mut connect(&server).await,
        vec![vec![item(grid(uniform(900, 900)))]],
    )
    .await
    .unwrap();
    assert_eq!(line(&server, "SolveBatch")["cells"], 810_000);
}

#[tokio::test]
async fn a_name_that_reflection_quotes_is_cut_short_in_the_log() {
    let server = Server::start(&["--log-format=json"]);
    let path = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
    let message_request = Some(MessageRequest::FileContainingSymbol("\u{1}".repeat(4000)));
    let request = ServerReflectionRequest {
        message_request,
        host: "".into(),
    };
    Connection::open(&server)
        .await
        .call(path)
        .await
        .send(&request)
        .failure()
        .await;
    assert!(line(&server, "NOT_FOUND")["error"].as_str().unwrap().len() <= 4 * 128);
}

#[tokio::test]
async fn a_mesh_proxy_names_the_caller() {
    let server = Server::spawn(
        Server::command()
            .arg("--log-format=json")
            .env("RUST_LOG", "dungeon_solver=debug"),
    );
    let connection = Connection::open(&server).await;
    const XFCC: &str = "x-forwarded-client-cert";
    let long = format!("URI={}", "a".repeat(999));
    for (number, (name, value, caller)) in [
        (
            XFCC,
            r#"By=spiffe://b;Subject="CN=x,O=y;URI=z";URI=spiffe://a/ns/jobs"#,
            "spiffe://a/ns/jobs",
        ),
        (
            XFCC,
            r#"URI=spiffe://far,Hash=1;Subject="CN=near,O=y";URI="#,
            "CN=near,O=y",
        ),
        (XFCC, &long, &long[4..132]),
        (
            "l5d-client-id",
            "jobs.cluster.local\tx",
            "jobs.cluster.local\\tx",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let id = format!("call-{number}");
        let mut call = connection
            .call_with("GetInfo", &[(name, value), ("x-request-id", &id)])
            .await;
        call.send(&()).end().next::<()>().await.unwrap();
        assert_eq!(line(&server, &id)["caller"], caller);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_fails_before_it_is_a_call_is_counted_and_logged() {
    let server = Server::start(&["--keepalive-interval=1s", "--keepalive-timeout=1s"]);
    let _silent = raw(&server, PREFACE);
    wait_for_fault(&server, "keepalive", "--keepalive-timeout");

    drop(raw(&server, b""));
    let _http1 = raw(&server, b"GET /metrics HTTP/1.1\r\nhost: test\r\n\r\n");
    wait_for_fault(&server, "http2_handshake", "protocol error");
    // The peer that only connected and left is not counted.
    assert_eq!(
        server.metric("dungeon_transport_errors_total{cause=\"http2_handshake\"}"),
        Some(1.0)
    );
}

#[test]
fn curl_or_a_browser_is_told_what_the_port_speaks() {
    let server = Server::start(&[]);
    let (status, page) = crate::common::admin(&server.address, "/");
    assert_eq!(status, 505);
    assert!(
        page.contains("speaks gRPC") && page.contains("grpcurl -plaintext"),
        "{page}"
    );
}

#[tokio::test]
async fn a_call_runs_in_a_span() {
    let server = Server::spawn(Server::command().env("RUST_LOG", "dungeon_solver=debug"));
    let headers = [("x-request-id", "r-17")];
    let mut call = Connection::open(&server)
        .await
        .call_with("SolveBatch", &headers)
        .await;
    assert_eq!(call.end().next::<()>().await.unwrap(), None);
    server.log_line("call{method=dungeon.v1.DungeonService/SolveBatch request_id=\"r-17\"}");
}

#[tokio::test]
async fn the_method_and_the_content_type_are_held_to_the_specification() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    for (method, content_type, status) in [
        ("GET", "application/grpc", 405),
        ("PUT", "application/grpc+proto", 405),
        ("POST", "application/grpc+json", 415),
        ("POST", "application/grpc-web", 415),
        ("POST", "application/grpc+proto; charset=utf-8", 200),
        ("POST", "Application/GRPC ;x=y", 200),
    ] {
        let request = http::Request::post("http://test/dungeon.v1.DungeonService/GetInfo");
        let request = request
            .method(method)
            .header("content-type", content_type)
            .body(())
            .unwrap();
        let mut requests = connection.requests.clone().ready().await.unwrap();
        let response = requests
            .send_request(request, true)
            .unwrap()
            .0
            .await
            .unwrap();
        assert_eq!(response.status(), status, "{method} {content_type}");
        assert_eq!(response.headers().contains_key("allow"), status == 405);
    }
    wait_for_fault(&server, "not_grpc", "405");
}

#[test]
fn metrics_say_what_is_running_and_against_which_limits() {
    let server = Server::start(&["--max-calls=7", "--max-connections=9"]);
    let version = env!("CARGO_PKG_VERSION");
    let kernel = dungeon_solver::solver::kernel_name();
    let build = format!("dungeon_build_info{{kernel=\"{kernel}\",version=\"{version}\"}}");
    let values =
        [&build, "dungeon_max_calls", "dungeon_max_connections"].map(|it| server.metric(it));
    assert_eq!(values, [Some(1.0), Some(7.0), Some(9.0)]);
    if cfg!(target_os = "linux") {
        wait_for("resident memory", || {
            server.metric("process_resident_memory_bytes")
        });
    }
}
