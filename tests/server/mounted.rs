//! The service in someone else's tonic server: beside another service, under a layer, and behind an
//! interceptor.

use std::{
    io,
    num::NonZeroUsize,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use dungeon_solver::{
    service::{
        Config, DungeonServer,
        prometheus::{Registry, TextEncoder},
    },
    wire::pb,
};
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::net::TcpStream;
use tonic::{
    Code, Request, Status,
    body::Body,
    codec::CompressionEncoding,
    service::interceptor::InterceptedService,
    transport::{Channel, Server, server::TcpIncoming},
};
use tonic_health::pb::health_check_response::ServingStatus;
use tower::util::MapRequestLayer;

use crate::{
    bare::{Connection, prefix},
    health_and_reflection::health,
    support::*,
};

/// With `x-fault`, reading the request panics. Otherwise each read logs an event.
fn tamper(request: http::Request<Body>) -> http::Request<Body> {
    if request.headers().contains_key("x-fault") {
        let fault = stream::once(async {}).map(|()| -> Result<Frame<Bytes>, Status> { panic!() });
        return request.map(|_| Body::new(StreamBody::new(fault)));
    }
    request.map(|body| Body::new(body.inspect_frame(|_| tracing::warn!("read a frame"))))
}

fn turn_away_strangers(request: Request<()>) -> Result<Request<()>, Status> {
    match request
        .metadata()
        .get("x-user")
        .is_some_and(|user| user == "stranger")
    {
        true => Err(Status::permission_denied("no strangers")),
        false => Ok(request),
    }
}

async fn mount(config: Config) -> (Channel, Connection) {
    mount_service(DungeonServer::new(config)).await
}

async fn mount_service(dungeon: DungeonServer) -> (Channel, Connection) {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = incoming.local_addr().unwrap();
    let serving = Server::builder()
        .layer(MapRequestLayer::new(tamper))
        .add_service(tonic_health::server::health_reporter().1)
        .add_service(InterceptedService::new(dungeon, turn_away_strangers))
        .serve_with_incoming(incoming);
    tokio::spawn(serving);
    let channel = Channel::from_shared(format!("http://{address}"))
        .unwrap()
        .connect_lazy();
    (
        channel,
        Connection::over(TcpStream::connect(address).await.unwrap(), 65_535).await,
    )
}

#[tokio::test]
async fn all_five_calls_work_beside_another_service() {
    let (channel, _) = mount(Config::default().max_cols(2000)).await;
    assert_eq!(health(&channel, "").await.unwrap(), ServingStatus::Serving);
    let mut client = Client::new(channel);

    assert_eq!(solve(&mut client, rows(&classic())).await.unwrap(), 7);
    let items = vec![item(grid(uniform(2000, 2000))), item(pb::Grid::default())];
    let results = batch(&mut client, vec![items; 2]).await.unwrap();
    assert_eq!(solution(&results[2]).min_health, 4000);
    assert_eq!(item_error(&results[3]).reason, "EMPTY_GRID");
    let stack = stack_of(
        2,
        pb::PackedGrid {
            rows: 1,
            ..uniform(2, 3)
        },
    );
    assert_eq!(stack_reply(&mut client, stack).await.min_health, [4, 4]);
    let bands = vec![band(4, 2, uniform(2, 3)), band(4, 0, uniform(2, 3))];
    assert_eq!(upload(&mut client, bands).await.unwrap().min_health, 7);
    let info = get_info(&mut client).await;
    assert_eq!(info.limits.unwrap().max_cols, 2000);

    let mut client = client.send_compressed(CompressionEncoding::Gzip);
    assert_eq!(
        solve(&mut client, grid(uniform(500, 500))).await.unwrap(),
        1000
    );
}

#[tokio::test]
async fn the_interceptor_the_limits_and_the_budget_all_apply() {
    let config = Config::default()
        .max_cols(9)
        .max_message_bytes(4 << 20)
        .memory_budget(8 << 20);
    let (channel, connection) = mount(config).await;
    let stranger = connection
        .call_with("Solve", &[("x-user", "stranger")])
        .await
        .failure()
        .await;
    assert_eq!(stranger.code(), Code::PermissionDenied);

    let status = solve(&mut Client::new(channel), grid(uniform(1, 10)))
        .await
        .unwrap_err();
    assert_status(
        &status,
        Code::ResourceExhausted,
        "LIMIT_EXCEEDED",
        "max_cols is 9",
    );
    let status = connection
        .call("SolveBatch")
        .await
        .write(prefix(0, 5 * MIB))
        .failure()
        .await;
    assert_status(
        &status,
        Code::ResourceExhausted,
        "LIMIT_EXCEEDED",
        "max_message_bytes",
    );
    let status = connection.call("Fight").await.failure().await;
    assert_status(&status, Code::Unimplemented, "UNKNOWN_METHOD", "");

    // The budget has room for one of these, and takes it back for the other.
    let mut first = connection.call("Solve").await;
    let mut second = connection.call("Solve").await;
    let evicted = tokio::select! {
        status = first.write(prefix(0, 4 * MIB)).failure() => status,
        status = second.write(prefix(0, 4 * MIB)).failure() => status,
    };
    assert_status(&evicted, Code::DeadlineExceeded, "STALLED", "memory_budget");
}

#[tokio::test]
async fn its_errors_cite_no_flags() {
    let config = Config::default().max_cols(9).memory_budget(1 << 20);
    let (channel, connection) = mount(config.stall_timeout(Duration::from_millis(50))).await;
    let mut client = Client::new(channel);
    let table = table_request(grid(uniform(9000, 9)));
    let results = batch(&mut client, vec![vec![item(grid(uniform(1, 10)))]])
        .await
        .unwrap();
    let statuses = [
        solve(&mut client, grid(uniform(1, 10))).await.unwrap_err(),
        client.solve(table).await.unwrap_err(),
        connection
            .call("SolveBatch")
            .await
            .write(prefix(0, MIB))
            .failure()
            .await,
        connection.call("Solve").await.failure().await,
    ];
    let messages = statuses
        .iter()
        .map(Status::message)
        .chain([&*item_error(&results[0]).message]);
    let causes = [
        "max_cols",
        "budget",
        "max_message_bytes",
        "sent nothing",
        "max_cols",
    ];
    for (message, cause) in messages.zip(causes) {
        assert!(
            message.contains(cause) && !message.contains("--"),
            "{message}"
        );
    }
}

#[tokio::test]
async fn get_info_gives_the_size_of_the_largest_message_that_is_taken() {
    for (config, expected) in [
        (Config::default().max_message_bytes(1 << 30), 256 << 20),
        (Config::default().memory_budget(0), 64 << 10),
        (
            Config::default()
                .max_message_bytes(u64::MAX)
                .memory_budget(u64::MAX),
            u32::MAX.into(),
        ),
    ] {
        let (channel, connection) = mount(config.threads(NonZeroUsize::MAX)).await;
        let info = get_info(&mut Client::new(channel)).await;
        assert_eq!(info.limits.unwrap().max_message_bytes, expected);
        if let Ok(too_long) = u32::try_from(expected + 1) {
            let declare = async |length| {
                connection
                    .call("Solve")
                    .await
                    .write(prefix(0, length))
                    .end()
                    .failure()
                    .await
            };
            let taken = declare(expected as usize).await;
            let refused = declare(too_long as usize).await;
            assert_status(
                &taken,
                Code::Internal,
                "MALFORMED_MESSAGE",
                "ended inside it",
            );
            assert_eq!(metadata(&refused)["limit"], "max_message_bytes");
        }
    }
}

#[tokio::test]
async fn the_host_gets_its_metrics_and_can_drain_it() {
    let dungeon = DungeonServer::new(Config::default());
    let registry = Registry::new();
    dungeon.register_metrics(&registry).unwrap();
    assert!(dungeon.register_metrics(&registry).is_err());
    let (channel, connection) = mount_service(dungeon.clone()).await;
    let mut idle = connection.call("SolveBatch").await;
    idle.send(&batch_of(rows(&classic())))
        .assert_replies()
        .await;

    let page = TextEncoder::new()
        .encode_to_string(&registry.gather())
        .unwrap();
    for line in [
        "dungeon_cells_total 9\n",
        "dungeon_memory_budget_bytes 536870912\n",
    ] {
        assert!(page.contains(line), "{page}");
    }

    dungeon.drain();
    let later = solve(&mut Client::new(channel), rows(&classic()))
        .await
        .unwrap_err();
    for status in [idle.failure().await, later] {
        assert_status(&status, Code::Unavailable, "SHUTTING_DOWN", "");
    }
}

#[tokio::test]
async fn a_deadline_ends_a_call_and_a_stream() {
    let (_, connection) = mount(Config::default()).await;
    for method in ["Solve", "SolveBatch"] {
        let mut call = connection
            .call_with(method, &[("grpc-timeout", "50m")])
            .await;
        assert_status(
            &call.failure().await,
            Code::DeadlineExceeded,
            "DEADLINE_EXCEEDED",
            "50ms",
        );
    }
}

#[tokio::test]
async fn a_call_whose_client_has_stopped_reading_gives_up_its_memory() {
    let (channel, connection) = mount(Config::default().memory_budget(20 << 20)).await;
    // The pool for work has room for one of these.
    let table = table_request(grid(deadly(512, 512)));
    let mut unread = connection.call("Solve").await;
    unread.send(&table).end().started().await;
    Client::new(channel).solve(table).await.unwrap();
    assert_status(
        &unread.failure().await,
        Code::DeadlineExceeded,
        "STALLED",
        "memory_budget",
    );
}

#[tokio::test]
async fn a_panic_fails_its_call_alone() {
    let (channel, connection) = mount(Config::default()).await;
    for method in ["Solve", "SolveBatch", "SolveStack", "SolveLarge", "GetInfo"] {
        let status = connection
            .call_with(method, &[("x-fault", "yes")])
            .await
            .failure()
            .await;
        assert_status(&status, Code::Internal, "PANIC", "");
    }
    assert_eq!(
        solve(&mut Client::new(channel), rows(&classic()))
            .await
            .unwrap(),
        7
    );
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn an_event_from_inside_a_call_carries_its_method_and_request_id() {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter("warn")
        .with_ansi(false);
    // For the whole process, since tracing caches which events are wanted across threads.
    subscriber.with_writer(move || writer.clone()).init();

    let (_, connection) = mount(Config::default()).await;
    for method in ["Solve", "SolveBatch"] {
        let mut call = connection
            .call_with(method, &[("x-request-id", "r-17")])
            .await;
        let _ = call.send(&()).end().next::<()>().await;
        let line = format!(
            "call{{method=dungeon.v1.DungeonService/{method} request_id=\"r-17\"}}: \
             server::mounted: read a frame"
        );
        let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
        assert!(log.contains(&line), "{log}");
    }
}
