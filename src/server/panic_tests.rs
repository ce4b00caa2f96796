//! The host's own guard against panics, over a real socket, with a service that the test supplies.

use futures_util::{StreamExt, stream};
use http_body_util::StreamBody;
use tonic::{Code, Status, body::Body, transport::Channel};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_types::StatusExt;

use super::*;

/// Answers any call with one message, and then panics.
fn doomed(_: Health) -> Routes {
    let service = tower::service_fn(|_| async {
        let empty_message = http_body::Frame::data(bytes::Bytes::from_static(&[0; 5]));
        let frames =
            stream::iter([Some(empty_message), None]).map(|frame| Ok::<_, Status>(frame.unwrap()));
        Ok(http::Response::new(Body::new(StreamBody::new(frames))))
    });
    Routes::default()
        .into_axum_router()
        .fallback_service(service)
        .into()
}

#[tokio::test]
async fn a_panic_in_a_reply_stream_never_ends_ok_and_spares_its_connection() {
    let server = Server::new(&Flags::embedded(), doomed, None);
    let listener = Listener::bind(&"127.0.0.1:0".parse().unwrap())
        .await
        .unwrap();
    let endpoint = Channel::from_shared(format!("http://{}", listener.address)).unwrap();
    tokio::spawn(server.serve(listener, None));

    let mut client = HealthClient::new(endpoint.connect().await.unwrap());
    for _ in 0..2 {
        let mut replies = client
            .watch(HealthCheckRequest::default())
            .await
            .unwrap()
            .into_inner();
        assert!(replies.message().await.unwrap().is_some());
        let status = replies.message().await.unwrap_err();
        let reason = status.get_details_error_info().unwrap().reason;
        assert_eq!((status.code(), reason.as_str()), (Code::Internal, "PANIC"));
    }
}
