//! The server's own layer: it admits each call or refuses it, and records how it ended.

use std::{
    convert::Infallible,
    future::{Ready, ready},
    sync::{Arc, LazyLock},
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::Either;
use http::{
    HeaderMap, Request, Response, StatusCode,
    header::{ALLOW, CONTENT_TYPE},
};
use parking_lot::Mutex;
use tokio::{runtime::Handle, time::Instant};
use tonic::body::Body;
use tower::{Layer, Service};

use super::{
    caller,
    connection::OpenCall,
    handshake::THIS_IS_GRPC,
    slots::{CallSlot, CallSlots},
    socket::ConnectInfo,
    telemetry::{Cause, Record, Telemetry},
};
use crate::{
    pool::{Activity, Slot},
    service::{Call, Host, Method, Shared},
    wire::{DESCRIPTOR, Result},
};

/// The methods of the services that the server hosts.
pub fn methods() -> &'static [Method] {
    static METHODS: LazyLock<Vec<Method>> = LazyLock::new(|| {
        let schemas = [
            DESCRIPTOR,
            tonic_health::pb::FILE_DESCRIPTOR_SET,
            tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
            tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
        ];
        schemas.into_iter().flat_map(Method::all_in).collect()
    });
    &METHODS
}

pub struct Admission {
    pub shared: Arc<Shared>,
    pub slots: CallSlots,
    pub telemetry: Arc<Telemetry>,
    /// How long after a connection opens its calls are ended.
    pub call_lifetime: Option<Duration>,
    pub stream_window: usize,
}

impl Admission {
    /// Gives the request with its [`Call`] added, or the response that refuses it.
    fn admit(
        self: &Arc<Self>,
        mut request: Request<Body>,
    ) -> Result<Request<Body>, Box<Response<Body>>> {
        let info: Arc<ConnectInfo> = request.extensions_mut().remove().expect("tonic adds it");
        let connection = &info.connection;
        if let Some(response) = unless_grpc(&request) {
            let error = Cause::NotGrpc.because(response.status());
            self.telemetry.transport_error(error, connection.peer);
            return Err(Box::new(response));
        }

        let started = Instant::now();
        let method = Method::find(methods(), request.uri().path());
        let caller = caller::of(request.headers(), connection);
        let activity = Activity::new(caller, Some(connection.slow_frame.clone()), started);
        let (slot, refusal) = match self.slots.admit(method, &activity) {
            Ok(slot) => (Some(slot), None),
            Err(refusal) => (None, Some(refusal)),
        };
        let host = Box::new(Admitted {
            admission: self.clone(),
            open: connection.open_call(activity.clone(), started),
            until_finished: Mutex::new(Some((self.telemetry.start(method, &request), slot))),
        });
        let call = Call::new(&self.shared, method, started, activity, Some(host));
        if let Some(refusal) = refusal {
            return Err(Box::new(call.refuse(refusal)));
        }

        if method.streams_requests {
            let activity = call.activity.clone();
            request =
                request.map(|body| info.small_frames.watch(body, activity, self.stream_window));
        }
        request.extensions_mut().insert(call);
        Ok(request)
    }
}

/// A request that is not gRPC gets an HTTP error, so that its client does not take a 200 for success.
fn unless_grpc(request: &Request<Body>) -> Option<Response<Body>> {
    let content_type = request
        .headers()
        .get(CONTENT_TYPE)
        .map_or(&[][..], |value| value.as_bytes());
    let media_type = content_type
        .split(|&byte| byte == b';')
        .next()
        .unwrap_or_default();
    let is_grpc = ["application/grpc", "application/grpc+proto"]
        .iter()
        .any(|known| {
            media_type
                .trim_ascii()
                .eq_ignore_ascii_case(known.as_bytes())
        });
    let response = if !is_grpc {
        Response::builder().status(StatusCode::UNSUPPORTED_MEDIA_TYPE)
    } else if request.method() != http::Method::POST {
        Response::builder()
            .status(StatusCode::METHOD_NOT_ALLOWED)
            .header(ALLOW, "POST")
    } else {
        return None;
    };
    let body = match *request.method() {
        http::Method::HEAD => Body::empty(),
        _ => Body::new(THIS_IS_GRPC.to_owned()),
    };
    response.header(CONTENT_TYPE, "text/plain").body(body).ok()
}

/// The server's side of one call.
struct Admitted {
    admission: Arc<Admission>,
    open: OpenCall,
    until_finished: Mutex<Option<(Record, Option<CallSlot>)>>,
}

impl Host for Admitted {
    fn latest_end(&self) -> Option<Instant> {
        Some(self.open.connection.opened + self.admission.call_lifetime?)
    }

    fn is_crowded(&self) -> bool {
        // Each call is a task from its arrival, before we have seen it.
        Handle::current().metrics().num_alive_tasks() > self.admission.slots.all.capacity
    }

    fn admit_to_queue(&self, call: &Call) -> Result<Slot> {
        self.admission.slots.admit_long(&call.activity)
    }

    fn finish(&self, call: &Call, trailers: &HeaderMap) {
        if let Some((record, _slot)) = self.until_finished.lock().take() {
            self.admission.telemetry.finish(call, record, trailers);
        }
    }

    fn note_stuck_reply(&self) {
        self.open.note_stuck();
    }
}

#[derive(Clone)]
pub struct AdmissionLayer(pub Arc<Admission>);

impl<S> Layer<S> for AdmissionLayer {
    type Service = Admitting<S>;

    fn layer(&self, inner: S) -> Admitting<S> {
        Admitting {
            admission: self.0.clone(),
            inner,
        }
    }
}

#[derive(Clone)]
pub struct Admitting<S> {
    admission: Arc<Admission>,
    inner: S,
}

impl<S> Service<Request<Body>> for Admitting<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Either<S::Future, Ready<Result<Response<Body>, Infallible>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        match self.admission.admit(request) {
            Ok(request) => Either::Left(self.inner.call(request)),
            Err(refusal) => Either::Right(ready(Ok(*refusal))),
        }
    }
}
