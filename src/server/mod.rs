//! `dungeon-server`: hosts the service on h2, with every resource bounded.
//!
//! `docs/architecture.md` follows a call through these files, and says why the host is not hyper.

mod admin;
mod call;
mod connection;
mod deadline;
mod flags;
mod health;
mod health_and_reflection;
mod main;
mod method;
mod resources;
mod shutdown;
mod signals;
mod slots;
mod telemetry;
mod tls;
mod transport;

use std::{io, sync::Arc};

use opentelemetry_sdk::trace::SdkTracer;
use prometheus::Registry;
use tokio::{io::DuplexStream, task::yield_now};
use tonic::service::Routes;
use tracing::info;

use self::{
    call::Calls,
    connection::Connection,
    health::Health,
    shutdown::Shutdown,
    slots::{CallSlots, ConnectionSlots},
    telemetry::Telemetry,
    tls::Tls,
    transport::{Cause, Http2, Listener, Peer, Socket},
};
pub use self::{flags::Flags, main::main};
use crate::{service::DungeonServer, solver};

/// The parts of a server, put together.
struct Server {
    http2: Http2,
    connections: ConnectionSlots,
    calls: Arc<Calls>,
}

impl Server {
    /// `routes` makes the routes for health and reflection.
    fn new(flags: &Flags, routes: fn(Health) -> Routes, tracer: Option<SdkTracer>) -> Self {
        let service = DungeonServer::new(flags.service());
        let (shared, telemetry) = (&service.shared, Telemetry::new(tracer, flags.slow_call));
        let connection_slots =
            ConnectionSlots::new(flags.max_connections, &shared.metrics.evictions);
        let slots = CallSlots::new(
            flags.max_calls,
            flags.max_connections,
            &shared.metrics.evictions,
        );
        let shutdown = Shutdown::new(flags.drain, shared.stop_reading.clone());
        let health_and_reflection = routes(Health {
            not_serving: shutdown.not_serving.clone(),
        });

        let (calls, connections) = (slots.calls.clone(), connection_slots.slots.clone());
        let metrics = &telemetry.metrics;
        service
            .register_metrics(&metrics.registry)
            .expect("the names are distinct");
        metrics.gauge(
            "dungeon_open_calls",
            "Calls against --max-calls.",
            move || calls.used(),
        );
        metrics.gauge("dungeon_open_connections", "gRPC connections.", move || {
            connections.used()
        });
        let Flags {
            max_calls,
            max_connections,
            ..
        } = *flags;
        metrics.gauge("dungeon_max_calls", "The limit on open calls.", move || {
            max_calls
        });
        metrics.gauge(
            "dungeon_max_connections",
            "The limit on connections.",
            move || max_connections,
        );

        let calls = Arc::new(Calls {
            service,
            health_and_reflection,
            slots,
            shutdown,
            telemetry,
        });
        Self {
            http2: flags.http2,
            connections: connection_slots,
            calls,
        }
    }

    /// Serves until `not_serving` is cancelled, then drains.
    async fn serve(mut self, listener: Listener, tls: Option<Tls>) {
        let (address, threads) = (&listener.address, self.calls.service.shared.workers.threads);
        let (version, kernel) = (env!("CARGO_PKG_VERSION"), solver::kernel_name());
        info!(%address, tls = tls.is_some(), version, kernel, threads, "listening");
        let calls = self.calls.clone();
        tokio::select! {
        () = self.accept(listener, tls) => {}
                   () = calls.shutdown.announce() => {}
               }
        self.calls.shutdown.finish().await;
    }

    async fn accept(&mut self, listener: Listener, tls: Option<Tls>) {
        loop {
            let (socket, address) = listener.accept().await;
            let is_full = self.connections.slots.used() == self.connections.slots.capacity;
            let Some((connection, slot)) = self.connections.admit(address).await else {
                let full = Cause::ConnectionLimit.because("all are in use (--max-connections)");
                self.calls.telemetry.transport_error(full, address);
                continue;
            };
            let serving = Box::pin(self.connection(socket, Peer::on(connection), tls.as_ref()));
            self.calls
                .shutdown
                .tasks
                .spawn(async move { (serving.await, slot) });
            if is_full {
                // The evicted connection closes its descriptor before the next is opened.
                yield_now().await;
            }
        }
    }

    fn connection(
        &self,
        socket: Socket,
        peer: Peer,
        tls: Option<&Tls>,
    ) -> impl Future<Output = ()> + use<> {
        let goaway = self.calls.shutdown.goaway.clone();
        self.http2
            .serve(socket, peer, tls.cloned(), goaway, self.calls.clone())
    }
}

/// Opens a connection to a server inside this process, which has the default settings and no port.
/// Call it within a tokio runtime.
pub fn connect_embedded() -> DuplexStream {
    let (client, socket) = tokio::io::duplex(1 << 20);
    let server = Server::new(&Flags::embedded(), |_| Routes::default(), None);
    tokio::spawn(server.connection(Box::new(socket), Peer::on(Connection::new(None)), None));
    client
}

/// Serves inside this process, for tests that control the clock, and gives the server's metrics.
pub async fn spawn(flags: &Flags) -> io::Result<Registry> {
    let server = Server::new(flags, health_and_reflection::routes, None);
    let metrics = server.calls.telemetry.metrics.registry.clone();
    tokio::spawn(server.serve(Listener::bind(&flags.listen).await?, None));
    Ok(metrics)
}

#[cfg(test)]
mod panic_tests;
