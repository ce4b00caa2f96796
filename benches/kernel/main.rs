//! `cargo bench --bench kernel [-- FILTER]`: the kernel beside its baselines, as ratios.
//!
//! Every pool holds a million distinct cells or more, which no branch predictor can learn. The
//! rivals take alternating turns over a whole pool, each turn's answers are checked, and the best
//! turn counts, so that other work on the machine does not.

mod baselines;

use std::hint::black_box;
use std::time::{Duration, Instant};

use dungeon_solver::solver::{self, CellType, Grid, Stack};

const POOL_CELLS: usize = 1 << 20;
const MIN_TURNS: usize = 5;
const TIME_A_CASE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
enum Cells {
    /// Within ±1000, packed in 16 bits.
    I16,
    /// Within ±1000, packed in 32 bits.
    I32,
    /// Any 32-bit value, which takes 64-bit arithmetic.
    Wide,
}

#[derive(Clone, Copy)]
enum Call {
    MinHealth,
    Route,
    Stack,
    /// Grids given as a list, as a batch or a mixed stack gives them.
    Together,
}

/// The least speed that the kernel must have, as a multiple of something else's.
#[derive(Clone, Copy)]
enum Target {
    Textbook(f64),
    WithoutRoute(f64),
    Reading(f64),
    /// A cell, against the same cells in grids of this shape. Time may grow by a tenth more than
    /// the cells, which is the noise of the measurement.
    TenthTheSize(usize, usize),
    None,
}

fn cases() -> Vec<(usize, usize, Cells, Call, Target)> {
    let large = Target::Textbook(match solver::kernel_name() {
        "avx512" => 30.0,
        "avx2" => 20.0,
        _ => 15.0,
    });
    let mut cases = Vec::new();
    for cells in [Cells::I16, Cells::I32] {
        cases.extend([
            (200, 200, cells, Call::MinHealth, large),
            (1000, 1000, cells, Call::MinHealth, large),
            (8, 8, cells, Call::MinHealth, Target::Textbook(3.0)),
            (16, 16, cells, Call::MinHealth, Target::Textbook(3.0)),
            (2, 20_000, cells, Call::MinHealth, Target::Textbook(3.0)),
            (20_000, 2, cells, Call::MinHealth, Target::Textbook(3.0)),
            (200, 200, cells, Call::Route, Target::WithoutRoute(0.5)),
            (8000, 8000, cells, Call::MinHealth, Target::Reading(0.5)),
        ]);
    }
    cases.extend([
        (
            200,
            200,
            Cells::Wide,
            Call::MinHealth,
            Target::Textbook(5.0),
        ),
        (
            2000,
            200,
            Cells::I16,
            Call::MinHealth,
            Target::TenthTheSize(200, 200),
        ),
        (
            200,
            2000,
            Cells::I16,
            Call::MinHealth,
            Target::TenthTheSize(200, 200),
        ),
        (
            3200,
            3125,
            Cells::I16,
            Call::MinHealth,
            Target::TenthTheSize(1000, 1000),
        ),
        (3, 3, Cells::I16, Call::MinHealth, Target::None),
        (32, 32, Cells::I16, Call::MinHealth, Target::None),
        (12, 12, Cells::I16, Call::Stack, Target::None),
        (12, 12, Cells::I16, Call::Together, Target::None),
        (32, 32, Cells::I16, Call::Together, Target::None),
    ]);
    cases
}

/// Distinct random grids, as integers for the baselines and packed for the kernel.
struct Pool {
    values: Vec<i32>,
    cell_type: CellType,
    bytes: Vec<u8>,
}

impl Pool {
    fn new(len: usize, cells: Cells) -> Self {
        let mut random = fastrand::Rng::with_seed(174);
        let most = if cells == Cells::Wide { i32::MAX } else { 1000 };
        let values: Vec<i32> = (0..len).map(|_| random.i32(-most..=most)).collect();
        let (cell_type, bytes) = if cells == Cells::I16 {
            (
                CellType::I16,
                values
                    .iter()
                    .flat_map(|&cell| (cell as i16).to_le_bytes())
                    .collect(),
            )
        } else {
            (
                CellType::I32,
                values.iter().flat_map(|cell| cell.to_le_bytes()).collect(),
            )
        };
        Self {
            values,
            cell_type,
            bytes,
        }
    }

    /// Times one turn of the kernel over the pool, cut into grids of this shape.
    fn time(&self, rows: usize, cols: usize, call: Call, expected: &[i64]) -> Duration {
        let stack = Stack::packed(expected.len(), rows, cols, self.cell_type, &self.bytes).unwrap();
        let each = |solve: fn(Grid<'_>) -> i64| stack.grids().map(solve).collect();
        time(&expected.to_vec(), || match call {
            Call::MinHealth => each(solver::min_health),
            Call::Route => each(|grid| black_box(solver::route(grid)).min_health()),
            Call::Stack => solver::min_healths(stack),
            Call::Together => {
                let grids: Vec<_> = stack.grids().collect();
                let answers = solver::min_healths_together(&grids).into_iter().zip(grids);
                answers
                    .map(|(it, grid)| it.unwrap_or_else(|| solver::min_health(grid)))
                    .collect()
            }
        })
    }

    fn answers(&self, rows: usize, cols: usize, solve: impl Fn(&[i32], usize) -> i64) -> Vec<i64> {
        self.values
            .chunks(rows * cols)
            .map(|cells| solve(cells, black_box(cols)))
            .collect()
    }
}

fn time<T: PartialEq>(expected: &T, turn: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    let answers = black_box(turn());
    let elapsed = start.elapsed();
    assert!(answers == *expected, "wrong answers");
    elapsed
}

/// The best turn of each rival, in seconds.
fn race<const N: usize>(rivals: [&dyn Fn() -> Duration; N]) -> [f64; N] {
    let start = Instant::now();
    let mut turns = 0;
    let mut best = [f64::INFINITY; N];
    while turns < MIN_TURNS || start.elapsed() < TIME_A_CASE {
        for (best, rival) in best.iter_mut().zip(rivals) {
            // Twice, so that a rival is not charged for what the one before did to the cache.
            *best = best.min(rival().min(rival()).as_secs_f64());
        }
        turns += 1;
    }
    best
}

fn print_row(name: &str, rows: usize, cols: usize, cells: Cells, call: Call, target: Target) {
    let count = POOL_CELLS.div_ceil(rows * cols);
    let pool = Pool::new(count * rows * cols, cells);
    let expected = pool.answers(rows, cols, baselines::textbook);
    let branch_free = |values: &_, cols| baselines::branch_free(values, cols, cells == Cells::Wide);

    let pool = &pool;
    let yardstick: Box<dyn Fn() -> Duration> = match target {
        Target::WithoutRoute(_) => Box::new(|| pool.time(rows, cols, Call::MinHealth, &expected)),
        Target::TenthTheSize(rows, cols) => {
            let expected = pool.answers(rows, cols, baselines::textbook);
            Box::new(move || pool.time(rows, cols, call, &expected))
        }
        Target::Textbook(_) | Target::Reading(_) | Target::None => Box::new(Duration::default),
    };
    let parity = baselines::read(&pool.bytes);
    let [kernel, yardstick, reading, textbook, branch_free] = race([
        &|| pool.time(rows, cols, call, &expected),
        &yardstick,
        &|| time(&parity, || baselines::read(black_box(&pool.bytes))),
        &|| time(&expected, || pool.answers(rows, cols, baselines::textbook)),
        &|| time(&expected, || pool.answers(rows, cols, branch_free)),
    ]);

    print!(
        "| {name:<28} | {:>10.0} | {:>8.2} | {:>8.1} x | {:>11.1} x | {:>7.2} x | ",
        kernel * 1e9 / count as f64,
        pool.values.len() as f64 / kernel / 1e9,
        textbook / kernel,
        branch_free / kernel,
        reading / kernel,
    );
    let (least, other, what) = match target {
        Target::Textbook(least) => (least, textbook, "the textbook"),
        Target::WithoutRoute(least) => (least, yardstick, "without the route"),
        Target::Reading(least) => (least, reading, "reading the cells"),
        Target::TenthTheSize(..) => (0.9, yardstick, "a tenth the size, a cell"),
        Target::None => return println!("|"),
    };
    let verdict = if other / kernel < least {
        "MISSED"
    } else {
        "met"
    };
    println!("{least} x {what}: {verdict}, {:.2} |", other / kernel);
}

fn main() {
    let filter = std::env::args()
        .skip(1)
        .find(|arg| !arg.starts_with('-'))
        .unwrap_or_default();
    println!("Kernel: {}\n", solver::kernel_name());
    println!(
        "| {:<28} |  ns a grid | cells/ns | / textbook | / branch-free | / reading | Target |",
        "Grids"
    );
    println!("|---|---:|---:|---:|---:|---:|---|");
    for (rows, cols, cells, call, target) in cases() {
        let kind = match cells {
            Cells::I16 => "16-bit",
            Cells::I32 => "32-bit",
            Cells::Wide => "full range",
        };
        let how = match call {
            Call::MinHealth => "",
            Call::Route => ", route",
            Call::Stack => ", stack",
            Call::Together => ", together",
        };
        let name = format!("{rows} x {cols}, {kind}{how}");
        if name.contains(&filter) {
            print_row(&name, rows, cols, cells, call, target);
        }
    }
}
