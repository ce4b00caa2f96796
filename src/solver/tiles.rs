//! Reads packed cells into lanes, one line of cells a lane, with no gather.
//!
//! A vector load brings neighbouring cells of one line, and a step wants one cell of each line.
//! So we load a block of 16 bytes from every line and transpose. That gives a *tile*: the cells
//! of 4, 8 or 16 steps. Narrow cells are transposed while still packed in lane-sized words and
//! widened afterwards, so they cost fewer shuffles.

use fearless_simd::prelude::*;

use super::lanes::{Lane, MAX_LANES, VECTORS};

pub(super) const BLOCK: usize = 16;
pub(super) type Block = [u8; BLOCK];
/// The most lane-sized words in a block.
const WORDS: usize = BLOCK / size_of::<i16>();
const CACHE_LINE: usize = 64;

/// The cells of a few steps, for every lane of `N` vectors.
pub(super) struct Tile<V, const SIZE: usize, const N: usize = VECTORS> {
    words: [[V; WORDS]; N],
    /// The cells of the block that come before `place`, and belong to another tile.
    skip: usize,
    /// Where in its lines the tile begins.
    pub(super) place: usize,
    pub(super) steps: usize,
}

impl<V, const SIZE: usize> Tile<V, SIZE, 1> {
    /// The tile of one vector, from a `block` for each of its lanes.
    #[inline(always)]
    pub(super) fn of<S: Simd>(simd: S, block: impl Fn(usize) -> Block) -> Self
    where
        V: SimdInt<S, Element: Lane>,
    {
        Self {
            words: [transpose(simd, block)],
            skip: 0,
            place: 0,
            steps: BLOCK / SIZE,
        }
    }
}

impl<V, const SIZE: usize, const N: usize> Tile<V, SIZE, N> {
    /// Visits each step from the last to the first, with its offset from `place`.
    #[inline(always)]
    pub(super) fn for_each_step<S: Simd>(&self, mut visit: impl FnMut(usize, [V; N]))
    where
        V: SimdInt<S>,
    {
        let cells_in_word = size_of::<V::Element>() / SIZE;
        let bits = |cells: usize| (8 * SIZE * cells) as u32;
        for word in (0..V::Block::LEN).rev() {
            for cell in (0..cells_in_word).rev() {
                let offset = (word * cells_in_word + cell).wrapping_sub(self.skip);
                if offset < self.steps {
                    // Shifting a cell to the top of its word and back extends its sign.
                    let up = bits(cells_in_word - 1 - cell);
                    let down = bits(cells_in_word - 1);
                    let mut cells = [self.words[0][word]; N];
                    for (n, cell) in cells.iter_mut().enumerate() {
                        *cell = (self.words[n][word] << up) >> down;
                    }
                    visit(offset, cells);
                }
            }
        }
    }
}

/// Where the lines of cells lie. See [`for_each_tile`].
pub(super) struct Spacing {
    pub(super) idle: usize,
    pub(super) stride: usize,
    pub(super) len: usize,
}

/// Visits `len` cells of every line, a tile at a time from the last tile to the first.
///
/// Line `n` goes to [`lane`](super::lanes::lane) `idle + n`, and begins at cell `n * stride` of
/// `bytes`, where `stride` is at most `len`. Idle lanes get line 0 as well. Meanwhile as many bytes
/// from the end of `next` are brought into the cache.
#[inline(always)]
pub(super) fn for_each_tile<S: Simd, V: SimdInt<S, Element: Lane>, const SIZE: usize>(
    simd: S,
    bytes: &[u8],
    Spacing { idle, stride, len }: Spacing,
    next: &[u8],
    mut visit: impl FnMut(&Tile<V, SIZE>),
) {
    let lanes = VECTORS * V::LEN;
    let steps = BLOCK / SIZE;

    // Lines too short for even one block are read from a padded copy.
    let mut padded;
    let (bytes, span) = if len < steps {
        padded = [0; MAX_LANES * BLOCK];
        padded[..bytes.len()].copy_from_slice(bytes);
        (&padded[..], BLOCK)
    } else {
        (bytes, len * SIZE)
    };
    let lines = Lines::new(bytes, lanes, idle, stride * SIZE);

    // The block that ends a line may overlap the one before it.
    let whole = len / steps;
    if !len.is_multiple_of(steps) {
        let words = words(simd, lines.blocks_at(span - BLOCK));
        let place = whole * steps;
        visit(&Tile {
            words,
            skip: place + steps - span / SIZE,
            place,
            steps: len % steps,
        });
    }

    let mut next = next.rchunks_exact(lanes * BLOCK);
    for index in (0..whole).rev() {
        if let Some(bytes) = next.next() {
            (0..lanes * BLOCK / CACHE_LINE).for_each(|n| prefetch(&bytes[n * CACHE_LINE]));
        }
        let words = words(simd, lines.blocks_at(index * BLOCK));
        visit(&Tile {
            words,
            skip: 0,
            place: index * steps,
            steps,
        });
    }
}

/// Where each lane's line begins in `bytes`. None begins after `last`.
struct Lines<'a> {
    bytes: &'a [u8],
    starts: [usize; MAX_LANES],
    last: usize,
}

impl<'a> Lines<'a> {
    #[inline(always)]
    fn new(bytes: &'a [u8], lanes: usize, idle: usize, stride: usize) -> Self {
        let last = (lanes - 1)
            .saturating_sub(idle)
            .checked_mul(stride)
            .expect("lines are in memory");
        let mut starts = [0; MAX_LANES];
        for (lane, start) in starts.iter_mut().enumerate().take(lanes) {
            *start = lane.saturating_sub(idle) * stride;
        }
        Self {
            bytes,
            starts,
            last,
        }
    }

    /// Gives the block at `offset` in a lane's line. One bounds check covers every lane, where a
    /// check for each takes a seventh of the wavefront's time.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn blocks_at(&self, offset: usize) -> impl Fn(usize) -> &'a Block {
        let bytes = &self.bytes[offset..];
        assert!(bytes[self.last..].len() >= BLOCK);
        // SAFETY: there is a whole block at `last`, so there is one at every start before it.
        #[inline(always)]
        move |lane| unsafe { &*bytes.as_ptr().add(self.starts[lane]).cast::<Block>() }
    }
}

/// The processor does not foresee many lines read backwards. Telling it makes grids that are not
/// in its cache up to a quarter faster, which a plain load in its place does not.
#[inline(always)]
#[allow(
    unsafe_code,
    unused_unsafe,
    reason = "the intrinsic is safe only in newer Rust"
)]
fn prefetch(_byte: &u8) {
    // SAFETY: every x86-64 processor has the instruction, and it has no effect but on speed.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_byte).cast());
    }
}

/// Transposes one block of each line.
#[inline(always)]
fn words<'a, S: Simd, V: SimdInt<S, Element: Lane>>(
    simd: S,
    block: impl Fn(usize) -> &'a Block,
) -> [[V; WORDS]; VECTORS] {
    [
        transpose(simd, |lane| *block(lane * VECTORS)),
        transpose(simd, |lane| *block(lane * VECTORS + 1)),
    ]
}

/// Gives vector `n` word `n` of every lane's block. A block has two, four or eight words.
#[inline(always)]
fn transpose<S: Simd, V: SimdInt<S, Element: Lane>>(
    simd: S,
    block: impl Fn(usize) -> Block,
) -> [V; WORDS] {
    let words = V::Block::LEN;
    let mut vectors = [V::splat(simd, 0.into()); WORDS];
    for (nth, vector) in vectors.iter_mut().enumerate().take(words) {
        *vector = load(simd, &block, nth);
    }
    // A perfect shuffle, done once for each bit of an index, swaps rows and columns.
    for _ in 0..words.ilog2() {
        let last = vectors;
        for n in 0..words / 2 {
            (vectors[2 * n], vectors[2 * n + 1]) = zip::<S, V>(last[n], last[n + words / 2]);
        }
    }
    vectors
}

/// Fills each 16 bytes of a vector with the block of the `nth` lane that lies in them.
#[inline(always)]
fn load<S: Simd, V: SimdInt<S, Element: Lane>>(
    simd: S,
    block: &impl Fn(usize) -> Block,
    nth: usize,
) -> V {
    let words = V::Block::LEN;
    let mut vector = V::splat(simd, 0.into());
    for first in (0..V::LEN / words).map(|part| part * words) {
        let bytes = <V::Block as SimdBase<S>>::ByteVector::from_slice(simd, &block(first + nth));
        let here = V::Mask::from_bitmask(simd, ((1 << words) - 1) << first);
        vector = here.select(V::block_splat(V::Block::from_bytes(bytes)), vector);
    }
    if cfg!(target_endian = "big") {
        vector.swap_bytes()
    } else {
        vector
    }
}

/// Interleaves the low halves, and the high halves, of each 16 bytes.
///
/// The library's `interleave` crosses the whole vector, which on AVX2 doubles the shuffles. So
/// for wide vectors this spells out the other kind, which there is one instruction a half.
#[inline(always)]
fn zip<S: Simd, V: SimdInt<S>>(a: V, b: V) -> (V, V) {
    if V::LEN == V::Block::LEN {
        return a.interleave(b);
    }
    let odd = V::Mask::from_bitmask(a.token(), 0xAAAA);
    let [low, high] = &const { doublings(size_of::<V::Element>()) };
    let low = V::ByteVector::from_slice(a.token(), &low[..V::ByteVector::LEN]);
    let high = V::ByteVector::from_slice(a.token(), &high[..V::ByteVector::LEN]);
    (
        odd.select(
            b.swizzle_dyn_within_blocks(low),
            a.swizzle_dyn_within_blocks(low),
        ),
        odd.select(
            b.swizzle_dyn_within_blocks(high),
            a.swizzle_dyn_within_blocks(high),
        ),
    )
}

/// The byte shuffles that give each word of a block's low half, or high half, twice over.
const fn doublings(word: usize) -> [[u8; 64]; 2] {
    let mut shuffles = [[0; 64]; 2];
    let mut byte = 0;
    while byte < 64 {
        let from = byte % BLOCK / (2 * word) * word + byte % word;
        (shuffles[0][byte], shuffles[1][byte]) = (from as u8, (from + BLOCK / 2) as u8);
        byte += 1;
    }
    shuffles
}
