//! A server that misbehaves in ways the real one cannot be made to. Its every answer is 7.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use dungeon_solver::wire::pb::{
    self,
    batch_result::Outcome,
    dungeon_service_server::{DungeonService, DungeonServiceServer},
};
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    io::{self, DuplexStream},
    net::TcpListener,
    runtime::Runtime,
};
use tonic::{
    Code, Request, Response, Status, Streaming,
    metadata::MetadataMap,
    transport::{Server, server::TcpIncoming},
};
use tonic_types::{ErrorDetails, StatusExt};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// Refuses this many calls as overloaded, with this pushback.
    Busy(usize, &'static str),
    Denies,
    NeverAnswers,
    /// Keeps each call waiting for this long, as a server that is short of memory does.
    Queues(Duration),
    /// Ends each batch `OK` after this many results.
    EndsEarly(usize),
    /// Ends each batch as `STALLED` after its first result.
    EndsIdleCalls,
    /// Gives each result the next one's index.
    Miscounts,
    /// Waits for this many items, then sends each result in a frame of its own.
    TinyFrames(usize),
}

/// When each solving call came, and with what metadata.
type Calls = Arc<Mutex<Vec<(Instant, MetadataMap)>>>;

pub struct Mock {
    pub address: String,
    pub calls: Calls,
    results: Arc<AtomicUsize>,
    _runtime: Runtime,
}

impl Mock {
    pub fn start(fault: Fault) -> Self {
        let runtime = Runtime::new().unwrap();
        let calls = Calls::default();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let results = Arc::new(AtomicUsize::new(0));
        let service = DungeonServiceServer::new(Service {
            fault,
            calls: calls.clone(),
            results: results.clone(),
        });
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        runtime.spawn(Server::builder().serve_with_incoming(service, incoming));
        Self {
            address,
            calls,
            results,
            _runtime: runtime,
        }
    }

    pub fn results_sent(&self) -> usize {
        self.results.load(Ordering::Relaxed)
    }

    pub fn call_times(&self) -> Vec<Instant> {
        self.calls
            .lock()
            .unwrap()
            .iter()
            .map(|call| call.0)
            .collect()
    }
}

/// A mock on the caller's runtime, where it shares a paused clock.
pub fn in_process(fault: Fault) -> DuplexStream {
    let (client, socket) = io::duplex(1 << 20);
    let service = Service {
        fault,
        calls: Calls::default(),
        results: Arc::default(),
    };
    let incoming = stream::iter([io::Result::Ok(socket)]).chain(stream::pending());
    tokio::spawn(
        Server::builder().serve_with_incoming(DungeonServiceServer::new(service), incoming),
    );
    client
}

struct Service {
    fault: Fault,
    calls: Calls,
    results: Arc<AtomicUsize>,
}

impl Service {
    async fn admit(&self, metadata: MetadataMap) -> Result<(), Status> {
        self.calls.lock().unwrap().push((Instant::now(), metadata));
        let calls = self.calls.lock().unwrap().len();
        match self.fault {
            Fault::Busy(refusals, pushback) if calls <= refusals => {
                let mut status = error(Code::Unavailable, "OVERLOADED", "busy");
                status
                    .metadata_mut()
                    .insert("grpc-retry-pushback-ms", pushback.parse().unwrap());
                Err(status)
            }
            Fault::Denies => Err(Status::permission_denied("go \x1b[2Jaway")),
            Fault::NeverAnswers => std::future::pending().await,
            Fault::Queues(wait) => {
                tokio::time::sleep(wait).await;
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn error(code: Code, reason: &str, message: &str) -> Status {
    Status::with_error_details(
        code,
        message,
        ErrorDetails::with_error_info(reason, "dungeon.v1", []),
    )
}

fn seven() -> pb::Solution {
    pb::Solution {
        min_health: 7,
        route: None,
        table: None,
    }
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl DungeonService for Service {
    type SolveBatchStream = BoxStream<'static, Result<pb::SolveBatchResponse, Status>>;

    async fn solve(&self, request: Request<pb::SolveRequest>) -> Reply<pb::SolveResponse> {
        self.admit(request.metadata().clone()).await?;
        Ok(Response::new(pb::SolveResponse {
            solution: Some(seven()),
        }))
    }

    async fn solve_batch(
        &self,
        request: Request<Streaming<pb::SolveBatchRequest>>,
    ) -> Reply<Self::SolveBatchStream> {
        self.admit(request.metadata().clone()).await?;
        let fault = self.fault;
        let items = request
            .into_inner()
            .map_ok(|message| stream::iter(message.items).map(Ok));
        let group = if let Fault::TinyFrames(items) = fault {
            items
        } else {
            1
        };
        let items = items.try_flatten().chunks(group).flat_map(stream::iter);
        let replies = items.enumerate().then(move |(index, item)| async move {
            if group > 1 {
                // tonic sends what it has whenever the stream has to wait.
                tokio::task::yield_now().await;
            }
            let index = index as u64 + u64::from(fault == Fault::Miscounts);
            let outcome = Some(Outcome::Solution(seven()));
            let results = vec![pb::BatchResult {
                index,
                id: String::new(),
                outcome,
            }];
            item.map(|_| pb::SolveBatchResponse { results })
        });
        if fault == Fault::EndsIdleCalls {
            let stalled = stream::iter([Err(error(Code::DeadlineExceeded, "STALLED", "idle"))]);
            return Ok(Response::new(replies.take(1).chain(stalled).boxed()));
        }
        let most = if let Fault::EndsEarly(results) = fault {
            results
        } else {
            usize::MAX
        };
        let results = self.results.clone();
        let count = move |_: &_| _ = results.fetch_add(1, Ordering::Relaxed);
        Ok(Response::new(replies.take(most).inspect(count).boxed()))
    }

    async fn solve_stack(
        &self,
        _: Request<pb::SolveStackRequest>,
    ) -> Reply<pb::SolveStackResponse> {
        Err(Status::unimplemented("not in the mock"))
    }

    async fn solve_large(
        &self,
        _: Request<Streaming<pb::SolveLargeRequest>>,
    ) -> Reply<pb::SolveLargeResponse> {
        Err(Status::unimplemented("not in the mock"))
    }

    async fn get_info(&self, _: Request<pb::GetInfoRequest>) -> Reply<pb::GetInfoResponse> {
        let limits = pb::Limits {
            max_message_bytes: 4 << 20,
            max_items_per_message: 1000,
            ..Default::default()
        };
        Ok(Response::new(pb::GetInfoResponse {
            limits: Some(limits),
            ..Default::default()
        }))
    }
}
