//! A connection to one replica, and the calls on it.

use std::{error::Error, io, mem, pin::pin, sync::Arc, time::Duration};

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::time::{self, Instant, timeout_at};
use tonic::{
    Response, Status,
    body::Body,
    transport::{self, Endpoint},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tower::{ServiceExt, service_fn, util::BoxCloneSyncService};

use super::{
    CallError, CallResult, Target,
    liveness::{DEAD_AFTER, Monitored, PING_AFTER, Seen},
    replica::Replica,
    status::sanitize,
};
use crate::{parse::YEAR, wire::pb};

/// h2 ends a connection whose unread tiny frames cost more than half its window. They can cost
/// some 50 times the stream's window, so that stays small and the connection's is the largest.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
const STREAM_WINDOW: u32 = 1 << 20;

type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, transport::Error>;

#[derive(Clone)]
pub struct Client {
    pub transport: Transport,
    /// The longest that the server may be silent.
    pub timeout: Duration,
    seen: Arc<Mutex<Seen>>,
}

impl Client {
    /// Its connection is made on first use, and again whenever it breaks.
    pub fn new(target: &Target, replica: Replica) -> Self {
        let (metadata, timeout) = (target.metadata.clone(), target.timeout);
        // `Replica` does any TLS itself, because `Monitored` has to see the plain frames.
        let endpoint = Endpoint::from_static("http://localhost")
            .origin(
                replica
                    .origin()
                    .parse()
                    .expect("a scheme and an authority make a URI"),
            )
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_stream_window_size(STREAM_WINDOW)
            .http2_keep_alive_interval(PING_AFTER)
            // hyper would give up on a ping that is queued behind an upload. `Monitored` does not.
            .keep_alive_timeout(YEAR);
        let seen = Arc::new(Mutex::new(Seen {
            last_progress: Instant::now(),
            mismatch: None,
        }));
        let (shared, mut dialled) = (seen.clone(), false);
        let channel = endpoint.connect_with_connector_lazy(service_fn(move |_| {
            let dialling = replica.clone().dial(mem::replace(&mut dialled, true));
            let seen = shared.clone();
            async move {
                let too_slow = |_| io::Error::other("timed out while connecting");
                let socket = time::timeout(DEAD_AFTER, dialling)
                    .await
                    .map_err(too_slow)??;
                io::Result::Ok(TokioIo::new(Monitored::new(socket, seen)))
            }
        }));
        let with_metadata = channel.map_request(move |mut request: http::Request<Body>| {
            request.headers_mut().extend(metadata.clone());
            request
        });
        Self {
            transport: Transport::new(with_metadata.map_response(sanitize)),
            timeout,
            seen,
        }
    }

    pub(super) async fn info(&self) -> CallResult<pb::GetInfoResponse> {
        self.reply(self.stub().get_info(pb::GetInfoRequest {}))
            .await
    }

    pub(super) async fn health(&self) -> CallResult<ServingStatus> {
        let mut stub = HealthClient::new(self.transport.clone());
        Ok(self
            .reply(stub.check(HealthCheckRequest::default()))
            .await?
            .status())
    }

    pub(super) async fn limits(&self) -> CallResult<pb::Limits> {
        self.info()
            .await?
            .limits
            .ok_or_else(|| CallError::broken_contract("reported no limits"))
    }

    pub(super) fn stub(&self) -> pb::DungeonServiceClient<Transport> {
        // The server's own limits bound its replies, and its operator may raise them.
        pb::DungeonServiceClient::new(self.transport.clone()).max_decoding_message_size(usize::MAX)
    }

    /// Waits for a call's reply, unless the server falls silent.
    pub(super) async fn reply<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> CallResult<T> {
        let mut status = match self.unless_silent(Instant::now(), call).await? {
            Ok(reply) => return Ok(reply.into_inner()),
            Err(status) => status,
        };
        if let Some(why) = self
            .seen
            .lock()
            .mismatch
            .take()
            .filter(|_| status.source().is_some())
        {
            status = Status::unavailable(&why);
            status.set_source(Arc::new(io::Error::other(why)));
        }
        Err(status.into())
    }

    /// Waits for `event`, until a whole timeout after `since` has passed without progress.
    pub(super) async fn unless_silent<T>(
        &self,
        since: Instant,
        event: impl Future<Output = T>,
    ) -> CallResult<T> {
        let deadline = || since.max(self.seen.lock().last_progress) + self.timeout;
        let mut event = pin!(event);
        loop {
            match timeout_at(deadline(), &mut event).await {
                Ok(value) => return Ok(value),
                Err(_) if deadline() > Instant::now() => {}
                Err(_) => return Err(CallError::Silence(self.timeout)),
            }
        }
    }
}
