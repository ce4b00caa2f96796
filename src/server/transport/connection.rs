//! One HTTP/2 connection, from its handshake to its close.

use std::{
    future::{pending, poll_fn},
    net::SocketAddr,
    pin::pin,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::{
    FutureExt,
    future::{FusedFuture, OptionFuture},
};
use h2::{
    Ping, PingPong, Reason,
    server::{Connection, SendResponse},
};
use http::{
    Method, Request, Response, StatusCode,
    header::{ALLOW, CONTENT_TYPE},
};
use tokio::{
    io,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    error::{Cause, TransportError},
    listener::Socket,
    request_body::{OpenRequests, RequestBody},
    response::SEND_BUFFER_BYTES,
    socket::{Meter, Metered},
};
use crate::{parse, server, server::tls::Tls};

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

/// The streams whose late frames h2 remembers to ignore. Each takes 800 bytes, and a client can think
/// no more than [`MAX_STREAMS`] of them open.
const REMEMBERED_RESETS: usize = 128;

/// How long a peer with no open call gets to notice that the connection is closing.
const LINGER: Duration = Duration::from_secs(1);

/// The other end of a connection.
pub struct Peer {
    pub connection: Arc<server::connection::Connection>,
    /// When all its calls must end, because of the connection's age.
    pub calls_end: Option<Instant>,
}

impl Peer {
    pub fn on(connection: Arc<server::connection::Connection>) -> Self {
        Self {
            connection,
            calls_end: None,
        }
    }
}

/// What is done with all that a connection brings.
pub trait Handler: Sync {
    fn call(&self, request: Request<RequestBody>, respond: SendResponse<Bytes>, peer: &Peer);
    fn transport_error(&self, error: TransportError, peer: Option<SocketAddr>);
}

/// Why a connection closed early. It is `None` when nobody is at fault.
type Closed = Option<TransportError>;

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Connections")]
pub struct Http2 {
    /// Sends GOAWAY at this age, give or take a tenth; open calls go on [default: off]
    #[arg(long, value_name = "TIME")]
    #[arg(value_parser = parse::positive_duration)]
    max_connection_age: Option<Duration>,

    /// Ends the calls that are still open this long after that GOAWAY [default: off]
    #[arg(long, value_name = "TIME", requires = "max_connection_age")]
    #[arg(value_parser = parse::duration)]
    max_connection_age_grace: Option<Duration>,

    /// Time for the TLS handshake and the HTTP/2 preface together
    #[arg(long, value_name = "TIME", default_value = "10s")]
    #[arg(value_parser = parse::positive_duration)]
    handshake_timeout: Duration,

    /// Time between pings to each client
    #[arg(long, value_name = "TIME", default_value = "60s")]
    #[arg(value_parser = parse::positive_duration)]
    pub keepalive_interval: Duration,

    /// Closes a connection that stays silent this long after a ping
    #[arg(long, value_name = "TIME", default_value = "20s")]
    #[arg(value_parser = parse::positive_duration)]
    keepalive_timeout: Duration,

    /// What a call may send in one round trip; raise it for distant clients
    #[arg(long, value_name = "SIZE", default_value = "512KiB")]
    #[arg(value_parser = parse::size::<{ 64 << 10 }, { 16 << 20 }>)]
    pub stream_window: ByteSize,
}

impl Http2 {
    /// Serves a connection until it ends or is evicted.
    pub async fn serve(
        self,
        socket: Socket,
        mut peer: Peer,
        tls: Option<Tls>,
        goaway: CancellationToken,
        handler: impl Handler,
    ) {
        let (evicted, address) = (peer.connection.evicted.clone(), peer.connection.peer);
        let report = |error| handler.transport_error(error, address);
        let serving = async {
            let limit = Instant::now() + self.handshake_timeout;
            let mut distrusted = None;
            let mut socket = match tls {
                None => socket,
                Some(tls) => {
                    let cause = Cause::TlsHandshake;
                    let accepted = handshake(cause, &goaway, limit, tls.accept(socket)).await?;
                    let (socket, client) = accepted
                        .map_err(|refusal| cause.of_io(&io::Error::new(refusal.kind(), refusal)))?;
                    if let Some(name) = client.name() {
                        let _ = peer.connection.name.set(name.into());
                    }
                    distrusted = Some(client.distrusted());
                    Box::new(socket)
                }
            };
            let (cause, meter) = (Cause::Http2Handshake, Meter::default());
            let metered = Metered::new(&mut socket, &meter, &report);
            let opening = meter.with_frame_budget(self.builder().handshake(metered));
            let connection = handshake(cause, &goaway, limit, opening).await?;
            let connection = connection.map_err(|error| cause.of_h2(&error))?;
            let accepting = self.accept_calls(connection, &meter, &mut peer, &goaway, &handler);
            tokio::select! {
                biased;
                Some(()) = OptionFuture::from(distrusted) => return Ok(()),
                served = meter.with_frame_budget(accepting) => served?,
            }

            // Closing with input unread sends a reset, which can destroy replies still on their way.
            let limit = meter.delivered_by().max(Instant::now() + LINGER);
            let _ = timeout_at(limit, io::copy(&mut socket, &mut io::sink())).await;
            Ok(())
        };
        let closed = tokio::select! {
         biased;
         closed = serving => closed,
         () = evicted.cancelled() => Ok(()),
        };
        if evicted.is_cancelled() {
            report(Cause::Evicted.because("it was idle (--max-connections)"));
        } else if let Err(Some(error)) = closed {
            report(error);
        }
    }

    async fn accept_calls(
        &self,
        mut connection: Connection<Metered<'_>, Bytes>,
        meter: &Meter,
        peer: &mut Peer,
        goaway: &CancellationToken,
        handler: &impl Handler,
    ) -> Result<(), Closed> {
        let mut peer_is_dead = pin!(self.keep_alive(connection.ping_pong(), meter));
        // The jitter keeps clients that connected together from reconnecting together.
        let age = self
            .max_connection_age
            .map(|age| age.mul_f64(0.9 + 0.2 * fastrand::f64()));
        let lifetime = age
            .zip(self.max_connection_age_grace)
            .map(|(age, grace)| age + grace);
        peer.calls_end = lifetime.map(|lifetime| Instant::now() + lifetime);
        let mut too_old = pin!(OptionFuture::from(age.map(|age| sleep(age).fuse())));
        let mut expired = pin!(OptionFuture::from(
            lifetime.map(|it| sleep(it + 2 * LINGER))
        ));
        let mut draining = pin!(goaway.cancelled().fuse());
        let (mut requests, mut linger) = (OpenRequests::default(), None);
        loop {
            let accepting = poll_fn(|context| {
                // It gets this one turn to send its GOAWAY, since its slot is already taken.
                if peer.connection.evicted.is_cancelled() {
                    connection.abrupt_shutdown(Reason::NO_ERROR);
                }
                let polled = connection.poll_accept(context);
                if !matches!(polled, Poll::Ready(Some(Ok(_)))) && meter.turn_is_used_up() {
                    requests.drain_all();
                }
                polled
            });
            tokio::select! {
                biased;
                accepted = accepting => match accepted {
                    Some(Ok((request, mut respond))) => match refusal(&request) {
                        None => {

                            let request = request.map(|body| requests.add(body));
                            handler.call(request, respond, peer);
                        }
                        Some(response) => {
                            handler.transport_error(Cause::NotGrpc.because(response.status()), peer.connection.peer);
                            let _ = respond.send_response(response, true);
                        }
                    },
                    Some(Err(error)) => return Err(Cause::Protocol.of_h2(&error)),
                    None => return Ok(()),
                },
                Some(()) = &mut too_old, if !too_old.is_terminated() => connection.graceful_shutdown(),
                Some(()) = &mut expired => return Ok(()),
                () = &mut draining => {
                    connection.graceful_shutdown();
                    linger = Some(Box::pin(sleep(LINGER)));
                }
                // GOAWAY waits for the answer to a ping, which an idle peer may never read.
                Some(()) = OptionFuture::from(linger.as_mut()) => {
                    if !connection.has_streams() && meter.delivered_by() < Instant::now() {
                        return Ok(());
                    }
                    linger = Some(Box::pin(sleep(LINGER)));
                }
                error = &mut peer_is_dead => return Err(Some(error)),
            }
        }
    }

    fn builder(&self) -> h2::server::Builder {
        let mut builder = h2::server::Builder::new();
        builder
            .max_concurrent_streams(MAX_STREAMS)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_window_size(self.stream_window.0 as u32)
            .max_frame_size(MAX_FRAME_BYTES)
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_send_buffer_size(SEND_BUFFER_BYTES)
            .max_concurrent_reset_streams(REMEMBERED_RESETS)
            .max_pending_accept_reset_streams(MAX_RESETS)
            .max_local_error_reset_streams(Some(MAX_RESETS));
        builder
    }

    /// Pings the peer, and returns when it has gone silent. On a slow link the answer queues behind
    /// other data, so any byte that arrives shows that the peer is alive (gRFC A8).
    async fn keep_alive(&self, pings: Option<PingPong>, meter: &Meter) -> TransportError {
        let Some(mut pings) = pings else {
            return pending().await;
        };
        loop {
            sleep(self.keepalive_interval).await;
            let (mut pong, mut since) = (pin!(pings.ping(Ping::opaque())), Instant::now());
            while timeout_at(since + self.keepalive_timeout, &mut pong)
                .await
                .is_err()
            {
                if meter.silent_since() <= since {
                    return Cause::Keepalive.because("no answer to a ping (--keepalive-timeout)");
                }
                since = meter.silent_since();
            }
        }
    }
}

async fn handshake<T>(
    cause: Cause,
    goaway: &CancellationToken,
    limit: Instant,
    step: impl Future<Output = T>,
) -> Result<T, Closed> {
    tokio::select! {
        done = timeout_at(limit, step) => {
            done.map_err(|_| Some(cause.because("it took too long (--handshake-timeout)")))
        }
        () = goaway.cancelled().then(|()| sleep(LINGER)) => Err(None),
    }
}

/// A request that is not gRPC gets an HTTP error, so that its client does not take a 200 for success.
fn refusal<B>(request: &Request<B>) -> Option<Response<()>> {
    let content_type = request
        .headers()
        .get(CONTENT_TYPE)
        .map_or(&[][..], |it| it.as_bytes());
    let media_type = content_type
        .split(|&byte| byte == b';')
        .next()
        .unwrap_or_default()
        .trim_ascii();
    let known = ["application/grpc", "application/grpc+proto"];
    let response = if !known
        .iter()
        .any(|it| media_type.eq_ignore_ascii_case(it.as_bytes()))
    {
        Response::builder().status(StatusCode::UNSUPPORTED_MEDIA_TYPE)
    } else if request.method() != Method::POST {
        Response::builder()
            .status(StatusCode::METHOD_NOT_ALLOWED)
            .header(ALLOW, "POST")
    } else {
        return None;
    };
    response.body(()).ok()
}
