//! The gRPC service, which any tonic server can host.

// In the order that a call meets them.
mod dispatch;
mod gzip;
mod reader;
mod rpc;

mod budget;
mod lease;
mod workers;

mod reply;

mod config;
mod context;
mod metrics;
mod usage;

use std::{convert::Infallible, fmt, panic::AssertUnwindSafe, sync::Arc, task};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::{Request, Response};
pub use prometheus;
use prometheus::{Registry, core::Collector};
use tonic::{body::Body, server::NamedService};
use tracing::{Instrument, error_span};

pub use self::config::Config;
pub(crate) use self::{
    context::{Context, Shared},
    dispatch::dispatch,
    metrics::gauge,
    reader::Reader,
    reply::Reply,
};
use crate::{
    pool::Activity,
    wire::{Error, grpc},
};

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
/// In any host, it applies the limits and the memory budget, reads gzip, gives typed errors, ends
/// uploads that stall or that hold memory which others wait for, and keeps a panic to one call or
/// item. Each call runs in a `tracing` span named `call`, with the fields `method` and `request_id`.
///
/// These guarantees need `dungeon-server` as the host:
///
/// - **A bound on all memory.** Messages up to 64 KiB are outside the budget, as are the host's
///   buffers, so limit the number of calls and connections in your own server.
/// - **Ending a call whose client has stopped reading.** hyper does not poll such a call, so its
///   reply keeps its part of the budget until the client reads it or disconnects.
/// - **Deadlines on reply streams.** tonic applies a deadline only until the reply's headers.
/// - Health checks, reflection, the metrics and the log line for each call, and trace export.
#[derive(Clone)]
pub struct DungeonServer {
    pub(crate) shared: Arc<Shared>,
}

impl DungeonServer {
    /// Creates the service. Serving calls needs a tokio runtime with timers enabled.
    pub fn new(config: Config) -> Self {
        Self {
            shared: Arc::new(Shared::new(config)),
        }
    }

    /// Adds the service's metrics to `registry`: its counts of grids, cells, failed items and
    /// evictions, and the size and the use of its budget. It fails if a name is already there.
    pub fn register_metrics(&self, registry: &Registry) -> prometheus::Result<()> {
        let (
            Shared {
                budget, metrics, ..
            },
            shared,
        ) = (&*self.shared, self.shared.clone());
        let (size, used) = (budget.size as usize, move || shared.budget.used());
        let collectors: [Box<dyn Collector>; _] = [
            gauge(
                "dungeon_memory_budget_bytes",
                "The memory budget.",
                move || size,
            ),
            gauge(
                "dungeon_memory_budget_used_bytes",
                "The budget in use.",
                used,
            ),
            Box::new(metrics.grids.clone()),
            Box::new(metrics.cells.clone()),
            Box::new(metrics.item_errors.clone()),
            Box::new(metrics.evictions.clone()),
        ];
        collectors
            .into_iter()
            .try_for_each(|collector| registry.register(collector))
    }

    /// Makes every call stop reading, so that an idle stream cannot hold up your server's shutdown.
    /// A batch answers the items that it has read. It then ends with `UNAVAILABLE` and the reason
    /// `SHUTTING_DOWN`, as do unfinished uploads and all later calls.
    pub fn drain(&self) {
        self.shared.stop_reading.cancel();
    }
}

impl NamedService for DungeonServer {
    const NAME: &str = "dungeon.v1.DungeonService";
}

impl<B> tower::Service<Request<B>> for DungeonServer
where
    B: http_body::Body<Data = Bytes, Error: Into<tower::BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> task::Poll<Result<(), Infallible>> {
        task::Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let context = Context::new(&self.shared, Activity::anonymous(), None);
        let method = grpc::loggable(request.uri().path().trim_start_matches('/').as_bytes());
        // At this level, the span is there whenever any event inside it is logged.
        let span = error_span!("call", %method, request_id = grpc::request_id(request.headers()));
        let reader = Reader::new(context.clone(), request.map(Body::new));
        let responding = async move {
            let answering = AssertUnwindSafe(async { dispatch(&context, &method, reader?).await });
            let reply = tokio::select! {
                biased;
                reply = answering.catch_unwind() => reply.unwrap_or(Err(Error::Panic)),
                error = context.activity.ended() => Err(error),
            };
            let failure = |error: Error| grpc::trailers_only(grpc::trailers(error.into()));
            Ok(reply.map_or_else(failure, Reply::into_response))
        };
        responding.instrument(span).boxed()
    }
}

impl fmt::Debug for DungeonServer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("DungeonServer").finish_non_exhaustive()
    }
}
