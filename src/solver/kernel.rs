//! Compiles the kernels for each instruction set, and chooses one at run time.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::panic::RefUnwindSafe;
use std::sync::LazyLock;

use fearless_simd::{Level, dispatch, i16x16, prelude::*};

use super::grid::with_cell_size;
use super::lanes::{Lane, MAX_LANES, VECTORS, fits_64_bits, suits_16_bits};
use super::mixed::Group;
use super::route::DirectionBits;
use super::wavefront::{MARGIN, open_exit, solve_band};
use super::{CellType, Grid, Route, Stack, Sweep, stack, thin};

/// The widest rolling row that is kept on the stack, where allocating it would show.
const SMALL: usize = 64;

/// Where to record the way from each room, if a route is wanted.
type MaybeBits<'a> = Option<&'a mut DirectionBits>;

/// The solver on one instruction set. Internal: it is public for the tests alone.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    name: &'static str,
    pub(super) kernels: &'static dyn SimdKernels,
}

impl Kernel {
    /// The fastest that this machine has.
    pub fn best() -> Self {
        static BEST: LazyLock<Kernel> =
            LazyLock::new(|| dispatch!(Level::new(), simd => Kernel::on(simd)));
        *BEST
    }

    /// Every one that this machine has, and on AVX2 also AVX-512's shape of vector, in halves.
    #[inline] // So that the emulation is compiled into its callers, and not into the library.
    pub fn all() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        {
            use fearless_simd::{i32x16, i64x8};
            let level = Level::new();
            let emulate = |avx2| Self {
                name: "avx2, 512 bits",
                kernels: Compiled::<_, (i16x16<_>, i32x16<_>, i64x8<_>)>::leak(avx2),
            };
            let kernels = [
                level.as_avx512().map(Self::on),
                level.as_avx2().map(Self::on),
                level.as_sse4_2().map(Self::on),
                level.as_sse2().map(Self::on),
                level.as_avx2().map(emulate),
            ];
            kernels.into_iter().flatten().collect()
        }
        #[cfg(not(target_arch = "x86_64"))]
        vec![Self::best()]
    }

    fn on<S: Simd + RefUnwindSafe>(simd: S) -> Self {
        // More 16-bit lanes than this would idle on all but the tallest grids.
        let kernels: &dyn SimdKernels = if const { VECTORS * S::i16s::LEN > MAX_LANES } {
            Compiled::<S, (i16x16<S>, S::i32s, S::i64s)>::leak(simd)
        } else {
            Compiled::<S, (S::i16s, S::i32s, S::i64s)>::leak(simd)
        };
        Self {
            name: name_of(simd.level()),
            kernels,
        }
    }

    /// See [`kernel_name`](super::kernel_name).
    pub fn name(self) -> &'static str {
        self.name
    }

    /// See [`min_health`](super::min_health).
    pub fn min_health(self, grid: Grid<'_>) -> i64 {
        if thin::is_thin(grid) {
            assert_answer_fits(grid);
            return self.kernels.solve_thin(grid);
        }
        let in_a_sweep = || {
            self.sweep_whole(grid, false)
                .min_health()
                .expect("every row was fed")
        };
        self.solve_small(grid, None).unwrap_or_else(in_a_sweep)
    }

    /// See [`min_healths`](super::min_healths).
    pub fn min_healths(self, stack: Stack<'_>) -> Vec<i64> {
        self.kernels
            .solve_stack(stack, &|grid| self.min_health(grid))
    }

    /// See [`route`](super::route()).
    pub fn route(self, grid: Grid<'_>) -> Route {
        if grid.cols() <= SMALL {
            let mut bits = DirectionBits::new(grid.rows(), grid.cols());
            if bits.reserve().is_ok()
                && let Some(min_health) = self.solve_small(grid, Some(&mut bits))
            {
                return bits.route(min_health);
            }
        }
        self.sweep_whole(grid, true)
            .route()
            .expect("every row was fed")
    }

    /// Solves a grid with its row on the stack, unless it is too wide or needs 64-bit lanes.
    #[inline(always)]
    fn solve_small(self, grid: Grid<'_>, mut bits: MaybeBits<'_>) -> Option<i64> {
        if grid.cols() > SMALL {
            return None;
        }
        let narrow = |row: &mut _| {
            self.kernels
                .solve_band_16(row, None, grid, bits.as_deref_mut())
        };
        on_the_stack(grid, narrow).or_else(|| {
            if let Some(bits) = &mut bits {
                bits.clear();
            }
            on_the_stack(grid, |row| self.kernels.solve_band_32(row, grid, bits))
        })
    }

    fn sweep_whole(self, grid: Grid<'_>, with_route: bool) -> Sweep {
        let mut sweep = self
            .sweep(grid.rows(), grid.cols(), with_route)
            .expect("it has cells");
        sweep.feed(grid).unwrap_or_else(|error| panic!("{error}"));
        sweep
    }
}

/// The answer, if `solve` takes a row on the stack all the way up a small grid.
#[inline(always)]
fn on_the_stack<L: Lane>(grid: Grid<'_>, solve: impl FnOnce(&mut [L]) -> usize) -> Option<i64> {
    let mut row = [L::WALL; SMALL + 2 * MARGIN];
    let row = &mut row[..grid.cols() + 2 * MARGIN];
    open_exit(row);
    (solve(row) == 0).then(|| row[MARGIN].debt() + 1)
}

/// Refuses a grid whose answer might pass 64 bits, as a [`Sweep`] does.
pub(super) fn assert_answer_fits(grid: Grid<'_>) {
    let fits = fits_64_bits(0, grid.rows() + grid.cols());
    assert!(
        fits,
        "the needs of a route this long might not fit in 64 bits"
    );
}

fn name_of(level: Level) -> &'static str {
    match level {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Avx512(_) => "avx512",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Avx2(_) => "avx2",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Sse4_2(_) => "sse4.2",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Sse2(_) => "sse2",
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => "neon",
        #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
        Level::WasmSimd128(_) => "simd128",
        _ => "scalar",
    }
}

/// The kernels, with their vector types erased.
pub(super) trait SimdKernels: Debug + Sync + RefUnwindSafe {
    fn lanes_16(&self) -> usize;
    fn roll_group(&self, group: &mut Group<'_>);
    /// Leaves the whole of a band that does not suit 16-bit lanes.
    fn solve_band_16(
        &self,
        row: &mut [i16],
        spare: Option<&mut [i16]>,
        band: Grid<'_>,
        bits: MaybeBits<'_>,
    ) -> usize;
    fn solve_band_32(&self, row: &mut [i32], band: Grid<'_>, bits: MaybeBits<'_>) -> usize;
    fn solve_band_64(&self, row: &mut [i64], band: Grid<'_>, bits: MaybeBits<'_>) -> usize;
    fn solve_thin(&self, grid: Grid<'_>) -> i64;
    fn solve_stack(&self, stack: Stack<'_>, solve_one: &dyn Fn(Grid<'_>) -> i64) -> Vec<i64>;
}

#[derive(Debug)]
struct Compiled<S, Vectors>(S, PhantomData<fn() -> Vectors>);

impl<S, Vectors> Compiled<S, Vectors> {
    /// The value has no size, so nothing is allocated or lost.
    fn leak(simd: S) -> &'static Self {
        Box::leak(Box::new(Self(simd, PhantomData)))
    }
}

/// Compiles `$body` with the instructions of `$simd`, as one function for each cell type.
macro_rules! specialise {
    ($simd:expr, $grid:expr, $size:ident => $body:expr) => {
        with_cell_size!($grid, $size => $simd.vectorize(#[inline(always)] || $body))
    };
}

impl<S, V16, V32, V64> SimdKernels for Compiled<S, (V16, V32, V64)>
where
    S: Simd + RefUnwindSafe,
    V16: SimdInt<S, Element = i16>,
    V32: SimdInt<S, Element = i32>,
    V64: SimdInt<S, Element = i64>,
{
    fn lanes_16(&self) -> usize {
        V16::LEN
    }

    fn roll_group(&self, group: &mut Group<'_>) {
        self.0.vectorize(
            #[inline(always)]
            || match (group.grids[0].cell_type(), group.directions.is_some()) {
                (CellType::I8, false) => group.roll::<S, V16, 1, false>(self.0),
                (CellType::I8, true) => group.roll::<S, V16, 1, true>(self.0),
                (_, false) => group.roll::<S, V16, 2, false>(self.0),
                (_, true) => group.roll::<S, V16, 2, true>(self.0),
            },
        );
    }

    fn solve_band_16(
        &self,
        row: &mut [i16],
        spare: Option<&mut [i16]>,
        band: Grid<'_>,
        bits: MaybeBits<'_>,
    ) -> usize {
        match band.cell_type() {
            _ if !suits_16_bits(band) => band.rows(),
            CellType::I8 => solve_band::<S, V16, 1>(self.0, row, spare, band, bits),
            _ => solve_band::<S, V16, 2>(self.0, row, spare, band, bits),
        }
    }

    fn solve_band_32(&self, row: &mut [i32], band: Grid<'_>, bits: MaybeBits<'_>) -> usize {
        specialise!(self.0, band, SIZE => solve_band::<S, V32, SIZE>(self.0, row, None, band, bits))
    }

    fn solve_band_64(&self, row: &mut [i64], band: Grid<'_>, bits: MaybeBits<'_>) -> usize {
        specialise!(self.0, band, SIZE => solve_band::<S, V64, SIZE>(self.0, row, None, band, bits))
    }

    fn solve_thin(&self, grid: Grid<'_>) -> i64 {
        specialise!(self.0, grid, SIZE => thin::solve::<S, V32, SIZE>(self.0, grid))
    }

    fn solve_stack(&self, stack: Stack<'_>, solve_one: &dyn Fn(Grid<'_>) -> i64) -> Vec<i64> {
        specialise!(self.0, stack.all, SIZE => {
            stack::solve::<S, V32, SIZE>(self.0, stack, solve_one)
        })
    }
}
