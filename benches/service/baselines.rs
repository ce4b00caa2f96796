//! The servers that the product is measured against: two on stock tonic, and one on bare h2.

use bytes::Bytes;
use dungeon_solver::wire::grpc;
use dungeon_solver::wire::pb::{
    self,
    batch_result::Outcome,
    dungeon_service_server::{DungeonService, DungeonServiceServer},
};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use h2::{RecvStream, server::SendResponse};
use tokio::net::TcpListener;
use tonic::{
    Request, Response, Status, Streaming,
    transport::{Server, server::TcpIncoming},
};

#[derive(Clone, Copy)]
pub enum Baseline {
    /// What one would write first: default settings, `rows`, and the textbook rolling row.
    Plain,
    /// The cost of the transport alone: wide windows and frames, packed cells, and no solving.
    Floor,
}

impl Baseline {
    pub async fn serve(self) {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        eprintln!("listening address={}", incoming.local_addr().unwrap());
        let mut server = match self {
            Self::Plain => Server::builder(),
            Self::Floor => Server::builder()
                .initial_stream_window_size(8 << 20)
                .initial_connection_window_size(1 << 30)
                .max_frame_size(256 << 10),
        };
        let router = server.add_service(DungeonServiceServer::new(self));
        router
            .serve_with_incoming(incoming.with_nodelay(Some(true)))
            .await
            .unwrap();
    }

    fn solution(self, grid: Option<pb::Grid>) -> pb::Solution {
        let min_health = match self {
            Self::Plain => textbook(&grid.unwrap_or_default().rows),
            Self::Floor => 1,
        };
        pb::Solution {
            min_health,
            ..pb::Solution::default()
        }
    }
}

/// The floor for a unary call: a task for each one, which reads its request and answers 1.
pub async fn serve_bare_h2() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    eprintln!("listening address={}", listener.local_addr().unwrap());
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).unwrap();
        tokio::spawn(async {
            let mut connection = h2::server::handshake(socket).await.unwrap();
            while let Some(Ok((request, respond))) = connection.accept().await {
                tokio::spawn(answer_one(request.into_body(), respond));
            }
        });
    }
}

async fn answer_one(
    mut body: RecvStream,
    mut respond: SendResponse<Bytes>,
) -> Result<(), h2::Error> {
    while let Some(data) = body.data().await {
        body.flow_control().release_capacity(data?.len())?;
    }
    let mut reply = respond.send_response(grpc::response(()), false)?;
    reply.send_data(Bytes::from_static(&[0, 0, 0, 0, 4, 0x0a, 2, 8, 1]), false)?;
    reply.send_trailers(grpc::ok_trailers())
}

fn textbook(rows: &[pb::Row]) -> i64 {
    let cols = rows[0].cells.len();
    let mut need = vec![i64::MAX; cols + 1];
    need[cols - 1] = 1;
    for row in rows.iter().rev() {
        for col in (0..cols).rev() {
            need[col] = (need[col].min(need[col + 1]) - i64::from(row.cells[col])).max(1);
        }
    }
    need[0]
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl DungeonService for Baseline {
    type SolveBatchStream = BoxStream<'static, Result<pb::SolveBatchResponse, Status>>;

    async fn solve(&self, request: Request<pb::SolveRequest>) -> Reply<pb::SolveResponse> {
        Ok(pb::SolveResponse {
            solution: Some(self.solution(request.into_inner().grid)),
        }
        .into())
    }

    async fn solve_batch(
        &self,
        request: Request<Streaming<pb::SolveBatchRequest>>,
    ) -> Reply<Self::SolveBatchStream> {
        let baseline = *self;
        let mut indices = 0..;
        let replies = request.into_inner().map_ok(move |message| {
            let results = message
                .items
                .into_iter()
                .zip(&mut indices)
                .map(|(item, index)| {
                    let outcome = Some(Outcome::Solution(baseline.solution(item.grid)));
                    pb::BatchResult {
                        index,
                        id: item.id,
                        outcome,
                    }
                });
            pb::SolveBatchResponse {
                results: results.collect(),
            }
        });
        Ok(replies.boxed().into())
    }

    async fn solve_stack(
        &self,
        _: Request<pb::SolveStackRequest>,
    ) -> Reply<pb::SolveStackResponse> {
        Err(Status::unimplemented("not measured"))
    }

    async fn solve_large(
        &self,
        _: Request<Streaming<pb::SolveLargeRequest>>,
    ) -> Reply<pb::SolveLargeResponse> {
        Err(Status::unimplemented("not measured"))
    }

    async fn get_info(&self, _: Request<pb::GetInfoRequest>) -> Reply<pb::GetInfoResponse> {
        Err(Status::unimplemented("not measured"))
    }
}
