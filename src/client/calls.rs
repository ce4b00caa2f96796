//! A connection to one replica, and the calls on it.

use std::{io, mem, pin::pin, sync::Arc, time::Duration};

use http::header::{SERVER, VIA};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::time::{self, Instant, timeout_at};
use tonic::{
    Response, Status,
    body::Body,
    transport::{self, Channel, Endpoint},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tower::{ServiceExt, service_fn, util::BoxCloneSyncService};

use super::{
    CallError, CallResult, Target,
    liveness::{DEAD_AFTER, Monitored, PING_AFTER, Peer},
    replica::Replica,
    sanitize::sanitize,
};
use crate::{parse::YEAR, wire::pb};

/// h2 ends a connection whose unread tiny frames cost more than half its window. They can cost
/// some 50 times the stream's window, so that stays small and the connection's is the largest.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
const STREAM_WINDOW: u32 = 1 << 20;

const WRONG_PEER_HINT: &str = "the connection closed before any answer; check that this is the \
    server's gRPC port and not its admin port, that TLS is on at both ends or neither (--ca-cert), \
    and that the server is not stopping or full";

type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, transport::Error>;

#[derive(Clone)]
pub struct Client {
    pub transport: Transport,
    /// The longest that the server may be silent.
    pub timeout: Duration,
    /// How long a call may stand still on a server that answers pings, if longer than `timeout`.
    pub(super) queue_timeout: Duration,
    peer: Arc<Mutex<Peer>>,
}

impl Client {
    /// Its connection is made on first use, and again whenever it breaks.
    pub fn new(target: &Target, replica: Replica) -> Self {
        let peer = Arc::new(Mutex::new(Peer::new()));
        let metadata = target.metadata.clone();
        let add_metadata = move |mut request: http::Request<Body>| {
            request.headers_mut().extend(metadata.clone());
            request
        };
        let replying_peer = peer.clone();
        let notice_proxy = move |response: http::Response<Body>| {
            // Our server sends neither header.
            if response.headers().contains_key(SERVER) || response.headers().contains_key(VIA) {
                replying_peer.lock().is_proxy = true;
            }
            response
        };
        let transport = channel(replica, target.timeout, peer.clone())
            .map_request(add_metadata)
            .map_response(notice_proxy)
            .map_response(sanitize);
        Self {
            transport: Transport::new(transport),
            timeout: target.timeout,
            queue_timeout: Duration::ZERO,
            peer,
        }
    }

    pub(super) async fn info(&self) -> CallResult<pb::GetInfoResponse> {
        let mut stub = self.stub();
        self.first_reply(stub.get_info(pb::GetInfoRequest {})).await
    }

    pub(super) async fn health(&self) -> CallResult<ServingStatus> {
        let mut stub = HealthClient::new(self.transport.clone());
        let call = stub.check(HealthCheckRequest::default());
        Ok(self.first_reply(call).await?.status())
    }

    pub(super) async fn limits(&self) -> CallResult<pb::Limits> {
        let limits = self.info().await?.limits;
        limits.ok_or_else(|| CallError::broken_contract("reported no limits"))
    }

    pub(super) fn stub(&self) -> pb::DungeonServiceClient<Transport> {
        // The server's own limits bound its replies, and its operator may raise them.
        pb::DungeonServiceClient::new(self.transport.clone()).max_decoding_message_size(usize::MAX)
    }

    /// Waits for a call's reply, unless the call stalls.
    pub(super) async fn reply<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> CallResult<T> {
        let reply = self.unless_stalled(Instant::now(), call).await??;
        Ok(reply.into_inner())
    }

    /// Waits for the reply to a call that opens a connection. If the connection breaks, the peer
    /// may be no gRPC server at all, and hyper's own error would not suggest that.
    async fn first_reply<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> CallResult<T> {
        let reply = self.reply(call).await;
        let mut peer = self.peer.lock();
        match reply {
            Err(error) if error.is_broken_connection() && peer.was_reached => {
                let cause = peer.socket_error.take();
                let cause = cause.unwrap_or_else(|| WRONG_PEER_HINT.into());
                let mut status = Status::unavailable(&cause);
                // With a source, it still counts as a broken connection.
                status.set_source(Arc::new(io::Error::other(cause)));
                Err(status.into())
            }
            reply => reply,
        }
    }

    /// Waits for `event`, for as long as calls make progress or are queued on a live server.
    /// Time before `since` does not count.
    pub(super) async fn unless_stalled<T>(
        &self,
        since: Instant,
        event: impl Future<Output = T>,
    ) -> CallResult<T> {
        let mut event = pin!(event);
        loop {
            if let Ok(value) = timeout_at(self.deadline(since).at, &mut event).await {
                return Ok(value);
            }
            // The socket may have moved the deadline meanwhile.
            let deadline = self.deadline(since);
            if deadline.at <= Instant::now() {
                return Err(deadline.error);
            }
        }
    }

    /// The deadline of a wait that began at `since`.
    fn deadline(&self, since: Instant) -> Deadline {
        let peer = self.peer.lock();
        let still_since = since.max(peer.last_progress);
        let may_be_queued = self.queue_timeout > self.timeout && !peer.is_proxy;
        if !may_be_queued {
            return Deadline {
                at: still_since + self.timeout,
                error: CallError::Silence(self.timeout),
            };
        }
        let frozen = Deadline {
            at: since.max(peer.last_sign_of_life) + self.timeout,
            error: CallError::Silence(self.timeout),
        };
        let queued = Deadline {
            at: still_since + self.queue_timeout,
            error: CallError::Queued(self.queue_timeout),
        };
        if frozen.at <= queued.at {
            frozen
        } else {
            queued
        }
    }
}

/// When a wait is to fail if nothing more happens, and with what error.
struct Deadline {
    at: Instant,
    error: CallError,
}

fn channel(replica: Replica, timeout: Duration, peer: Arc<Mutex<Peer>>) -> Channel {
    // `Replica` does any TLS itself, because `Monitored` has to see the plain frames.
    let endpoint = Endpoint::from_static("http://localhost")
        .origin(replica.origin())
        .initial_connection_window_size(CONNECTION_WINDOW)
        .initial_stream_window_size(STREAM_WINDOW)
        // A live server must have the time to answer a ping before the timeout.
        .http2_keep_alive_interval(PING_AFTER.min(timeout / 3))
        // hyper would give up on a ping that is queued behind an upload. `Monitored` does not.
        .keep_alive_timeout(YEAR);
    let mut has_dialled = false;
    endpoint.connect_with_connector_lazy(service_fn(move |_| {
        let is_redial = mem::replace(&mut has_dialled, true);
        let dialling = time::timeout(DEAD_AFTER, replica.clone().dial(is_redial));
        let peer = peer.clone();
        async move {
            let Ok(socket) = dialling.await else {
                return Err(io::Error::other("timed out while connecting"));
            };
            Ok(TokioIo::new(Monitored::new(socket?, peer)))
        }
    }))
}
