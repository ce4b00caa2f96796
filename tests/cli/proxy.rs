//! A gRPC proxy with three habits of real ones. It names itself in each reply, holds back a reply's
//! headers until its first message, and resets a call that sends a message past a limit of its own.

use bytes::Buf;
use dungeon_solver::wire::grpc::Prefix;
use futures_util::{StreamExt, stream};
use http::{HeaderValue, Request, Response, header::SERVER};
use http_body_util::{BodyStream, StreamBody};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{net::TcpListener, runtime::Runtime};
use tonic::{
    body::Body,
    transport::{Channel, Endpoint},
};
use tower::{BoxError, ServiceExt};

pub struct Proxy {
    pub address: String,
    _runtime: Runtime,
}

impl Proxy {
    pub fn start(server: &str, max_message_bytes: usize) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let server = Endpoint::from_shared(format!("http://{server}")).unwrap();
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let server = server.connect_lazy();
                let service =
                    service_fn(move |call| forward(call, server.clone(), max_message_bytes));
                let http2 = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(http2.serve_connection(TokioIo::new(socket), service));
            }
        });
        Self {
            address,
            _runtime: runtime,
        }
    }
}

async fn forward(
    request: Request<Incoming>,
    server: Channel,
    max_message_bytes: usize,
) -> Result<Response<Body>, BoxError> {
    let request = request.map(|body| limited(body, max_message_bytes));
    let (mut head, body) = server.oneshot(request).await?.into_parts();
    head.headers
        .insert(SERVER, HeaderValue::from_static("proxy"));
    let mut frames = BodyStream::new(body);
    let first = frames.next().await;
    Ok(Response::from_parts(
        head,
        Body::new(StreamBody::new(stream::iter(first).chain(frames))),
    ))
}

fn limited(body: Incoming, max_message_bytes: usize) -> Body {
    // The bytes from the start of the first message that has not come in full.
    let mut unfinished = bytes::BytesMut::new();
    Body::new(StreamBody::new(BodyStream::new(body).map(move |frame| {
        let frame = frame?;
        unfinished.extend(frame.data_ref().cloned());
        while let Some(Prefix { length, .. }) = unfinished.get(..Prefix::BYTES).map(Prefix::read) {
            if length > max_message_bytes {
                return Err(BoxError::from("the message is too large"));
            } else if unfinished.len() < Prefix::BYTES + length {
                break;
            }
            unfinished.advance(Prefix::BYTES + length);
        }
        Ok(frame)
    })))
}
