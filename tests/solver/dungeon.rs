//! Test grids, and the check that every test puts them through.

use std::ops::{Range, RangeInclusive};

use dungeon_solver::solver::{self, CellType, Grid, Kernel};
use fastrand::Rng;

use crate::oracles::{search_starting_health, try_every_path};

/// Cells that lean to harm make the answer depend on the whole grid, not only on its first rooms.
pub const KINDS: [RangeInclusive<i32>; 7] = [
    -1..=1,
    -128..=20,
    -128..=127,
    -32768..=5000,
    -1_000_000..=100_000,
    i32::MIN..=1 << 28,
    i32::MIN..=i32::MAX,
];

pub struct Dungeon {
    pub rows: usize,
    pub cols: usize,
    pub cells: Vec<i32>,
}

impl Dungeon {
    pub fn from_fn(rows: usize, cols: usize, mut cell: impl FnMut(usize, usize) -> i32) -> Self {
        Self {
            rows,
            cols,
            cells: (0..rows * cols).map(|n| cell(n / cols, n % cols)).collect(),
        }
    }

    pub fn random(rng: &mut Rng, rows: usize, cols: usize, kind: &RangeInclusive<i32>) -> Self {
        Self::from_fn(rows, cols, |_, _| rng.i32(kind.clone()))
    }

    /// Every route meets a gain after `top` moves, and then three harms that add up to `debt`. So
    /// the answer is modest, and wrong if that debt was cut short.
    pub fn with_hidden_debt(rows: usize, cols: usize, top: usize, debt: i32) -> Self {
        // By diagonals, since a route has one room on each.
        Self::from_fn(rows, cols, |row, col| match (row + col).checked_sub(top) {
            Some(0) => 30_000,
            Some(1 | 2) => -30_000,
            Some(3) => 60_000 - debt,
            _ => 0,
        })
    }

    pub fn cell(&self, row: usize, col: usize) -> i64 {
        self.cells[row * self.cols + col].into()
    }

    /// Some rows in every cell type that holds them, narrowest first.
    pub fn packings(&self, rows: Range<usize>) -> Vec<Packed> {
        let cells = &self.cells[rows.start * self.cols..rows.end * self.cols];
        let holds = |cell_type: &CellType| {
            cells
                .iter()
                .all(|cell| matches!(cell >> (8 * cell_type.size() - 1), -1 | 0))
        };
        let pack = |cell_type: CellType| {
            let offset = cells.len() % 7;
            let mut bytes = vec![0x80; offset];
            for cell in cells {
                bytes.extend(&cell.to_le_bytes()[..cell_type.size()]);
            }
            Packed {
                rows: rows.len(),
                cols: self.cols,
                cell_type,
                offset,
                bytes,
            }
        };
        [CellType::I8, CellType::I16, CellType::I32]
            .into_iter()
            .filter(holds)
            .map(pack)
            .collect()
    }

    /// The oracles' answer. Both give it, where there are few enough paths to try.
    pub fn answer(&self) -> i64 {
        let answer = search_starting_health(self);
        if self.rows + self.cols <= 16 || self.rows.min(self.cols) <= 3 && self.cells.len() < 300 {
            assert_eq!(try_every_path(self), answer, "the oracles disagree");
        }
        answer
    }

    /// Holds every kernel, cell type and call to the oracles, and returns their answer.
    pub fn check(&self, rng: &mut Rng) -> i64 {
        let answer = self.answer();
        let packings = self.packings(0..self.rows);
        let table = solver::table(packings[0].grid());
        assert_eq!(table[0], answer);
        let moves = self.moves_by(&table);
        let health = self.walk(answer, &moves);
        assert!(
            health.iter().all(|&health| health >= 1),
            "the knight dies on {moves}"
        );
        // These choose their kernel by the grid's shape.
        assert_eq!(solver::min_health(packings[0].grid()), answer);
        assert_eq!(solver::route(packings[0].grid()).moves(), moves);

        for kernel in Kernel::all() {
            let place = format!("{} x {} on {}", self.rows, self.cols, kernel.name());
            for grid in packings.iter().map(Packed::grid) {
                assert_eq!(
                    kernel.min_health(grid),
                    answer,
                    "{place}, {:?}",
                    grid.cell_type()
                );
                let route = kernel.route(grid);
                assert_eq!(
                    (route.min_health(), route.moves()),
                    (answer, &*moves),
                    "{place}"
                );
                assert_eq!(route.health(grid), health);
            }
            self.check_in_bands(rng, kernel, answer, &moves);
        }
        answer
    }

    /// Feeds bands of random heights and cell types.
    fn check_in_bands(&self, rng: &mut Rng, kernel: Kernel, answer: i64, moves: &str) {
        let mut plain = kernel.sweep(self.rows, self.cols, false).unwrap();
        let mut routed = kernel.sweep(self.rows, self.cols, true).unwrap();
        let tallest = rng.choice([1, 5, 40, self.rows]).unwrap();
        while let left @ 1.. = plain.rows_left() {
            assert_eq!((plain.min_health(), routed.route()), (None, None));
            let rows = left.saturating_sub(rng.usize(1..=tallest))..left;
            let band = rng.choice(self.packings(rows)).unwrap();
            plain.feed(band.grid()).unwrap();
            routed.feed(band.grid()).unwrap();
        }
        let place = format!(
            "{} x {} in bands on {}",
            self.rows,
            self.cols,
            kernel.name()
        );
        assert_eq!(
            (plain.min_health(), plain.route()),
            (Some(answer), None),
            "{place}"
        );
        let route = routed.route().unwrap();
        assert_eq!(
            (route.min_health(), route.moves()),
            (answer, moves),
            "{place}"
        );
    }

    /// The promised route: to the neighbour that needs less, and right on a tie.
    pub fn moves_by(&self, table: &[i64]) -> String {
        let mut room = 0;
        let mut moves = String::new();
        while room + 1 < table.len() {
            let at_edge = (room + 1) % self.cols == 0;
            let down = at_edge
                || table
                    .get(room + self.cols)
                    .is_some_and(|&n| n < table[room + 1]);
            moves.push(if down { 'D' } else { 'R' });
            room += if down { self.cols } else { 1 };
        }
        moves
    }

    pub fn walk(&self, start: i64, moves: &str) -> Vec<i64> {
        let mut room = 0;
        let mut health = vec![start + i64::from(self.cells[0])];
        for letter in moves.chars() {
            room += if letter == 'D' { self.cols } else { 1 };
            health.push(health.last().unwrap() + i64::from(self.cells[room]));
        }
        health
    }
}

/// Packed cells, at an alignment that varies with their number.
pub struct Packed {
    rows: usize,
    cols: usize,
    cell_type: CellType,
    offset: usize,
    bytes: Vec<u8>,
}

impl Packed {
    pub fn grid(&self) -> Grid<'_> {
        Grid::packed(
            self.rows,
            self.cols,
            self.cell_type,
            &self.bytes[self.offset..],
        )
        .unwrap()
    }
}
