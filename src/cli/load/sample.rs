//! Requests that are encoded and solved beforehand, so that a call costs the client little.

use std::num::NonZeroU32;

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use http_body_util::Full;
use prost::Message;
use tonic::{Request, Status, body::Body, client::Grpc};
use tonic_prost::ProstCodec;
use tower::ServiceExt;

use super::Args;
use crate::{
    cli::{
        error::Error,
        random::{RandomCells, Size},
    },
    client::{Client, runs},
    solver::{self, Grid, GridBuf},
    wire::{
        grpc,
        pb::{self, batch_result::Outcome, dungeon_service_server::SERVICE_NAME},
    },
};

/// Enough distinct cells that the server's branch predictor cannot learn them.
const POOL_CELLS: u64 = 1 << 20;
const MOST_SAMPLES: u64 = 1 << 14;
/// The most cells or grids in one call, since its request is held in memory.
const MOST_CELLS: u64 = 1 << 28;
const MOST_GRIDS: u32 = 1 << 20;
/// The cells in a message of a good size: 1 MiB at the most.
const MESSAGE_CELLS: u64 = 1 << 18;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Rpc {
    /// Solve: one grid a call
    Solve,
    /// SolveBatch: one message of items a call
    Batch,
    /// SolveStack: many grids in one buffer
    Stack,
    /// SolveLarge: one grid a call, in bands
    Large,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Form {
    Packed,
    Rows,
}

impl Args {
    fn grids_per_call(&self) -> u32 {
        let filling = match self.call {
            Rpc::Batch | Rpc::Stack => (MESSAGE_CELLS / self.grids.size.cells()).clamp(1, 1000),
            Rpc::Solve | Rpc::Large => 1,
        };
        self.grids_per_call.map_or(filling as u32, NonZeroU32::get)
    }

    /// Refuses flags that do not go together.
    pub(super) fn check(&self) -> Result<(), Error> {
        let (call, size, grids) = (self.call, self.grids.size, self.grids_per_call());
        let min_size = self.min_size.unwrap_or(size);
        let mistake = if grids > 1 && matches!(call, Rpc::Solve | Rpc::Large) {
            "--grids-per-call needs --call batch or --call stack".into()
        } else if self.form == Form::Rows && matches!(call, Rpc::Stack | Rpc::Large) {
            "--form rows needs --call solve or --call batch".into()
        } else if min_size.rows > size.rows || min_size.cols > size.cols {
            format!("--min-size {min_size} is larger than --size {size}")
        } else if grids > MOST_GRIDS || size.cells().saturating_mul(grids.into()) > MOST_CELLS {
            format!(
                "a call may hold {MOST_GRIDS} grids and {MOST_CELLS} cells, not {grids} of {size}"
            )
        } else {
            return Ok(());
        };
        Err(Error::Usage(mistake))
    }

    pub(super) fn samples(&self, mut cells: RandomCells) -> Vec<Sample> {
        let count = POOL_CELLS.div_ceil(self.grids.size.cells() * u64::from(self.grids_per_call()));
        (0..count.min(MOST_SAMPLES))
            .map(|_| self.sample(&mut cells))
            .collect()
    }

    fn sample(&self, cells: &mut RandomCells) -> Sample {
        let (size, with_route) = (self.grids.size, self.route);
        let draw_one = |_| draw(cells.draw_size(self.min_size.unwrap_or(size), size), cells);
        let grids: Vec<_> = (0..self.grids_per_call()).map(draw_one).collect();
        let first = &grids[0];
        let messages = match self.call {
            Rpc::Solve => {
                let grid = Some(self.write(first));
                vec![grpc::encode(&pb::SolveRequest {
                    grid,
                    with_route,
                    with_table: false,
                })]
            }
            Rpc::Batch => {
                let item = |grid| pb::BatchItem {
                    grid,
                    with_route,
                    ..Default::default()
                };
                let items = grids
                    .iter()
                    .map(|grid| item(Some(self.write(grid))))
                    .collect();
                vec![grpc::encode(&pb::SolveBatchRequest { items })]
            }
            Rpc::Stack => vec![grpc::encode(&self.stack(&grids))],
            Rpc::Large => {
                let bands = runs(
                    first.rows as usize,
                    MESSAGE_CELLS as usize / first.cols as usize,
                );
                let bands = bands.rev().map(|rows| pb::SolveLargeRequest {
                    total_rows: first.rows,
                    first_row: rows.start as u32,
                    band: Some(first.band(rows)),
                    with_route,
                });
                bands.map(|band| grpc::encode(&band)).collect()
            }
        };
        let expected = grids
            .iter()
            .map(|grid| self.solve(grid.as_grid()))
            .collect();
        Sample {
            call: self.call,
            body: messages.concat().into(),
            expected,
        }
    }

    fn stack(&self, grids: &[pb::PackedGrid]) -> pb::SolveStackRequest {
        let cells = grids.iter().flat_map(|grid| &grid.cells).copied().collect();
        let mut all = pb::PackedGrid { cells, ..grids[0] };
        let (mut rows, mut cols) = (Vec::new(), Vec::new());
        if self
            .min_size
            .is_some_and(|min_size| min_size != self.grids.size)
        {
            (rows, cols) = grids.iter().map(|grid| (grid.rows, grid.cols)).unzip();
            (all.rows, all.cols) = (0, 0);
        }
        let (count, with_route) = (grids.len() as u32, self.route);
        pb::SolveStackRequest {
            count,
            grids: Some(all),
            rows,
            cols,
            with_route,
        }
    }

    fn write(&self, packed: &pb::PackedGrid) -> pb::Grid {
        let grid = packed.as_grid();
        let row = |row| pb::Row {
            cells: (0..grid.cols()).map(|col| grid.cell(row, col)).collect(),
        };
        match self.form {
            Form::Packed => pb::Grid {
                rows: Vec::new(),
                packed: Some(packed.clone()),
            },
            Form::Rows => pb::Grid {
                rows: (0..grid.rows()).map(row).collect(),
                packed: None,
            },
        }
    }

    fn solve(&self, grid: Grid<'_>) -> pb::Solution {
        let route = self
            .route
            .then(|| solver::route(grid))
            .map(|route| pb::Route {
                moves: route.moves().into(),
                health: match self.call {
                    Rpc::Stack | Rpc::Large => Vec::new(),
                    Rpc::Solve | Rpc::Batch => route.health(grid),
                },
            });
        pb::Solution {
            min_health: solver::min_health(grid),
            route,
            table: None,
        }
    }
}

fn draw(size: Size, cells: &mut RandomCells) -> pb::PackedGrid {
    let (rows, cols, cell_type) = (size.rows as usize, size.cols as usize, cells.cell_type());
    let mut bytes = Vec::with_capacity(rows * cols * cell_type.size());
    for _ in 0..rows * cols {
        bytes.extend_from_slice(&cells.draw().to_le_bytes()[..cell_type.size()]);
    }
    GridBuf::packed(rows, cols, cell_type, bytes)
        .expect("the cells fill the shape")
        .into()
}

/// One call's messages, and the right answers.
pub struct Sample {
    call: Rpc,
    body: Bytes,
    expected: Vec<pb::Solution>,
}

impl Sample {
    pub fn grids(&self) -> usize {
        self.expected.len()
    }

    /// Cuts a stack's moves into routes. The last takes all the rest, so that a surplus is wrong.
    fn unstack(&self, reply: &pb::SolveStackResponse) -> impl Iterator<Item = pb::Solution> {
        let mut rest = &reply.moves[..];
        reply
            .min_health
            .iter()
            .enumerate()
            .map(move |(index, &min_health)| {
                let route = self
                    .expected
                    .get(index)
                    .and_then(|right| right.route.as_ref());
                let route = route.map(|right| {
                    let length = if index + 1 == self.grids() {
                        rest.len()
                    } else {
                        right.moves.len()
                    };
                    let moves =
                        String::from_utf8_lossy(rest.split_off(..length).unwrap_or_default());
                    pb::Route {
                        moves: moves.into(),
                        health: Vec::new(),
                    }
                });
                pb::Solution {
                    min_health,
                    route,
                    table: None,
                }
            })
    }

    /// With too few answers or too many, none can be trusted.
    pub fn count_wrong(&self, answers: &[pb::Solution]) -> usize {
        if answers.len() != self.grids() {
            return self.grids();
        }
        answers
            .iter()
            .zip(&self.expected)
            .filter(|(answer, right)| answer != right)
            .count()
    }

    pub async fn call(&self, client: &Client) -> Result<Vec<pb::Solution>, Status> {
        match self.call {
            Rpc::Solve => {
                let replies = self.exchange::<pb::SolveResponse>(client, "Solve").await?;
                Ok(replies
                    .into_iter()
                    .filter_map(|reply| reply.solution)
                    .collect())
            }
            Rpc::Large => {
                let replies = self
                    .exchange::<pb::SolveLargeResponse>(client, "SolveLarge")
                    .await?;
                Ok(replies
                    .into_iter()
                    .filter_map(|reply| reply.solution)
                    .collect())
            }
            Rpc::Stack => {
                let replies = self.exchange(client, "SolveStack").await?;
                Ok(replies
                    .iter()
                    .flat_map(|reply| self.unstack(reply))
                    .collect())
            }
            Rpc::Batch => {
                let replies = self
                    .exchange::<pb::SolveBatchResponse>(client, "SolveBatch")
                    .await?;
                let results = replies.into_iter().flat_map(|reply| reply.results);
                let answer = |outcome| match outcome {
                    Outcome::Solution(solution) => Ok(solution),
                    Outcome::Error(error) => Err(Status::new(error.code.into(), error.message)),
                };
                results
                    .filter_map(|result| result.outcome)
                    .map(answer)
                    .collect()
            }
        }
    }

    /// On the wire every kind of call is a stream of messages each way.
    async fn exchange<M>(&self, client: &Client, method: &str) -> Result<Vec<M>, Status>
    where
        M: Message + Default + 'static,
    {
        // tonic's encoder would copy the body, which for a large grid costs more than solving it.
        let transport = client
            .transport
            .clone()
            .map_request(|request: http::Request<Body>| {
                request.map(|_| Body::new(Full::new(self.body.clone())))
            });
        let mut grpc = Grpc::new(transport).max_decoding_message_size(usize::MAX);
        grpc.ready()
            .await
            .map_err(|error| Status::from_error(error.into()))?;
        let path = format!("/{SERVICE_NAME}/{method}")
            .try_into()
            .expect("it is a path");
        let replies = grpc.streaming(Request::new(stream::empty::<()>()), path, ProstCodec::new());
        replies.await?.into_inner().try_collect().await
    }
}
