//! `SolveStack`.

use std::sync::Arc;

use bytes::Bytes;

use crate::{
    service::{Call, budget::Class, reply, workers::Cancel},
    solver::{self, Grid},
    wire::{
        Result,
        decode::{StackPlan, StackRequest},
        pb,
    },
};

/// What an answer takes at most: once in memory, and then as a varint of up to ten bytes.
const BYTES_PER_ANSWER: usize = 3 * size_of::<i64>();

/// How many grids of mixed shapes are sorted into lanes at a time.
const WINDOW: usize = 512;

pub async fn answer(call: &Arc<Call>, message: Bytes) -> Result<Bytes> {
    let unchecked = message.clone();
    // Checking a message is several times quicker than solving it.
    let checking = call.run(message.len() / 4, move |call, _| {
        StackRequest::decode(&unchecked)?.plan(&call.limits)
    });
    let plan = checking.await?;

    // The moves are held twice: as they are found, and encoded.
    let reply_bytes = plan.grids * BYTES_PER_ANSWER + 2 * plan.moves;
    let needed = plan.working_bytes + window_bytes(plan) + reply_bytes;
    let permit = call.acquire(Class::of_work(reply_bytes), needed).await?;
    let solving = call.run(message.len().max(reply_bytes), move |_, cancel| {
        Ok(reply::encode(
            &solve(&StackRequest::decode(&message)?, plan, cancel)?,
            permit,
        ))
    });
    solving
        .await
        .inspect(|_| call.solved(plan.grids, plan.cells))
}

/// What a window of grids holds while it is solved, with the moves of its routes.
fn window_bytes(plan: StackPlan) -> usize {
    let grids = plan.grids.min(WINDOW);
    let bytes = grids * size_of::<Grid<'_>>() + solver::memory_together(grids) + plan.moves;
    if plan.is_plain { 0 } else { bytes }
}

fn solve(
    request: &StackRequest<'_>,
    plan: StackPlan,
    cancel: &Cancel,
) -> Result<pb::SolveStackResponse> {
    let mut min_health = Vec::with_capacity(plan.grids);
    let mut moves = Vec::with_capacity(plan.moves);
    if let Some(stacks) = request.stacks(plan, Cancel::CELLS) {
        for stack in stacks {
            cancel.check()?;
            min_health.extend(solver::min_healths(stack));
        }
        return Ok(pb::SolveStackResponse { min_health, moves });
    }
    let mut grids = request.grids(plan);
    let mut window = Vec::with_capacity(plan.grids.min(WINDOW));
    while min_health.len() < plan.grids {
        window.clear();
        window.extend(grids.by_ref().take(WINDOW));
        if request.with_route {
            for (route, &grid) in solver::routes_together(&window).into_iter().zip(&window) {
                cancel.check()?;
                let route = route.unwrap_or_else(|| solver::route(grid));
                min_health.push(route.min_health());
                moves.extend(route.moves().as_bytes());
            }
        } else {
            for (answer, &grid) in solver::min_healths_together(&window)
                .into_iter()
                .zip(&window)
            {
                cancel.check()?;
                min_health.push(answer.unwrap_or_else(|| solver::min_health(grid)));
            }
        }
    }
    Ok(pb::SolveStackResponse { min_health, moves })
}
