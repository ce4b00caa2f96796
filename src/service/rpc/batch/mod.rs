//! `SolveBatch`: each message is cut into chunks, which are solved side by side and answered in
//! order. Nothing moves unless the reply is polled, so a slow reader slows the whole pipeline.

mod chunk;
mod intake;
mod presolved;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::OwnedSemaphorePermit;

use self::{
    chunk::{Checked, Chunk},
    intake::{Intake, Permits},
    presolved::Presolved,
};
use super::solve;
use crate::{
    service::{Call, codec::Messages, reply::Writer, workers::Cancel},
    wire::{Error, Result, decode::Problem, pb},
};

/// The most chunks of one stream that are solved at once.
const MAX_PARALLEL_CHUNKS: usize = 8;

pub fn answer(call: Arc<Call>, messages: Messages) -> impl Stream<Item = Result<Bytes>> {
    // One more than can run, so that the next message is read meanwhile.
    let in_flight = call.workers.threads.min(MAX_PARALLEL_CHUNKS) + 1;
    let intake = Intake::new(call.clone(), messages);
    stream::try_unfold(intake, Intake::next)
        // An error takes its turn like a chunk, so the items before it are answered.
        .map(move |chunk| answer_chunk(call.clone(), chunk))
        .buffered(in_flight)
        .map_ok(|(reply, _quota)| reply)
}

/// Gives the encoded reply, and the quota that it holds until the host takes it.
async fn answer_chunk(
    call: Arc<Call>,
    chunk: Result<(Chunk, Permits)>,
) -> Result<(Bytes, OwnedSemaphorePermit)> {
    let (chunk, Permits { work, quota }) = chunk?;
    let size = chunk.size;
    let bytes = size.encoded_bytes + size.working_bytes + size.reply_bytes;
    let solving = call.run(bytes, move |call, cancel| {
        let mut scratch = Vec::new();
        let solve = |problem: &Problem<'_>| solve::solution(problem, &mut scratch, cancel);
        let reply = solve_chunk(call, chunk, cancel, solve)?;
        Ok((reply.finish(work), quota))
    });
    solving.await
}

fn solve_chunk(
    call: &Call,
    chunk: Chunk,
    cancel: &Cancel,
    solve: impl FnMut(&Problem<'_>) -> Result<pb::Solution>,
) -> Result<Writer> {
    let reply = Writer::with_capacity(chunk.size.reply_bytes);
    let first_index = chunk.first_index;
    chunk.unpack(|items| solve_items(call, items, first_index, reply, cancel, solve))
}

fn solve_items(
    call: &Call,
    items: &[Checked<'_>],
    first_index: u64,
    mut reply: Writer,
    cancel: &Cancel,
    mut solve: impl FnMut(&Problem<'_>) -> Result<pb::Solution>,
) -> Result<Writer> {
    let problems = items.iter().flat_map(|item| &item.problem);
    let mut presolved = Presolved::solve(problems, items.len());

    let mut grids = 0;
    let mut cells = 0;
    for (Checked { id, problem }, index) in items.iter().zip(first_index..) {
        let mut fail = |error: &Error| {
            call.item_failed(error.reason());
            reply.batch_result(index, id, Err(&error.to_item_error(call.cites_flags)));
        };
        let problem = match problem {
            Ok(problem) => problem,
            Err(error) => {
                fail(error);
                continue;
            }
        };
        if let Some(solution) = presolved.next_without_route(problem) {
            reply.batch_result(index, id, Ok(&solution));
        } else {
            let solving = || {
                presolved
                    .next_with_route(problem)
                    .map_or_else(|| solve(problem), Ok)
            };
            let solved = catch_unwind(AssertUnwindSafe(solving)).unwrap_or(Err(Error::Panic));
            cancel.check()?;
            match solved {
                Ok(solution) => reply.batch_result(index, id, Ok(&solution)),
                Err(error) => {
                    fail(&error);
                    continue;
                }
            }
        }
        grids += 1;
        cells += problem.rows * problem.cols;
    }
    cancel.check()?;
    call.solved(grids, cells);
    Ok(reply)
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::{chunk::Uncut, *};
    use crate::{
        service::budget::Permit,
        solver::GridBuf,
        wire::{grpc::Prefix, pb::batch_result::Outcome},
    };

    fn chunks(call: &Call, message: &[u8]) -> Vec<Chunk> {
        let mut uncut = Uncut::new(message.to_vec().into(), 0, &call.limits).unwrap();
        std::iter::from_fn(|| (!uncut.is_empty()).then(|| uncut.cut(call).unwrap())).collect()
    }

    /// Items that are solved together, alone or not at all, in any order, with the longest numbers.
    #[test]
    fn every_item_gets_its_own_solution_within_the_bytes_set_aside() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let item = |_| {
            let (rows, cols) = (rng.usize(1..30), rng.usize(1..30));
            let kinds = [
                -128..=-128,
                127..=127,
                -900..=900,
                -32768..=-32768,
                i32::MIN..=i32::MIN,
            ];
            let kind = rng.choice(kinds).unwrap();
            let cells: Vec<_> = (0..rows * cols).map(|_| rng.i32(kind.clone())).collect();
            let packed = GridBuf::from_cells(rows, cols, &cells).unwrap().into();
            let grid = (rng.u8(..50) > 0).then(|| pb::Grid {
                rows: vec![],
                packed: Some(packed),
            });
            let with_route = rng.bool();
            let with_table = rng.u8(..50) == 0;
            pb::BatchItem {
                grid,
                with_route,
                with_table,
                id: "x".repeat(rng.usize(..3)),
            }
        };
        let message = pb::SolveBatchRequest {
            items: (0..2000).map(item).collect(),
        }
        .encode_to_vec();
        let call = Call::for_test();
        let cancel = Cancel::default();
        let mut alone = 0;
        let solve = |problem: &Problem<'_>| solve::solution(problem, &mut Vec::new(), &cancel);
        let pairs = chunks(&call, &message)
            .into_iter()
            .zip(chunks(&call, &message));
        for (chunk, twin) in pairs {
            let reply = solve_chunk(&call, chunk, &cancel, |problem| {
                alone += 1;
                solve(problem)
            });
            let reply = reply
                .unwrap()
                .finish(Permit::Unmetered)
                .slice(Prefix::BYTES..);
            assert!(reply.len() <= twin.size.reply_bytes);
            let results = pb::SolveBatchResponse::decode(reply).unwrap().results;
            let outcome = |item: &Checked<'_>| {
                Some(match &item.problem {
                    Ok(problem) => Outcome::Solution(solve(problem).unwrap()),
                    Err(error) => Outcome::Error(error.to_item_error(false)),
                })
            };
            let expected: Vec<_> = twin
                .unpack(|items| Ok(items.iter().map(outcome).collect()))
                .unwrap();
            assert!(
                results
                    .into_iter()
                    .map(|result| result.outcome)
                    .eq(expected)
            );
        }
        assert!((400..1600).contains(&alone), "{alone} were solved alone");
    }

    #[test]
    fn a_panic_fails_its_item_alone() {
        let item = |cols| {
            let grid = pb::Grid {
                rows: vec![pb::Row {
                    cells: vec![-1; cols],
                }],
                packed: None,
            };
            pb::BatchItem {
                grid: Some(grid),
                ..Default::default()
            }
        };
        let message = pb::SolveBatchRequest {
            items: [1, 2, 3].map(item).into(),
        }
        .encode_to_vec();
        let call = Call::for_test();
        let cancel = Cancel::default();
        let chunk = chunks(&call, &message).remove(0);
        let reply = solve_chunk(&call, chunk, &cancel, |problem| {
            assert_ne!(problem.cols, 2, "a fault");
            solve::solution(problem, &mut Vec::new(), &cancel)
        });
        let reply = reply.unwrap().finish(Permit::Unmetered);
        let results = pb::SolveBatchResponse::decode(&reply[Prefix::BYTES..])
            .unwrap()
            .results;
        let outcomes = results
            .into_iter()
            .map(|result| match result.outcome.unwrap() {
                Outcome::Solution(solution) => solution.min_health.to_string(),
                Outcome::Error(error) => format!("{} {}", error.code, error.reason),
            });
        assert_eq!(outcomes.collect::<Vec<_>>(), ["2", "13 PANIC", "4"]);
    }
}
