//! What a vector lane holds, and the one step that every vector kernel repeats.
//!
//! Lanes hold a room's *debt*, its need less one, which puts the floor of a step at zero.
//!
//! Rooms outside the grid are *walls*: a value above every real debt, which no minimum picks.
//! 32-bit and 64-bit lanes are used only where a bound proves them wide enough. For 16-bit lanes
//! such a bound would seldom hold, so they are simply tried. They saturate, and a debt that reaches
//! their top shows that the work must be done again in wider ones.

use fearless_simd::{SimdIntElement, prelude::*};

use super::grid::decode;
use super::{CellType, Grid};

/// The vectors that advance together. One alone would spend its time waiting for its last step.
pub(super) const VECTORS: usize = 2;

/// The most lanes that advance together: 32-bit lanes in 512-bit vectors, or 16-bit lanes in
/// 256-bit vectors.
pub(super) const MAX_LANES: usize = VECTORS * 16;

/// An integer that holds debts.
pub(super) trait Lane: SimdIntElement + bytemuck::Pod + From<i16> + Into<i64> {
    /// The debt of a room outside the grid. Real debts stay below it. In lanes that do not saturate
    /// there is room above it for [`MAX_LANES`] steps over any cells that a kernel accepts.
    const WALL: Self;
    /// How a debt of zero is held.
    const ZERO: Self;
    const SATURATES: bool = false;

    #[inline(always)]
    fn debt(self) -> i64 {
        self.into() - Self::ZERO.into()
    }
}

/// Debts count up from the lowest value, so that saturation also gives a step its floor.
impl Lane for i16 {
    const WALL: Self = i16::MAX;
    const ZERO: Self = i16::MIN;
    const SATURATES: bool = true;
}

impl Lane for i32 {
    const WALL: Self = 1 << 30;
    const ZERO: Self = 0;
}

impl Lane for i64 {
    const WALL: Self = i64::MAX - (1 << 40);
    const ZERO: Self = 0;
}

/// Whether 16-bit lanes are worth a try. A few cells tell if a grid's are large enough to saturate.
#[inline]
pub(super) fn suits_16_bits(grid: Grid<'_>) -> bool {
    let is_modest = |&cell| decode::<2>(cell).abs() < 1 << 13;
    match grid.cell_type() {
        CellType::I8 => true,
        CellType::I16 => grid.bytes().as_chunks().0.iter().take(4).all(is_modest),
        CellType::I32 => false,
    }
}

/// Whether `debt` stays below the wall through `rooms` more cells of at most `magnitude`.
#[inline(always)]
fn stays_below_wall<L: Lane>(debt: i64, rooms: usize, magnitude: u32) -> bool {
    i128::from(debt) + rooms as i128 * i128::from(magnitude) < i128::from(L::WALL.into())
}

/// Whether `debt` stays below the 32-bit wall through `rooms` more of these packed cells. They are
/// read only if their type alone does not settle it.
#[inline(always)]
pub(super) fn fits_32_bits<const SIZE: usize>(debt: i64, rooms: usize, cells: &[u8]) -> bool {
    if stays_below_wall::<i32>(debt, rooms, 1 << (8 * SIZE - 1)) {
        return true;
    }
    let mut magnitude = 0;
    for &cell in cells.as_chunks::<SIZE>().0 {
        magnitude = magnitude.max(decode(cell).unsigned_abs());
    }
    stays_below_wall::<i32>(debt, rooms, magnitude)
}

/// Whether `debt` stays below the 64-bit wall through `rooms` more cells of any value.
pub(super) fn fits_64_bits(debt: i64, rooms: usize) -> bool {
    stays_below_wall::<i64>(
        debt,
        rooms.saturating_add(2 * MAX_LANES),
        i32::MIN.unsigned_abs(),
    )
}

/// The `nth` lane of vectors that advance together. Lanes are dealt to the vectors in turn.
#[inline(always)]
pub(super) fn lane<S: Simd, V: SimdInt<S>>(vectors: &[V; VECTORS], nth: usize) -> V::Element {
    vectors[nth % VECTORS][nth / VECTORS % V::LEN]
}

/// The debt of a room in each lane, from the debts of its two neighbours.
#[inline(always)]
pub(super) fn step<S: Simd, V: SimdInt<S, Element: Lane>>(down: V, right: V, cell: V) -> V {
    let next = down.min(right);
    if V::Element::SATURATES {
        next.saturating_sub(cell)
    } else {
        (next - cell).max(V::Element::ZERO)
    }
}
