//! The standard health and reflection services.

use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, ServerReflectionResponse, server_reflection_request::MessageRequest,
    server_reflection_response::MessageResponse,
};

use crate::{
    bare::{Connection, framed, prefix},
    common::Server,
    support::*,
};

pub const NAMES: [&str; 2] = ["", "dungeon.v1.DungeonService"];

pub async fn health(
    channel: &tonic::transport::Channel,
    name: &str,
) -> Result<ServingStatus, tonic::Status> {
    let request = HealthCheckRequest {
        service: name.into(),
    };
    Ok(HealthClient::new(channel.clone())
        .check(request)
        .await?
        .into_inner()
        .status())
}

#[tokio::test]
async fn health_knows_the_server_and_the_service() {
    let server = Server::start(&[]);
    let channel = channel(&server).await;
    for name in NAMES {
        assert_eq!(
            health(&channel, name).await.unwrap(),
            ServingStatus::Serving
        );
    }
    assert_eq!(
        health(&channel, "other").await.unwrap_err().code(),
        Code::NotFound
    );
}

#[tokio::test]
async fn a_watch_of_an_unknown_service_says_so_and_stays_open() {
    let server = Server::start(&[]);
    let mut client = HealthClient::new(channel(&server).await);
    let watching = client
        .watch(HealthCheckRequest {
            service: "other".into(),
        })
        .await;
    let mut watch = watching.unwrap().into_inner();
    assert_eq!(
        watch.message().await.unwrap().unwrap().status(),
        ServingStatus::ServiceUnknown
    );
    server.signal(rustix::process::Signal::TERM);
    assert_status(
        &watch.message().await.unwrap_err(),
        Code::Unavailable,
        "SHUTTING_DOWN",
        "",
    );
}

#[tokio::test]
async fn health_is_no_way_round_the_budget() {
    let server = Server::start(&[]);
    let mut call = Connection::open(&server)
        .await
        .call("/grpc.health.v1.Health/Check")
        .await;
    let status = call.write(prefix(0, MIB)).failure().await;
    assert_status(
        &status,
        Code::ResourceExhausted,
        "LIMIT_EXCEEDED",
        "4096 bytes",
    );
}

#[tokio::test]
async fn both_versions_of_reflection_describe_the_services_and_error_details() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    for version in ["v1", "v1alpha"] {
        let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
        let mut call = connection.call(&path).await;
        let mut ask = async |question| {
            call.send(&ServerReflectionRequest {
                message_request: Some(question),
                host: "".into(),
            });
            call.next::<ServerReflectionResponse>()
                .await
                .unwrap()
                .unwrap()
                .message_response
                .unwrap()
        };

        let listed = format!("{:?}", ask(MessageRequest::ListServices("".into())).await);
        assert!(
            listed.contains(NAMES[1]) && listed.contains("grpc.health.v1.Health"),
            "{listed}"
        );
        for symbol in [NAMES[1], "google.rpc.ErrorInfo"] {
            let answer = ask(MessageRequest::FileContainingSymbol(symbol.into())).await;
            assert!(
                matches!(answer, MessageResponse::FileDescriptorResponse(_)),
                "{answer:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_reflection_request_that_cannot_be_read_ends_the_call_with_the_cause() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    for version in ["v1", "v1alpha"] {
        let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
        for (bytes, code, reason) in [
            (
                framed(0, &[0; 4097]),
                Code::ResourceExhausted,
                "LIMIT_EXCEEDED",
            ),
            (framed(0, &[0xff]), Code::Internal, "MALFORMED_MESSAGE"),
            (prefix(0, 9).into(), Code::Internal, "MALFORMED_MESSAGE"),
        ] {
            let mut call = connection.call(&path).await;
            let message_request = Some(MessageRequest::ListServices("".into()));
            call.send(&ServerReflectionRequest {
                message_request,
                host: "".into(),
            });
            call.write(bytes).end().assert_replies().await;
            assert_status(&call.failure().await, code, reason, "");
        }
    }
}
