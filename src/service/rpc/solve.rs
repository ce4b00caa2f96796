//! `Solve`, and the solving of one grid that the batch shares.

use std::sync::Arc;

use bytes::Bytes;

use crate::{
    service::{
        Call,
        budget::{Class, Permit},
        reply::{FRAMING_BYTES, Writer},
        workers::Cancel,
    },
    solver::{self, Grid, Route, Sweep},
    wire::{
        Error, Result,
        decode::{Item, Problem},
        pb,
    },
};

pub async fn answer(call: &Arc<Call>, message: Bytes) -> Result<Bytes> {
    let mut permit = None;
    loop {
        let request = message.clone();
        let solving = move |call: &_, cancel: &_| attempt(call, &request, permit, cancel);
        match call.run(message.len(), solving).await? {
            Attempt::Answered(reply) => return Ok(reply),
            Attempt::Needs(class, bytes) => {
                permit = Some(call.acquire(class, bytes).await?);
            }
        }
    }
}

/// The memory that a grid needs is known only once it is decoded. That memory is nearly always
/// available, so one job decodes and solves. If it is not, the call waits for it and starts again.
enum Attempt {
    Answered(Bytes),
    Needs(Class, usize),
}

fn attempt(
    call: &Call,
    message: &[u8],
    permit: Option<Permit>,
    cancel: &Cancel,
) -> Result<Attempt> {
    let problem = Item::solve_request(message)?.problem(&call.limits)?;
    let reply_bytes = reply_bytes(&problem);
    let class = Class::of_work(reply_bytes);
    let needed = working_bytes(&problem) + reply_bytes;
    let permit = permit.or_else(|| call.try_acquire(class, needed));
    let Some(permit) = permit else {
        return Ok(Attempt::Needs(class, needed));
    };
    let mut reply = Writer::with_capacity(reply_bytes);
    reply.solve_response(&solution(&problem, &mut Vec::new(), cancel)?);
    call.solved(1, problem.rows * problem.cols);
    Ok(Attempt::Answered(reply.finish(permit)))
}

/// The memory held while a problem is being solved, and until its solution is encoded.
#[inline]
pub fn working_bytes(problem: &Problem<'_>) -> usize {
    let sweep = Sweep::memory(problem.rows, problem.cols, problem.with_route);
    let (route, table) = numbers(problem);
    problem.scratch_bytes() + sweep + (route + table) * size_of::<i64>()
}

/// The most that a problem's solution takes once it is encoded.
#[inline]
pub fn reply_bytes(problem: &Problem<'_>) -> usize {
    let (route, table) = numbers(problem);
    if route + table == 0 {
        return FRAMING_BYTES;
    }
    // No need or health is more than the range of a cell for each room of a route.
    let bits = (problem.rows + problem.cols).ilog2() as usize + 1 + 8 * problem.cell_type().size();
    // A route also has a letter for each room.
    2 * FRAMING_BYTES + (route + table) * bits.div_ceil(7) + route
}

/// How many numbers a problem's route has, and its table.
#[inline]
fn numbers(
    &Problem {
        rows,
        cols,
        with_route,
        with_table,
        ..
    }: &Problem<'_>,
) -> (usize, usize) {
    (
        if with_route { rows + cols - 1 } else { 0 },
        if with_table { rows * cols } else { 0 },
    )
}

#[inline(always)]
pub fn solution(
    problem: &Problem<'_>,
    scratch: &mut Vec<u8>,
    cancel: &Cancel,
) -> Result<pb::Solution> {
    let grid = problem.grid(scratch)?;
    let (min_health, route) = if problem.rows * problem.cols > Cancel::CELLS {
        let mut sweep = Sweep::new(problem.rows, problem.cols, problem.with_route)?;
        feed(&mut sweep, grid, cancel)?;
        (sweep.min_health().ok_or(Error::Panic)?, sweep.route())
    } else if problem.with_route {
        let route = solver::route(grid);
        (route.min_health(), Some(route))
    } else {
        (solver::min_health(grid), None)
    };
    let route = route.map(|route| with_health(route, grid));
    let table = problem.with_table.then(|| pb::Table {
        rows: problem.rows as u32,
        cols: problem.cols as u32,
        needs: solver::table(grid),
    });
    Ok(pb::Solution {
        min_health,
        route,
        table,
    })
}

pub fn with_health(route: Route, grid: Grid<'_>) -> pb::Route {
    pb::Route {
        health: route.health(grid),
        moves: route.into_moves(),
    }
}

/// Feeds a band that fits the sweep, in slices, so that the work can be stopped between them.
pub fn feed(sweep: &mut Sweep, band: Grid<'_>, cancel: &Cancel) -> Result<()> {
    // Whole strips keep every lane of the kernel busy.
    let height = Cancel::CELLS.div_ceil(band.cols()).next_multiple_of(64);
    for end in (1..=band.rows()).rev().step_by(height) {
        cancel.check()?;
        sweep.feed(band.band(end.saturating_sub(height)..end))?;
    }
    Ok(())
}
