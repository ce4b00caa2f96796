//! Many small grids of any shapes: the plain rolling row, with a different grid in each 16-bit lane.
//!
//! To a wavefront a small grid is mostly edge. Here grids of like shape are laid over each other
//! with their last rooms together, and the row is rolled over all of them at once. The lane of a
//! smaller grid runs on past its left edge and its top, but no room depends on what lies there.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;

use super::lanes::{Lane, step, suits_16_bits};
use super::overlay::{Heads, LANES, MAX_WIDTH, Overlay};
use super::tiles::{BLOCK, Tile};
use super::{Grid, Kernel, Route};

/// The longest side of a grid that is solved here. Longer ones fill a wavefront well enough.
const MAX_SIDE: usize = MAX_WIDTH / size_of::<i16>();

/// The same for a grid whose route is wanted, which bounds the memory for directions.
const MAX_ROUTE_SIDE: usize = 64;
const PLACES: usize = MAX_ROUTE_SIDE * MAX_ROUTE_SIDE;

/// A group is worth rolling if its cells fill one in so many of the places that its lanes pass.
const LEAST_FILL: usize = 4;

impl Kernel {
    /// See [`min_healths_together`](super::min_healths_together).
    pub fn min_healths_together(self, grids: &[Grid<'_>]) -> Vec<Option<i64>> {
        self.solve_in_groups(grids, false, |group, found| {
            (0..group.grids.len()).for_each(|lane| found(lane, group.min_health(lane)));
        })
    }

    /// See [`routes_together`](super::routes_together).
    pub fn routes_together(self, grids: &[Grid<'_>]) -> Vec<Option<Route>> {
        self.solve_in_groups(grids, true, |group, found| {
            let moves = group.follow_directions();
            for (lane, (grid, moves)) in group.grids.iter().zip(&moves).enumerate() {
                let moves = &moves[..grid.rows() + grid.cols() - 2];
                let route = |min_health| Route::new(min_health, grid.cols(), moves.to_vec());
                found(lane, group.min_health(lane).map(route));
            }
        })
    }

    /// Rolls each group, and has `read` report what it finds for each lane.
    fn solve_in_groups<T: Clone>(
        self,
        grids: &[Grid<'_>],
        with_route: bool,
        read: impl Fn(&Group<'_>, &mut dyn FnMut(usize, Option<T>)),
    ) -> Vec<Option<T>> {
        let mut answers = vec![None; grids.len()];
        let order = by_shape(grids, if with_route { MAX_ROUTE_SIDE } else { MAX_SIDE });
        let lanes = self.kernels.lanes_16();
        if order.len() * LEAST_FILL < lanes {
            return answers;
        }
        let mut group = Group::new(with_route);
        let index = |key: &u64| *key as u32 as usize;
        let of_one_type = order.chunk_by(|a, b| a >> 56 == b >> 56);
        for keys in of_one_type.flat_map(|keys| keys.chunks(lanes)) {
            if group.fill(keys.iter().map(|key| grids[index(key)]), lanes) {
                self.kernels.roll_group(&mut group);
                read(&group, &mut |lane, answer| {
                    answers[index(&keys[lane])] = answer
                });
            }
        }
        answers
    }
}

/// An upper bound on the bytes that solving so many grids together allocates, but for their moves.
pub const fn memory_together(grids: usize) -> usize {
    let group = PLACES * size_of::<u16>() + LANES * size_of::<Grid<'_>>();
    group + grids * (size_of::<u64>() + size_of::<Option<Route>>())
}

/// Sorts the grids that suit by cell size, blocks in a row, and height. Those are the high bytes of
/// each key, and the low half is the grid's index.
fn by_shape(grids: &[Grid<'_>], max_side: usize) -> Vec<u64> {
    let mut keys = Vec::with_capacity(grids.len());
    for (&grid, index) in grids.iter().zip(0..u32::MAX) {
        if grid.rows().max(grid.cols()) <= max_side && suits_16_bits(grid) {
            let shape = [grid.cell_type().size(), blocks_in_row(grid), grid.rows(), 0];
            let shape = u32::from_be_bytes(shape.map(|part| part as u8));
            keys.push(u64::from(shape) << 32 | u64::from(index));
        }
    }
    keys.sort_unstable();
    keys
}

fn blocks_in_row(grid: Grid<'_>) -> usize {
    (grid.cols() * grid.cell_type().size()).div_ceil(BLOCK)
}

/// A grid a lane, all of one cell type, and what rolling them has found.
pub(super) struct Group<'a> {
    pub(super) grids: Vec<Grid<'a>>,
    /// The height of the tallest, and the cells in a row of the widest, rounded up to whole blocks.
    rows: usize,
    cols: usize,
    heads: Heads,
    /// The debt of each grid's first room, or a wall if its lane has saturated.
    debts: [i16; LANES],
    /// For each place, counted from the last room, a bit for each lane that goes down from it.
    pub(super) directions: Option<Box<[u16; PLACES]>>,
}

impl<'a> Group<'a> {
    fn new(with_route: bool) -> Self {
        let directions = with_route.then(|| Box::new([0; PLACES]));
        let grids = Vec::with_capacity(LANES);
        let heads = [[0; 2 * MAX_WIDTH]; LANES];
        Self {
            grids,
            rows: 0,
            cols: 0,
            heads,
            debts: [0; LANES],
            directions,
        }
    }

    /// Takes the next grids, and tells whether they are worth rolling together.
    fn fill(&mut self, grids: impl Iterator<Item = Grid<'a>>, lanes: usize) -> bool {
        self.grids.clear();
        self.grids.extend(grids);
        let mut rows = 0;
        let mut blocks = 0;
        let mut cells = 0;
        for &grid in &self.grids {
            (rows, blocks) = (rows.max(grid.rows()), blocks.max(blocks_in_row(grid)));
            cells += grid.rows() * grid.cols();
        }
        (self.rows, self.cols) = (rows, blocks * BLOCK / self.grids[0].cell_type().size());
        cells * LEAST_FILL >= lanes * self.rows * self.cols
    }

    /// Rolls one row of debts a lane up through every grid.
    #[inline(always)]
    pub(super) fn roll<S: Simd, V, const SIZE: usize, const WITH_ROUTE: bool>(&mut self, simd: S)
    where
        V: SimdInt<S, Element = i16>,
    {
        let wall = V::splat(simd, i16::WALL);
        let width = self.cols * SIZE;
        let mut debts = [wall; MAX_SIDE];
        let mut highest = V::splat(simd, i16::ZERO);
        // The way out is to the right of the last room.
        let mut right = V::splat(simd, i16::ZERO);
        let mut overlay = Overlay::new(&self.grids, width, &mut self.heads);
        let height = |lane| {
            self.grids
                .get(lane)
                .map_or(0, |grid: &Grid<'_>| grid.rows() as i16)
        };
        let heights = V::from_fn(simd, height);
        let directions = self
            .directions
            .as_deref_mut()
            .map_or(&mut [][..], |directions| directions);

        for row in 0..self.rows {
            overlay.next_row();
            let steps = BLOCK / SIZE;
            for (nth, debts) in debts[..self.cols].chunks_exact_mut(steps).enumerate() {
                let block = width / BLOCK - 1 - nth;
                let tile = Tile::<V, SIZE, 1>::of(simd, |lane| overlay.block(lane, block));
                let first = row * self.cols + nth * steps;
                let directions = if WITH_ROUTE {
                    &mut directions[first..][..steps]
                } else {
                    &mut []
                };
                tile.for_each_step(
                    #[inline(always)]
                    |offset, [cells]| {
                        let col = steps - 1 - offset;
                        if WITH_ROUTE {
                            directions[col] = debts[col].simd_lt(right).to_bitmask() as u16;
                        }
                        right = step(debts[col], right, cells);
                        debts[col] = right;
                        highest = highest.max(right);
                    },
                );
            }
            right = wall;
            let mut at_top = heights.simd_eq(row as i16 + 1).to_bitmask();
            while at_top != 0 {
                let lane = at_top.trailing_zeros() as usize;
                self.debts[lane] = debts[self.grids[lane].cols() - 1][lane];
                at_top &= at_top - 1;
            }
        }
        let debts = &mut self.debts[..V::LEN];
        highest
            .simd_eq(wall)
            .select(wall, V::from_slice(simd, debts))
            .store_slice(debts);
    }

    fn min_health(&self, lane: usize) -> Option<i64> {
        (self.debts[lane] != i16::WALL).then(|| self.debts[lane].debt() + 1)
    }

    /// The moves of each lane, and more letters after them. A move waits for the one before it, so
    /// the lanes take turns.
    fn follow_directions(&self) -> [[u8; 2 * MAX_ROUTE_SIDE]; LANES] {
        let directions = self.directions.as_deref().expect("the group is for routes");
        let mut places = [0; LANES];
        let mut longest = 0;
        for (place, grid) in places.iter_mut().zip(&self.grids) {
            *place = (grid.rows() - 1) * self.cols + grid.cols() - 1;
            longest = longest.max(grid.rows() + grid.cols() - 2);
        }
        let mut moves = [[0; 2 * MAX_ROUTE_SIDE]; LANES];
        for nth in 0..longest {
            for (lane, (place, moves)) in places.iter_mut().zip(&mut moves).enumerate() {
                // A lane that has left its last room reads on, from wherever that leads.
                let down = directions[*place % PLACES] & 1 << lane != 0;
                moves[nth] = select_unpredictable(down, b'D', b'R');
                *place = place.wrapping_sub(select_unpredictable(down, self.cols, 1));
            }
        }
        moves
    }
}
