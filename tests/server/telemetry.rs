//! Metrics and logs.

use dungeon_solver::wire::pb;

use crate::{bare::Connection, common::Server, support::*};

pub const TRACEPARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[tokio::test(flavor = "multi_thread")]
async fn metrics_count_calls_by_name_and_streams_at_their_end() {
    let server = Server::start(&[]);
    let mut client = connect(&server).await;
    solve(&mut client, rows(&classic())).await.unwrap();
    solve(&mut client, pb::Grid::default()).await.unwrap_err();
    let connection = Connection::open(&server).await;
    connection.call("/made.Up/Method").await.failure().await;
    let mut stream = connection.call("SolveBatch").await;
    let items = vec![item(grid(uniform(2, 5))), item(pb::Grid::default())];
    stream
        .send(&pb::SolveBatchRequest { items })
        .next::<()>()
        .await
        .unwrap();

    let method = |name| format!("grpc_method=\"dungeon.v1.DungeonService/{name}\"");
    let ended = |labels, status| {
        server.metric(&format!(
            "grpc_server_call_duration_seconds_count{{{labels},grpc_status=\"{status}\"}}"
        ))
    };
    let started = server.metric(&format!(
        "grpc_server_call_started_total{{{}}}",
        method("Solve")
    ));
    assert_eq!(started, Some(2.0));
    assert_eq!(ended(method("Solve"), "OK"), Some(1.0));
    assert_eq!(ended(method("Solve"), "INVALID_ARGUMENT"), Some(1.0));
    assert_eq!(
        ended("grpc_method=\"other\"".into(), "UNIMPLEMENTED"),
        Some(1.0)
    );
    assert_eq!(server.metric("dungeon_grids_total"), Some(2.0));
    assert_eq!(server.metric("dungeon_cells_total"), Some(19.0));
    assert_eq!(
        server.metric("dungeon_item_errors_total{reason=\"EMPTY_GRID\"}"),
        Some(1.0)
    );

    assert_eq!(ended(method("SolveBatch"), "OK"), None);
    stream.end().next::<()>().await.unwrap();
    assert_eq!(ended(method("SolveBatch"), "OK"), Some(1.0));
    assert_eq!(server.admin("/other").0, 404);
}

#[tokio::test]
async fn a_log_line_has_the_trace_and_request_ids_as_text() {
    let server = Server::spawn(
        Server::command()
            .arg("--log-format=json")
            .env("RUST_LOG", "dungeon_solver=debug"),
    );
    let headers = [
        ("traceparent", TRACEPARENT),
        ("x-request-id", &format!("a\t\"{}", "b".repeat(999))),
    ];
    let mut call = Connection::open(&server)
        .await
        .call_with("Solve", &headers)
        .await;
    call.send(&request(rows(&classic())))
        .end()
        .next::<()>()
        .await
        .unwrap();

    let line: serde_json::Value = serde_json::from_str(&server.log_line("call finished")).unwrap();
    assert_eq!(line["status"], "OK");
    assert_eq!(line["trace_id"], TRACEPARENT[3..35]);
    assert_eq!(line["request_id"], format!("a\\t\\\"{}", "b".repeat(125)));
}
