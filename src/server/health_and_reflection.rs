//! gRPC's standard services: health and reflection.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use tonic::{Status, body::Body, service::Routes};
use tonic_health::pb::health_server::HealthServer;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tower::ServiceExt;

use super::{health::Health, method::Method};
use crate::{
    service::Reader,
    wire::{DESCRIPTOR, Error, Limit, grpc},
};

/// Ample for the names that these requests hold.
const MAX_MESSAGE_BYTES: usize = 4 << 10;

pub fn routes(health: Health) -> Routes {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTOR)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            // So that tools can show an error's details.
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(HealthServer::new(health))
        .add_service(
            reflection()
                .build_v1()
                .expect("the descriptors are compiled in"),
        )
        .add_service(reflection().build_v1alpha().expect("as above"));
    routes.prepare()
}

/// Passes a request through our own reader, so that tonic sees only small, whole, plain messages.
/// These services read no metadata, so none is kept in memory for them.
pub async fn call(routes: Routes, method: Method, mut reader: Reader) -> Response<Body> {
    let is_reflection = method.streams_requests();
    reader.fixed_limit = Some((Limit::StandardMessageBytes, MAX_MESSAGE_BYTES));
    reader.may_idle = is_reflection;
    let frames = stream::try_unfold(reader, move |mut reader| async move {
        let Some(message) = reader.next().await? else {
            return Ok(None);
        };
        if is_reflection && ServerReflectionRequest::decode(&*message).is_err() {
            return Err(Error::Malformed {
                place: "message",
                cause: "it is no reflection request",
            });
        }
        Ok(Some((
            Frame::data(Bytes::from(grpc::with_prefix(&message))),
            reader,
        )))
    });
    // tonic-reflection ends a call OK when its request fails, so the status is put back afterwards.
    let failure = Arc::new(OnceLock::<Status>::new());
    let noted = failure.clone();
    let frames =
        frames.map_err(move |error| noted.get_or_init(|| error.with_flag().into()).clone());
    let request = Request::post(format!("/{}", method.name())).body(StreamBody::new(frames));
    let Ok(response) = routes.oneshot(request.expect("the name is a path")).await;
    response.map(|body| {
        Body::new(body.map_frame(move |frame| match failure.get() {
            Some(status) if frame.is_trailers() => Frame::trailers(grpc::trailers(status.clone())),
            _ => frame,
        }))
    })
}
