//! `dungeon-server`: a tonic server for the service, with every resource bounded.
//!
//! `docs/architecture.md` follows a call through these files.

// The process.
mod admin;
mod flags;
mod main;
mod resources;
mod shutdown;
mod signals;
mod telemetry;

// Connections.
mod acceptor;
mod connection;
mod handshake;
mod listener;
mod small_frames;
mod socket;
mod tls;

// Calls.
mod admission;
mod caller;
mod health;
mod reflection;
mod router;
mod slots;

use std::{io, sync::Arc};

use futures_util::{Stream, future::pending};
use opentelemetry_sdk::trace::SdkTracer;
use prometheus::Registry;
use tokio::io::DuplexStream;
use tonic::service::Routes;
use tracing::info;

use self::{
    acceptor::Acceptor,
    admission::{Admission, AdmissionLayer},
    flags::ConnectionFlags,
    listener::Listener,
    router::Router,
    shutdown::Shutdown,
    slots::{CallSlots, ConnectionSlots},
    socket::Socket,
    telemetry::Telemetry,
    tls::Tls,
};
pub use self::{flags::Flags, main::main};
use crate::{parse, pool::Pool, service::DungeonServer, solver};

/// The least that RFC 9113 recommends. Clients queue further calls, or open another connection.
const MAX_STREAMS: u32 = 100;

/// The largest there is, so that unread streams never hold up the others. The stream windows bound
/// what is unread.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;

/// Large frames take fewer reads, and each connection keeps a buffer of this size.
const MAX_FRAME_BYTES: u32 = 128 << 10;

const MAX_HEADER_BYTES: u32 = 32 << 10;

/// Resets tolerated at once. h2's own 20 are reached by an honest burst of cancellations.
const MAX_RESETS: usize = 4096;

/// The parts of a server.
struct Server {
    flags: ConnectionFlags,
    dungeon: DungeonServer,
    admission: Arc<Admission>,
    connections: ConnectionSlots,
    /// The memory that h2 may spend on unread small frames.
    frame_memory: Arc<Pool>,
    telemetry: Arc<Telemetry>,
    shutdown: Arc<Shutdown>,
}

impl Server {
    fn new(flags: &Flags, tracer: Option<SdkTracer>) -> Self {
        let dungeon = DungeonServer::new(flags.service());
        let shared = dungeon.shared().clone();
        let evictions = &shared.metrics.evictions;
        let telemetry = Arc::new(Telemetry::new(
            admission::methods(),
            tracer,
            flags.slow_call,
        ));
        let calls = CallSlots::new(flags.max_calls, flags.max_connections, evictions);
        let connections = ConnectionSlots::new(flags.max_connections, evictions);

        let metrics = &telemetry.metrics;
        metrics.watch_slots("calls", calls.all.clone());
        metrics.watch_slots("connections", connections.all.clone());
        dungeon
            .register_metrics(&metrics.registry)
            .expect("the names are distinct");
        Self {
            flags: flags.connections,
            dungeon,
            connections,
            frame_memory: Pool::new(resources::frame_memory(flags) as usize, evictions),
            shutdown: Arc::new(Shutdown::new(flags.drain, shared.stop_reading.clone())),
            admission: Arc::new(Admission {
                shared,
                slots: calls,
                telemetry: telemetry.clone(),
                call_lifetime: flags.connections.lifetime(),
                stream_window: flags.connections.stream_window.0 as usize,
            }),
            telemetry,
        }
    }

    /// Serves gRPC on these sockets. When there are no more, each connection gets a GOAWAY.
    fn grpc<S>(&self, sockets: S) -> impl Future<Output = ()> + use<S>
    where
        S: Stream<Item = io::Result<Socket>>,
    {
        let mut builder = tonic::transport::Server::builder()
            .max_concurrent_streams(MAX_STREAMS)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_stream_window_size(self.flags.stream_window.0 as u32)
            .max_frame_size(MAX_FRAME_BYTES)
            .http2_max_header_list_size(MAX_HEADER_BYTES)
            .http2_max_pending_accept_reset_streams(Some(MAX_RESETS))
            .http2_max_local_error_reset_streams(Some(MAX_RESETS))
            .http2_keepalive_interval(Some(self.flags.keepalive_interval))
            // hyper would count only a pong as a sign of life, so the acceptor keeps this timeout.
            .http2_keepalive_timeout(Some(parse::YEAR));
        if let Some(age) = self.flags.max_connection_age {
            // tonic's own grace sends no GOAWAY, so ours is a deadline on each call.
            builder = builder.max_connection_age(age);
        }
        let shared = self.dungeon.shared();
        let standard = Routes::new(health::service(shared, &self.shutdown))
            .add_service(reflection::v1(shared, &self.shutdown))
            .add_service(reflection::v1alpha(shared, &self.shutdown));
        let services = Router {
            dungeon: self.dungeon.clone(),
            others: standard.prepare(),
        };
        let serving = builder
            .layer(AdmissionLayer(self.admission.clone()))
            .serve_with_incoming_shutdown(services, sockets, pending());
        async { serving.await.expect("our layer is always ready") }
    }

    /// Starts tonic, and gives the acceptor that feeds it.
    fn start(&self, tls: Option<Tls>) -> Acceptor {
        let (acceptor, sockets) = Acceptor::new(self, tls);
        tokio::spawn(self.grpc(sockets));
        acceptor
    }

    /// Serves until `not_serving` is cancelled, then drains.
    async fn serve(mut self, listener: Listener, tls: Option<Tls>) {
        info!(
            address = %listener.address,
            tls = tls.is_some(),
            version = env!("CARGO_PKG_VERSION"),
            kernel = solver::kernel_name(),
            threads = self.dungeon.shared().workers.threads,
            "listening"
        );
        let acceptor = self.start(tls);
        tokio::select! {
            () = acceptor.accept_all(listener, &mut self.connections) => {}
            () = self.shutdown.announce() => {}
        }
        self.shutdown.finish().await;
    }
}

/// Opens a connection to a server inside this process, which has the default settings and no port.
/// Call it within a tokio runtime.
pub fn connect_embedded() -> DuplexStream {
    let (client, stream) = tokio::io::duplex(1 << 20);
    let acceptor = Server::new(&Flags::embedded(), None).start(None);
    tokio::spawn(acceptor.accept_one(Box::new(stream)));
    client
}

/// Serves inside this process, for tests that control the clock, and gives the server's metrics.
pub async fn spawn(flags: &Flags) -> io::Result<Registry> {
    let server = Server::new(flags, None);
    let metrics = server.telemetry.metrics.registry.clone();
    tokio::spawn(server.serve(Listener::bind(&flags.listen).await?, None));
    Ok(metrics)
}
