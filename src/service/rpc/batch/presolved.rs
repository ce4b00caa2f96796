//! Solves a chunk's small packed grids side by side, ahead of their turns.

use std::{panic::catch_unwind, vec};

use crate::{
    service::rpc::solve::with_health,
    solver::{self, Grid, Route},
    wire::{decode::Problem, pb},
};

/// What has been found for each eligible grid, in order.
pub struct Presolved {
    min_healths: vec::IntoIter<Option<i64>>,
    routes: vec::IntoIter<Option<Route>>,
}

impl Presolved {
    /// The most that it holds for so many items, but for the moves of their routes.
    pub const fn memory(items: usize) -> usize {
        items * size_of::<Grid<'_>>() + solver::memory_together(items)
    }

    /// There are at most `count` problems. After a panic all are left to be solved one by one, so
    /// that the one at fault fails alone.
    pub fn solve<'a>(
        problems: impl Iterator<Item = &'a Problem<'a>> + Clone,
        count: usize,
    ) -> Self {
        let mut grids = Vec::with_capacity(count);
        grids.extend(
            problems
                .clone()
                .filter(|it| !it.with_route)
                .filter_map(eligible_grid),
        );
        let min_healths = catch_unwind(|| solver::min_healths_together(&grids)).unwrap_or_default();
        grids.clear();
        grids.extend(
            problems
                .filter(|it| it.with_route)
                .filter_map(eligible_grid),
        );
        let routes = catch_unwind(|| solver::routes_together(&grids)).unwrap_or_default();
        Self {
            min_healths: min_healths.into_iter(),
            routes: routes.into_iter(),
        }
    }

    /// The solution of the next problem, if it asks for no route and has been found.
    #[inline(always)]
    pub fn next_without_route(&mut self, problem: &Problem<'_>) -> Option<pb::Solution> {
        eligible_grid(problem).filter(|_| !problem.with_route)?;
        Some(pb::Solution {
            min_health: self.min_healths.next()??,
            route: None,
            table: None,
        })
    }

    /// The solution of the next problem, if it asks for a route and has been found.
    pub fn next_with_route(&mut self, problem: &Problem<'_>) -> Option<pb::Solution> {
        let grid = eligible_grid(problem).filter(|_| problem.with_route)?;
        let route = self.routes.next()??;
        let min_health = route.min_health();
        Some(pb::Solution {
            min_health,
            route: Some(with_health(route, grid)),
            table: None,
        })
    }
}

#[inline(always)]
fn eligible_grid<'a>(problem: &Problem<'a>) -> Option<Grid<'a>> {
    problem.packed().filter(|_| !problem.with_table)
}
