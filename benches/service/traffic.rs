//! Requests encoded ahead of time, and the loops that send them and check the answers.

use std::time::{Duration, Instant};

use bytes::Bytes;
use dungeon_solver::wire::pb::{self, batch_result::Outcome};
use futures_util::future::join_all;

use crate::{
    bare::{Connection, framed},
    common::Server,
    work::{Call, Work},
};

/// More distinct cells than a branch predictor can learn.
const POOL_CELLS: usize = 2_000_000;

/// Messages that a batch keeps on their way.
const BATCH_DEPTH: usize = 8;

pub struct Traffic {
    call: Call,
    /// Each message, and the answers to it.
    messages: Vec<(Bytes, Vec<pb::Solution>)>,
}

impl Traffic {
    pub fn new(work: Work) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let messages = (0..POOL_CELLS.div_ceil(work.cells_a_message())).map(|_| {
            let (encoded, answers) = work.message(&mut rng);
            (framed(0, &encoded), answers)
        });
        Self {
            call: work.call,
            messages: messages.collect(),
        }
    }

    /// Expects the floor's answer, which is always 1.
    pub fn unsolved(mut self) -> Self {
        let one = pb::Solution {
            min_health: 1,
            ..Default::default()
        };
        self.messages
            .iter_mut()
            .for_each(|(_, answers)| answers.fill(one.clone()));
        self
    }

    /// Keeps the server busy for about `time`, and returns how many grids it answered.
    pub async fn drive(&self, server: &Server, time: Duration) -> usize {
        let connection = Connection::open(server).await;
        let end = Instant::now() + time;
        let callers = match self.call {
            Call::Batch => return self.stream(&connection, end).await,
            Call::Unary { callers } | Call::Stack { callers } => callers,
        };
        let share = self.messages.len().div_ceil(callers);
        let callers = (0..callers).map(|nth| self.call_in_turn(&connection, nth * share, end));
        join_all(callers).await.iter().map(Vec::len).sum::<usize>() * self.messages[0].1.len()
    }

    /// Makes one call after another, and returns the time that each took.
    pub async fn call_in_turn(
        &self,
        connection: &Connection,
        first: usize,
        end: Instant,
    ) -> Vec<Duration> {
        let is_stack = matches!(self.call, Call::Stack { .. });
        let mut times = Vec::new();
        for (message, answers) in self.messages.iter().cycle().skip(first) {
            let start = Instant::now();
            if start >= end {
                break;
            }
            let mut call = connection
                .call(if is_stack { "SolveStack" } else { "Solve" })
                .await;
            call.upload.send_data(message.clone(), true).unwrap();
            if is_stack {
                let reply: pb::SolveStackResponse = call.next().await.unwrap().unwrap();
                assert!(
                    reply
                        .min_health
                        .iter()
                        .eq(answers.iter().map(|it| &it.min_health))
                );
            } else {
                let reply: pb::SolveResponse = call.next().await.unwrap().unwrap();
                assert_eq!(reply.solution.as_ref(), answers.first());
            }
            assert_eq!(call.next::<()>().await.unwrap(), None);
            times.push(start.elapsed());
        }
        times
    }

    async fn stream(&self, connection: &Connection, end: Instant) -> usize {
        let mut call = connection.call("SolveBatch").await;
        let mut messages = self.messages.iter().cycle();
        let mut expected = messages.clone().flat_map(|(_, answers)| answers);
        let mut sent = 0;
        let mut answered = 0;
        loop {
            while sent - answered < BATCH_DEPTH * self.messages[0].1.len() && Instant::now() < end {
                let (message, answers) = messages.next().unwrap();
                call.write(message.clone());
                sent += answers.len();
            }
            if answered == sent {
                return answered;
            }
            for result in call
                .next::<pb::SolveBatchResponse>()
                .await
                .unwrap()
                .unwrap()
                .results
            {
                let Some(Outcome::Solution(solution)) = &result.outcome else {
                    panic!("{result:?}")
                };
                assert_eq!(
                    (result.index, solution),
                    (answered as u64, expected.next().unwrap())
                );
                answered += 1;
            }
        }
    }
}
