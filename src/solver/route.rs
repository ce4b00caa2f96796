//! Routes, and the one bit a cell that they are read from.

use std::collections::TryReserveError;
use std::hint::select_unpredictable;

use fearless_simd::prelude::*;

use super::Grid;
use super::grid::{decode, with_cell_size};
use super::lanes::{Lane, MAX_LANES, VECTORS};

/// A way through a grid. Each move goes to the neighbour that needs less; a tie goes right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    min_health: i64,
    /// The grid's width. Its height follows from the moves.
    cols: usize,
    moves: String,
}

impl Route {
    pub(super) fn new(min_health: i64, cols: usize, moves: Vec<u8>) -> Self {
        Self {
            min_health,
            cols,
            moves: String::from_utf8(moves).expect("R and D are ASCII"),
        }
    }

    /// The least starting health.
    pub fn min_health(&self) -> i64 {
        self.min_health
    }

    /// One letter a move, `R` or `D`.
    pub fn moves(&self) -> &str {
        &self.moves
    }

    /// The moves, without a copy.
    #[doc(hidden)]
    pub fn into_moves(self) -> String {
        self.moves
    }

    /// The health on leaving each room of the grid that the route was found for.
    ///
    /// # Panics
    /// If `grid` has another shape, or if the route needs more or less in it than
    /// [`min_health`](Self::min_health).
    pub fn health(&self, grid: Grid<'_>) -> Vec<i64> {
        let (rows, cols) = (self.moves.len() + 2 - self.cols, self.cols);
        assert!(
            (rows, cols) == (grid.rows(), grid.cols()),
            "the route is for a grid of {rows} x {cols}, not {} x {}",
            grid.rows(),
            grid.cols(),
        );

        let mut room = 0;
        let mut now = self.min_health + i64::from(grid.cell(0, 0));
        let mut lowest = now.min(self.min_health);
        let mut health = vec![now; self.moves.len() + 1];
        with_cell_size!(grid, SIZE => {
            let cells = grid.bytes().as_chunks::<SIZE>().0;
            for (health, letter) in health[1..].iter_mut().zip(self.moves.bytes()) {
                room += select_unpredictable(letter == b'D', cols, 1);
                now += i64::from(decode(cells[room]));
                *health = now;
                lowest = lowest.min(now);
            }
        });
        assert!(lowest == 1, "the route is for a grid with other cells");
        health
    }
}

/// The steps in a word of directions, which is as many as the narrowest lane can gather.
pub(super) const WORD: usize = u16::BITS as usize;

/// For each room, whether the knight goes down from it, in the order that the wavefront found out.
///
/// A strip adds a word for each of its rows after every [`WORD`] steps, and then its height. The
/// last word added is thus the first that the knight needs, and bits stay as skewed as the wavefront
/// made them: every move, down or right, leads to the next bit.
#[derive(Debug)]
pub(super) struct DirectionBits {
    rows: usize,
    cols: usize,
    words: Vec<u16>,
}

impl DirectionBits {
    pub(super) fn new(rows: usize, cols: usize) -> Self {
        Self {
            rows,
            cols,
            words: Vec::new(),
        }
    }

    /// Makes sure of room for the whole grid, which is not touched until its rows come.
    pub(super) fn reserve(&mut self) -> Result<(), TryReserveError> {
        self.words
            .try_reserve_exact(most_words(self.rows, self.cols) - self.words.len())
    }

    /// The bytes that `reserve` and `route` allocate.
    #[inline]
    pub(super) fn memory(rows: usize, cols: usize) -> usize {
        let moves = rows.saturating_add(cols);
        most_words(rows, cols)
            .saturating_mul(size_of::<u16>())
            .saturating_add(moves)
    }

    /// Takes the latest directions of every lane but the first few, which are `idle`.
    #[inline(always)]
    pub(super) fn keep<S: Simd, V: SimdInt<S, Element: Lane>>(
        &mut self,
        [even, odd]: [V; VECTORS],
        idle: usize,
    ) {
        let lanes = VECTORS * V::LEN;
        let (top, bottom) = even.interleave(odd);
        let mut words = [0; 2 * MAX_LANES];
        for n in 0..V::LEN {
            (words[n], words[V::LEN + n]) = (top[n].into() as u16, bottom[n].into() as u16);
        }
        // Copying a fixed length and dropping the excess saves a call to `memcpy`.
        self.words.extend_from_slice(&words[idle..][..lanes]);
        self.words.truncate(self.words.len() - idle);
    }

    #[inline]
    pub(super) fn end_strip(&mut self, height: usize) {
        self.words.push(height as u16);
    }

    /// Takes back the last strip.
    pub(super) fn remove_strip(&mut self) {
        self.words.truncate(self.last_strip(&self.words).0.len());
    }

    /// Takes back every strip.
    pub(super) fn clear(&mut self) {
        self.words.clear();
    }

    /// Follows the directions from the top left.
    pub(super) fn route(&self, min_health: i64) -> Route {
        // Every row has a way down, in its last column at the latest. The bottom row's is the exit.
        let mut moves = vec![b'R'; self.rows + self.cols - 1];
        let mut rest = &self.words[..];
        let mut top = 0;
        let mut col = 0;
        while !rest.is_empty() {
            let (below, strip, height) = self.last_strip(rest);
            let mut word = col / WORD;
            let mut bit = col % WORD;
            for row in 0..height {
                let ahead =
                    |word, bit| u32::from(strip[strip.len() - (word + 1) * height + row]) >> bit;
                while ahead(word, bit) == 0 {
                    (word, bit) = (word + 1, 0);
                }
                bit += ahead(word, bit).trailing_zeros() as usize;
                moves[top + word * WORD + bit] = b'D';
                bit += 1;
            }
            (rest, top, col) = (below, top + height, word * WORD + bit - height);
        }
        moves.pop();
        Route::new(min_health, self.cols, moves)
    }

    /// Splits `words` into the earlier strips, the last strip's directions, and its height.
    fn last_strip<'a>(&self, words: &'a [u16]) -> (&'a [u16], &'a [u16], usize) {
        let (&height, words) = words.split_last().expect("there is a strip");
        let height = usize::from(height);
        let length = (self.cols + height - 1).div_ceil(WORD) * height;
        let (earlier, strip) = words.split_at(words.len() - length);
        (earlier, strip, height)
    }
}

/// Allows for the most skew, for a height in every row, and for the excess of `keep`.
#[inline]
fn most_words(rows: usize, cols: usize) -> usize {
    let in_row = cols.saturating_add(MAX_LANES - 1).div_ceil(WORD) + 1;
    rows.saturating_mul(in_row).saturating_add(MAX_LANES)
}
