//! The gRPC service, which any tonic server can host.

// In the order that a call meets them.
mod layer;
mod method;

mod deadline;

mod gzip;
mod reader;

mod codec;
mod rpc;

mod reply;

// What calls work with.
mod budget;
mod call;
mod config;
mod lease;
mod metrics;
mod shared;
mod usage;
mod workers;

#[allow(
    dead_code,
    reason = "only the server is used, and not the messages beside it"
)]
#[allow(
    clippy::default_constructed_unit_structs,
    reason = "it makes any codec so"
)]
mod generated {
    tonic::include_proto!("service/dungeon.v1");
}

use std::{convert::Infallible, fmt, sync::Arc, task};

use bytes::Bytes;
use futures_util::{StreamExt, future::BoxFuture, stream::BoxStream};
pub use prometheus;
use prometheus::Registry;
use tonic::{Request, Response, Status, Streaming, body::Body, server::NamedService};

pub use self::config::Config;
use self::generated::dungeon_service_server::{DungeonService, DungeonServiceServer, SERVICE_NAME};
pub(crate) use self::{
    call::{Call, Host},
    layer::Metered,
    method::Method,
    metrics::gauge,
    reader::Rules,
    shared::Shared,
};

/// The five calls. Each message is still encoded, since `wire::decode` reads a grid in place.
struct Dungeon;

#[tonic::async_trait]
impl DungeonService for Dungeon {
    async fn solve(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Status> {
        let (call, message) = codec::unary(request);
        let reply = rpc::solve::answer(&call, message).await;
        codec::reply(&call, reply).map(Response::new)
    }

    type SolveBatchStream = BoxStream<'static, Result<Bytes, Status>>;

    async fn solve_batch(
        &self,
        request: Request<Streaming<Bytes>>,
    ) -> Result<Response<Self::SolveBatchStream>, Status> {
        let (call, messages) = codec::streaming(request);
        let replies = rpc::batch::answer(call.clone(), messages);
        let replies = replies.map(move |reply| codec::reply(&call, reply));
        Ok(Response::new(replies.boxed()))
    }

    async fn solve_stack(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Status> {
        let (call, message) = codec::unary(request);
        let reply = rpc::stack::answer(&call, message).await;
        codec::reply(&call, reply).map(Response::new)
    }

    async fn solve_large(
        &self,
        request: Request<Streaming<Bytes>>,
    ) -> Result<Response<Bytes>, Status> {
        let (call, bands) = codec::streaming(request);
        let reply = rpc::large::answer(&call, bands).await;
        codec::reply(&call, reply).map(Response::new)
    }

    async fn get_info(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Status> {
        let (call, message) = codec::unary(request);
        let reply = rpc::info::answer(call.limits, &message);
        codec::reply(&call, reply).map(Response::new)
    }
}

/// `dungeon.v1.DungeonService` as a tower service. Its clones share one memory budget.
///
/// ```no_run
/// use dungeon_solver::service::{Config, DungeonServer};
///
/// # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
/// let dungeon = DungeonServer::new(Config::default().max_cols(4096));
/// let mut server = tonic::transport::Server::builder();
/// server.add_service(dungeon).serve("127.0.0.1:50051".parse()?).await?;
/// # Ok(()) }
/// ```
///
/// In any host, it applies the limits and the memory budget, reads gzip, gives typed errors, and
/// keeps a panic to one call or item. It ends a call at its deadline, when its client has stopped
/// sending or reading, and when it is idle while others wait for its memory. Each call runs in a
/// `tracing` span named `call`, with the fields `method` and `request_id`.
///
/// `dungeon-server` adds health checks, reflection, telemetry for each call, and a bound on all
/// memory. Messages of up to 64 KiB are outside the budget, as are the host's own buffers, so limit
/// the number of calls and connections in your own server.
#[derive(Clone)]
pub struct DungeonServer(Metered<DungeonServiceServer<Dungeon>>);

impl DungeonServer {
    /// Creates the service. Serving calls needs a tokio runtime with timers enabled.
    pub fn new(config: Config) -> Self {
        let shared = Arc::new(Shared::new(config));
        let rules = Rules::of_dungeon(&shared);
        Self(Metered::new(
            DungeonServiceServer::new(Dungeon),
            shared,
            rules,
        ))
    }

    /// Adds the service's metrics to `registry`: its counts of grids, cells, failed items and
    /// evictions, and the size and the use of its budget. It fails if a name is already there.
    pub fn register_metrics(&self, registry: &Registry) -> prometheus::Result<()> {
        metrics::register(self.shared(), registry)
    }

    /// Makes every call stop reading, so that an idle stream cannot hold up your server's shutdown.
    /// A batch answers the items that it has read. It then ends with `UNAVAILABLE` and the reason
    /// `SHUTTING_DOWN`, as do unfinished uploads and all later calls.
    pub fn drain(&self) {
        self.shared().stop_reading.cancel();
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        self.0.shared()
    }
}

impl NamedService for DungeonServer {
    const NAME: &str = SERVICE_NAME;
}

impl<B> tower::Service<http::Request<B>> for DungeonServer
where
    B: http_body::Body<Data = Bytes, Error: Into<tower::BoxError>> + Send + 'static,
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(
        &mut self,
        context: &mut task::Context<'_>,
    ) -> task::Poll<Result<(), Infallible>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        self.0.call(request.map(Body::new))
    }
}

impl fmt::Debug for DungeonServer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("DungeonServer").finish_non_exhaustive()
    }
}
