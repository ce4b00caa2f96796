//! Reads grids of different shapes as if they had one width, a row of each at a time.
//!
//! Rows come from the bottom up, and each is read as the `width` bytes that end where it ends. For
//! a narrower grid those include cells of the row above, and at the grid's start they would reach
//! outside it. From there on they are read from a padded copy, its *head*.
//!
//! This is done with pointers. With slices, finding and checking each lane's row takes more time
//! than solving it.

use std::hint::select_unpredictable;
use std::marker::PhantomData;

use super::Grid;
use super::lanes::{MAX_LANES, VECTORS};
use super::tiles::{BLOCK, Block};

/// The most grids in an overlay, which is the most 16-bit lanes in a vector.
pub(super) const LANES: usize = MAX_LANES / VECTORS;

/// The most bytes that are read for a row.
pub(super) const MAX_WIDTH: usize = 256;

/// For each lane, [`MAX_WIDTH`] zeros and then room for as many bytes of its grid.
pub(super) type Heads = [[u8; 2 * MAX_WIDTH]; LANES];

pub(super) struct Overlay<'a> {
    width: usize,
    /// Where each lane's cells begin, in its grid and in its head.
    grids: [*const u8; LANES],
    heads: [*const u8; LANES],
    /// Where the next row ends in those cells, from 0 to their length, and the length of a row.
    ends: [i32; LANES],
    strides: [i32; LANES],
    /// The start of `width` bytes that can be read.
    lines: [*const u8; LANES],
    borrowed: PhantomData<&'a [u8]>,
}

impl<'a> Overlay<'a> {
    /// Lanes that have no grid, or have passed its top, read zeros.
    #[inline(always)]
    pub(super) fn new(grids: &[Grid<'a>], width: usize, heads: &'a mut Heads) -> Self {
        assert!(width <= MAX_WIDTH);
        let mut starts = [std::ptr::null(); LANES];
        let mut ends = [0; LANES];
        let mut strides = [0; LANES];
        for (lane, (grid, head)) in grids.iter().zip(heads.iter_mut()).enumerate() {
            let first = &grid.bytes()[..grid.bytes().len().min(width)];
            head[MAX_WIDTH..][..first.len()].copy_from_slice(first);
            starts[lane] = grid.bytes().as_ptr();
            ends[lane] = i32::try_from(grid.bytes().len()).expect("the grids are small");
            strides[lane] = (grid.cols() * grid.cell_type().size()) as i32;
        }
        let heads = heads
            .each_ref()
            .map(|head| head.as_ptr().wrapping_add(MAX_WIDTH));
        Self {
            width,
            grids: starts,
            heads,
            ends,
            strides,
            lines: heads,
            borrowed: PhantomData,
        }
    }

    /// Moves to the bottom row of each grid, and after that to the row above.
    #[inline(always)]
    pub(super) fn next_row(&mut self) {
        for lane in 0..LANES {
            let start = self.ends[lane] - self.width as i32;
            let cells = select_unpredictable(start > 0, self.grids[lane], self.heads[lane]);
            self.lines[lane] = cells.wrapping_offset(start as isize);
            self.ends[lane] = (self.ends[lane] - self.strides[lane]).max(0);
        }
    }

    /// The `nth` block of a lane's row.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub(super) fn block(&self, lane: usize, nth: usize) -> Block {
        assert!(nth < self.width / BLOCK);
        // SAFETY: a line that starts above 0 ends within its grid. Any other starts at most `width`
        // before its head's cells and ends at most `width` after, which the head has room for.
        unsafe { self.lines[lane].cast::<Block>().add(nth).read() }
    }
}
