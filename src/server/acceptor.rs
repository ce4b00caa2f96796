//! Accepts connections, hands them to tonic, and closes those that tonic would keep for ever.

use std::{future::pending, io, sync::Arc, time::Duration};

use futures_util::{Stream, stream};
use tokio::{
    io::{copy, sink},
    sync::mpsc,
    task::yield_now,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Server,
    connection::Connection,
    flags::ConnectionFlags,
    handshake::handshake,
    listener::{BoxIo, Listener},
    shutdown::Shutdown,
    slots::ConnectionSlots,
    socket::{Control, Socket},
    telemetry::{Cause, Telemetry, TransportError},
    tls::Tls,
};
use crate::pool::{Holder, Pool};

/// How long a peer with no open call gets to notice that the connection is closing.
const LINGER: Duration = Duration::from_secs(1);

pub struct Acceptor {
    tender: Arc<Tender>,
    /// tonic drains its connections once this and all its clones are dropped.
    to_tonic: mpsc::UnboundedSender<Socket>,
}

/// What the task beside each connection works with.
struct Tender {
    flags: ConnectionFlags,
    tls: Option<Tls>,
    frame_memory: Arc<Pool>,
    telemetry: Arc<Telemetry>,
    shutdown: Arc<Shutdown>,
}

impl Acceptor {
    /// Also gives the sockets that have finished their handshakes.
    pub fn new(
        server: &Server,
        tls: Option<Tls>,
    ) -> (Self, impl Stream<Item = io::Result<Socket>> + use<>) {
        let tender = Arc::new(Tender {
            flags: server.flags,
            tls,
            frame_memory: server.frame_memory.clone(),
            telemetry: server.telemetry.clone(),
            shutdown: server.shutdown.clone(),
        });
        let (to_tonic, from_acceptor) = mpsc::unbounded_channel();
        let goaway = server.shutdown.goaway.clone().drop_guard();
        let sockets = stream::unfold((from_acceptor, goaway), async |(mut sockets, goaway)| {
            Some((Ok(sockets.recv().await?), (sockets, goaway)))
        });
        (Self { tender, to_tonic }, sockets)
    }

    pub async fn accept_all(self, listener: Listener, slots: &mut ConnectionSlots) {
        loop {
            let (stream, peer) = listener.accept().await;
            let was_full = slots.all.used() == slots.all.capacity;
            let Some((connection, slot)) = slots.admit(peer).await else {
                let full = Cause::ConnectionLimit.because("all are in use (--max-connections)");
                self.tender.telemetry.transport_error(full, peer);
                continue;
            };
            let tending = self
                .tender
                .clone()
                .tend(stream, connection, self.to_tonic.clone());
            self.tender.shutdown.connections.spawn(async move {
                tending.await;
                drop(slot);
            });
            if was_full {
                // The evicted connection gets a turn to close before the next is opened.
                yield_now().await;
            }
        }
    }

    /// Serves one connection until it ends.
    pub async fn accept_one(self, stream: BoxIo) {
        let to_tonic = self.to_tonic.clone();
        self.tender
            .tend(stream, Connection::new(None), to_tonic)
            .await;
    }
}

impl Tender {
    /// Looks after a connection from its handshake to its close.
    async fn tend(
        self: Arc<Self>,
        stream: BoxIo,
        connection: Arc<Connection>,
        to_tonic: mpsc::UnboundedSender<Socket>,
    ) {
        let mut outcome = self.open_and_watch(stream, &connection, to_tonic).await;
        if let Some(limit) = connection.evicted_for.get() {
            let flag = limit.replace('_', "-");
            outcome = Err(Cause::Evicted.because(format_args!("it was idle (--{flag})")));
        }
        if let Err(error) = outcome {
            self.telemetry.transport_error(error, connection.peer);
        }
    }

    async fn open_and_watch(
        &self,
        stream: BoxIo,
        connection: &Arc<Connection>,
        to_tonic: mpsc::UnboundedSender<Socket>,
    ) -> Result<(), TransportError> {
        // The handshake's state is large, and is not needed afterwards.
        let opening = Box::pin(handshake(
            stream,
            self.tls.as_ref(),
            self.flags.handshake_timeout,
        ));
        let port_closed = async {
            self.shutdown.port_closed.cancelled().await;
            sleep(LINGER / 4).await;
        };
        let opened = tokio::select! {
            opened = opening => opened?,
            () = connection.evicted.cancelled() => None,
            () = port_closed => None,
        };
        let Some((stream, client)) = opened else {
            return Ok(());
        };
        if let Some(name) = client.as_ref().and_then(|client| client.name()) {
            let _ = connection.name.set(name.into());
        }

        let (socket, control, dropped) = Socket::new(stream, connection, &self.frame_memory);
        let _ = to_tonic.send(socket);
        drop(to_tonic);
        let distrusted = async {
            match client {
                Some(client) => client.distrusted().await,
                None => pending().await,
            }
        };
        let outcome = tokio::select! {
            Ok(stream) = dropped => {
                linger(stream, connection, &control).await;
                Ok(())
            }
            () = self.silent(connection, &control) => {
                Err(Cause::Keepalive.because("no answer to a ping (--keepalive-timeout)"))
            }
            () = distrusted => Ok(()),
            () = connection.abandoned.cancelled() => { Err(Cause::Evicted.because("the client left many replies unread")) }
            () = evicted(connection, &control) => Ok(()),
            () = self.too_old(connection) => Ok(()),
            () = self.drained(connection, &control) => Ok(()),
        };
        control.cut();
        outcome
    }

    /// hyper pings a peer that has sent nothing for the interval. On a slow link the answer queues
    /// behind other data, so any byte that arrives shows that the peer is alive (gRFC A8).
    async fn silent(&self, connection: &Connection, control: &Control) {
        let patience = self.flags.keepalive_interval + self.flags.keepalive_timeout;
        loop {
            // hyper's interval starts when a call takes the bytes, which may be long after they came.
            let end = control.last_read().max(connection.last_active()) + patience;
            if end <= Instant::now() {
                return;
            }
            sleep_until(end).await;
        }
    }

    /// Ends some time after the grace, by when its calls have been told why they ended.
    async fn too_old(&self, connection: &Connection) {
        match self.flags.lifetime() {
            Some(lifetime) => sleep_until(connection.opened + lifetime + 2 * LINGER).await,
            None => pending().await,
        }
    }

    /// After its GOAWAY, tonic waits for the answer to a ping, which an idle peer may never read.
    async fn drained(&self, connection: &Connection, control: &Control) {
        self.shutdown.goaway.cancelled().await;
        sleep(LINGER).await;
        while connection.has_calls() || Instant::now() < control.delivered_by() {
            sleep(LINGER).await;
        }
    }
}

/// An evicted connection normally closes by itself. This ends if it has not, and is still idle.
async fn evicted(connection: &Connection, control: &Control) {
    connection.evicted.cancelled().await;
    control.go_away();
    sleep(LINGER).await;
    while connection.idle_since(Instant::now()).is_none() {
        sleep(LINGER).await;
    }
}

/// Closing with input unread sends a reset, which can destroy replies that are still on their way.
async fn linger(mut stream: BoxIo, connection: &Connection, control: &Control) {
    let limit = async {
        connection.evicted.run_until_cancelled(sleep(LINGER)).await;
        sleep_until(control.delivered_by()).await;
    };
    let mut nowhere = sink();
    tokio::select! {
        _ = copy(&mut stream, &mut nowhere) => {}
        () = limit => {}
    }
}
