//! Statuses that break gRPC's rules of encoding, as a proxy may send them.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use dungeon_solver::wire::{grpc, pb};
use http::{HeaderMap, HeaderValue};
use tokio::{net::TcpListener, runtime::Runtime};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Place {
    /// The reply has no messages, and ends with its headers.
    Headers,
    Trailers,
}

/// A server that ends its calls with the same fields.
struct Refuser {
    address: String,
    refusals: Arc<AtomicUsize>,
    _runtime: Runtime,
}

impl Refuser {
    /// If it `tells_limits`, `solve` and `batch` get as far as their own calls.
    fn start(fields: HeaderMap, place: Place, tells_limits: bool) -> Self {
        let runtime = Runtime::new().unwrap();
        let refusals = Arc::new(AtomicUsize::new(0));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let count = refusals.clone();
        let serve = move |socket| async move {
            let mut connection = h2::server::handshake(socket).await?;
            let mut open = Vec::new();
            while let Some((request, mut reply)) = connection.accept().await.transpose()? {
                let mut response = grpc::response(());
                if tells_limits && request.uri().path().ends_with("GetInfo") {
                    let mut body = reply.send_response(response, false)?;
                    body.send_data(grpc::encode(&info()).into(), false)?;
                    body.send_trailers(grpc::ok_trailers())?;
                } else {
                    count.fetch_add(1, Ordering::Relaxed);
                    if let Place::Headers = place {
                        response.headers_mut().extend(fields.clone());
                        reply.send_response(response, true)?;
                    } else {
                        reply
                            .send_response(response, false)?
                            .send_trailers(fields.clone())?;
                    }
                }
                // Dropping a request that has not ended would reset its stream.
                open.push(request);
            }
            Ok::<_, h2::Error>(())
        };
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve.clone()(socket));
            }
        });
        Self {
            address,
            refusals,
            _runtime: runtime,
        }
    }

    fn run(&self, command: &[&str]) -> Ran {
        piped(&[command, &["--server", &self.address]].concat(), CLASSIC)
    }
}

fn info() -> pb::GetInfoResponse {
    let limits = pb::Limits {
        max_message_bytes: 1 << 20,
        max_items_per_message: 9,
        ..Default::default()
    };
    pb::GetInfoResponse {
        limits: Some(limits),
        ..Default::default()
    }
}

fn status(code: Code, message: &[u8], details: &[u8]) -> HeaderMap {
    HeaderMap::from_iter([
        (Status::GRPC_STATUS, HeaderValue::from(code as i32)),
        (
            Status::GRPC_MESSAGE,
            HeaderValue::from_bytes(message).unwrap(),
        ),
        (
            Status::GRPC_STATUS_DETAILS,
            HeaderValue::from_bytes(details).unwrap(),
        ),
    ])
}

#[test]
fn every_command_reports_a_badly_encoded_denial_and_does_not_retry_it() {
    let cases: [(&[u8], &[u8], &str); 6] = [
        (b"no", b"CA4,CA4", "no"),
        (b"no", b"not base64!", "no"),
        (b"no", b"C\xff=A=", "no"),
        (b"no%FF%20way", b"", "no\u{fffd} way"),
        (b"no\xff caf%C3%A9", b"CA4=", "no\u{fffd} caf\u{e9}"),
        (b"100% %zz %2541 %1B", b"C", r"100% %zz %41 \u{1b}"),
    ];
    for (message, details, shown) in cases {
        let fields = status(Code::PermissionDenied, message, details);
        let shown = format!("PERMISSION_DENIED: {shown}\n");
        for place in [Place::Headers, Place::Trailers] {
            for (command, tells_limits) in [
                (&["health"][..], false),
                (&["info"], false),
                (&["solve", "-"], false),
                (&["solve", "-"], true),
                (&["batch", "-"], true),
            ] {
                let server = Refuser::start(fields.clone(), place, tells_limits);
                server.run(command).fails(3, &shown);
                assert_eq!(
                    server.refusals.load(Ordering::Relaxed),
                    1,
                    "{command:?} {place:?}"
                );
            }
        }
    }
}

#[test]
fn load_counts_a_badly_encoded_status_under_its_code() {
    for place in [Place::Headers, Place::Trailers] {
        let server = Refuser::start(status(Code::PermissionDenied, b"%FF", b"?"), place, false);
        let report = parse(&server.run(&["load", "--duration=1s", "--json"]).exits(3)).remove(0);
        let failed: Vec<_> = report["failed"].as_object().unwrap().keys().collect();
        assert_eq!(failed, ["PERMISSION_DENIED"]);
    }
}

#[test]
fn details_that_a_proxy_has_joined_keep_their_reason() {
    let info = ErrorDetails::with_error_info("EMPTY_GRID", pb::ERROR_DOMAIN, []);
    let fields = grpc::trailers(Status::with_error_details(Code::InvalidArgument, "", info));
    let details = fields[Status::GRPC_STATUS_DETAILS].to_str().unwrap();
    let fields = status(
        Code::InvalidArgument,
        b"empty",
        format!("{details}, {details}").as_bytes(),
    );
    // Only a status with a reason of ours is the grid's fault, which has exit code 1.
    Refuser::start(fields, Place::Trailers, true)
        .run(&["solve", "-"])
        .fails(1, "empty");
}
