//! One prepared call: sending it, and checking its answers.

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use http_body_util::Full;
use prost::Message;
use tonic::{Request, Status, body::Body, client::Grpc};
use tonic_prost::ProstCodec;
use tower::ServiceExt;

use crate::{
    client::Client,
    wire::pb::{self, batch_result::Outcome, dungeon_service_server::SERVICE_NAME},
};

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

/// One call's messages, and the right answers.
pub struct Sample {
    pub rpc: Rpc,
    pub body: Bytes,
    pub expected: Vec<pb::Solution>,
}

impl Sample {
    pub fn grids(&self) -> usize {
        self.expected.len()
    }

    /// Cuts a stack's moves into routes. The last takes all the rest, so that a surplus is wrong.
    fn unstack(&self, reply: &pb::SolveStackResponse) -> Vec<pb::Solution> {
        let mut rest = &reply.moves[..];
        let mut solutions = Vec::with_capacity(reply.min_health.len());
        for (index, &min_health) in reply.min_health.iter().enumerate() {
            let mut solution = pb::Solution {
                min_health,
                ..Default::default()
            };
            if let Some(expected) = self.expected.get(index)
                && let Some(route) = &expected.route
            {
                let is_last = index + 1 == self.grids();
                let length = if is_last {
                    rest.len()
                } else {
                    route.moves.len()
                };
                let moves = rest.split_off(..length).unwrap_or_default();
                solution.route = Some(pb::Route {
                    moves: String::from_utf8_lossy(moves).into(),
                    health: Vec::new(),
                });
            }
            solutions.push(solution);
        }
        solutions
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

    pub async fn send(&self, client: &Client) -> Result<Vec<pb::Solution>, Status> {
        let mut answers = Vec::new();
        match self.rpc {
            Rpc::Solve => {
                let replies: Vec<pb::SolveResponse> = self.exchange(client, "Solve").await?;
                answers.extend(replies.into_iter().filter_map(|reply| reply.solution));
            }
            Rpc::Large => {
                let replies: Vec<pb::SolveLargeResponse> =
                    self.exchange(client, "SolveLarge").await?;
                answers.extend(replies.into_iter().filter_map(|reply| reply.solution));
            }
            Rpc::Stack => {
                for reply in self.exchange(client, "SolveStack").await? {
                    answers.append(&mut self.unstack(&reply));
                }
            }
            Rpc::Batch => {
                let replies: Vec<pb::SolveBatchResponse> =
                    self.exchange(client, "SolveBatch").await?;
                for result in replies.into_iter().flat_map(|reply| reply.results) {
                    match result.outcome {
                        Some(Outcome::Solution(solution)) => answers.push(solution),
                        Some(Outcome::Error(error)) => {
                            return Err(Status::new(error.code.into(), error.message));
                        }
                        None => {}
                    }
                }
            }
        }
        Ok(answers)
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
