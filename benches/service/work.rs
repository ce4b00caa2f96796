//! What a row of the benchmark asks for: random grids, their messages, and the right answers.

use dungeon_solver::wire::pb;
use fastrand::Rng;
use prost::Message;

/// A message of many grids closes at about a megabyte of 16-bit cells, or at so many grids.
const MESSAGE_CELLS: usize = 512_000;
const MESSAGE_GRIDS: usize = 1000;

#[derive(Clone, Copy)]
pub enum Call {
    Unary { callers: usize },
    Batch,
    Stack { callers: usize },
}

/// Grids with cells from -1000 to 1000. They depend only on the sides.
#[derive(Clone, Copy)]
pub struct Work {
    pub call: Call,
    /// The least and the most rows that a grid may have, and the same for columns.
    pub heights: (usize, usize),
    pub widths: (usize, usize),
    /// Whether cells are packed in 16 bits, or sent as `rows`.
    pub packed: bool,
    pub with_route: bool,
    pub with_table: bool,
}

impl Work {
    pub fn batch(least: usize, most: usize) -> Self {
        Self {
            call: Call::Batch,
            heights: (least, most),
            widths: (least, most),
            packed: true,
            with_route: false,
            with_table: false,
        }
    }

    pub fn batch_of(rows: usize, cols: usize) -> Self {
        Self {
            widths: (cols, cols),
            ..Self::batch(rows, rows)
        }
    }

    pub fn unary(side: usize, callers: usize) -> Self {
        Self {
            call: Call::Unary { callers },
            ..Self::batch(side, side).in_rows()
        }
    }

    pub fn in_rows(self) -> Self {
        Self {
            packed: false,
            ..self
        }
    }

    pub fn cells_a_message(self) -> usize {
        self.grids_a_message() * self.cells_a_grid()
    }

    /// An encoded request, and the answers to it.
    pub fn message(self, rng: &mut Rng) -> (Vec<u8>, Vec<pb::Solution>) {
        let grids: Vec<_> = (0..self.grids_a_message())
            .map(|_| self.grid(rng))
            .collect();
        let mut items = grids.iter().map(|rows| self.item(rows));
        let encoded = match self.call {
            // An item with no id is encoded just as a `SolveRequest` is.
            Call::Unary { .. } => items.next().unwrap().encode_to_vec(),
            Call::Batch => pb::SolveBatchRequest {
                items: items.collect(),
            }
            .encode_to_vec(),
            Call::Stack { .. } => pb::SolveStackRequest {
                count: grids.len() as u32,
                grids: Some(pb::PackedGrid {
                    rows: 0,
                    cols: 0,
                    ..pack(&grids.concat())
                }),
                rows: grids.iter().map(|rows| rows.len() as u32).collect(),
                cols: grids.iter().map(|rows| rows[0].len() as u32).collect(),
                with_route: false,
            }
            .encode_to_vec(),
        };
        (
            encoded,
            grids.iter().map(|rows| self.solution(rows)).collect(),
        )
    }

    fn cells_a_grid(self) -> usize {
        self.heights.0.midpoint(self.heights.1) * self.widths.0.midpoint(self.widths.1)
    }

    fn grids_a_message(self) -> usize {
        match self.call {
            Call::Unary { .. } => 1,
            _ => (MESSAGE_CELLS / self.cells_a_grid()).clamp(1, MESSAGE_GRIDS),
        }
    }

    fn grid(self, rng: &mut Rng) -> Vec<Vec<i32>> {
        let rows = rng.usize(self.heights.0..=self.heights.1);
        let cols = rng.usize(self.widths.0..=self.widths.1);
        (0..rows)
            .map(|_| (0..cols).map(|_| rng.i32(-1000..=1000)).collect())
            .collect()
    }

    fn item(self, rows: &[Vec<i32>]) -> pb::BatchItem {
        let grid = if self.packed {
            pb::Grid {
                rows: vec![],
                packed: Some(pack(rows)),
            }
        } else {
            let rows = rows.iter().map(|cells| pb::Row {
                cells: cells.clone(),
            });
            pb::Grid {
                rows: rows.collect(),
                packed: None,
            }
        };
        let Self {
            with_route,
            with_table,
            ..
        } = self;
        pb::BatchItem {
            grid: Some(grid),
            with_route,
            with_table,
            id: String::new(),
        }
    }

    /// The textbook's table, which has a wall below it and to its right.
    fn solution(self, cells: &[Vec<i32>]) -> pb::Solution {
        let (rows, cols) = (cells.len(), cells[0].len());
        let mut needs = vec![vec![i64::MAX; cols + 1]; rows + 1];
        needs[rows][cols - 1] = 1;
        for row in (0..rows).rev() {
            for col in (0..cols).rev() {
                let next = needs[row + 1][col].min(needs[row][col + 1]);
                needs[row][col] = (next - i64::from(cells[row][col])).max(1);
            }
        }
        let table = self.with_table.then(|| pb::Table {
            rows: rows as u32,
            cols: cols as u32,
            needs: needs[..rows]
                .iter()
                .flat_map(|row| &row[..cols])
                .copied()
                .collect(),
        });
        let route = self.with_route.then(|| route(cells, &needs));
        pb::Solution {
            min_health: needs[0][0],
            route,
            table,
        }
    }
}

fn route(cells: &[Vec<i32>], needs: &[Vec<i64>]) -> pb::Route {
    let mut route = pb::Route::default();
    let mut row = 0;
    let mut col = 0;
    let mut health = needs[0][0];
    loop {
        health += i64::from(cells[row][col]);
        route.health.push(health);
        if (row + 1, col + 1) == (cells.len(), cells[0].len()) {
            return route;
        }
        let down = needs[row + 1][col] < needs[row][col + 1];
        route.moves.push(if down { 'D' } else { 'R' });
        *(if down { &mut row } else { &mut col }) += 1;
    }
}

fn pack(rows: &[Vec<i32>]) -> pb::PackedGrid {
    pb::PackedGrid {
        rows: rows.len() as u32,
        cols: rows[0].len() as u32,
        cell_type: pb::CellType::Int16.into(),
        cells: rows
            .iter()
            .flatten()
            .flat_map(|&cell| (cell as i16).to_le_bytes())
            .collect(),
    }
}
