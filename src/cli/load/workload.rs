//! Turns the flags into requests. They are encoded and solved beforehand, so that a call costs the
//! client little.

use super::{
    Args,
    sample::{Rpc, Sample},
};
use crate::{
    cli::{
        error::Error,
        random::{RandomCells, Size},
    },
    client::runs,
    solver::{self, Grid, GridBuf},
    wire::{grpc, pb},
};

/// Enough distinct cells that the server's branch predictor cannot learn them.
const POOL_CELLS: u64 = 1 << 20;
const MOST_SAMPLES: u64 = 1 << 14;
/// The most cells or grids in one call, since its request is held in memory.
const MOST_CELLS: u64 = 1 << 28;
const MOST_GRIDS: u32 = 1 << 20;
/// The cells in a message of a good size: 1 MiB at the most.
const MESSAGE_CELLS: u64 = 1 << 18;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Form {
    Packed,
    Rows,
}

impl Args {
    fn grids_per_call(&self) -> u32 {
        match (self.grids_per_call, self.call) {
            (Some(grids), _) => grids.get(),
            (None, Rpc::Solve | Rpc::Large) => 1,
            (None, Rpc::Batch | Rpc::Stack) => {
                (MESSAGE_CELLS / self.grids.size.cells()).clamp(1, 1000) as u32
            }
        }
    }

    /// Refuses flags that do not go together.
    pub(super) fn check(&self) -> Result<(), Error> {
        let size = self.grids.size;
        let grids = self.grids_per_call();
        let min_size = self.min_size.unwrap_or(size);
        let refuse = |message: &str| Err(Error::Usage(message.into()));
        if grids > 1 && matches!(self.call, Rpc::Solve | Rpc::Large) {
            return refuse("--grids-per-call needs --call batch or --call stack");
        }
        if self.form == Form::Rows && matches!(self.call, Rpc::Stack | Rpc::Large) {
            return refuse("--form rows needs --call solve or --call batch");
        }
        if min_size.rows > size.rows || min_size.cols > size.cols {
            return refuse(&format!(
                "--min-size {min_size} is larger than --size {size}"
            ));
        }
        if grids > MOST_GRIDS || size.cells().saturating_mul(grids.into()) > MOST_CELLS {
            return refuse(&format!(
                "a call may hold {MOST_GRIDS} grids and {MOST_CELLS} cells, not {grids} of {size}"
            ));
        }
        Ok(())
    }

    pub(super) fn samples(&self, mut cells: RandomCells) -> Vec<Sample> {
        let cells_per_call = self.grids.size.cells() * u64::from(self.grids_per_call());
        let count = POOL_CELLS.div_ceil(cells_per_call).min(MOST_SAMPLES);
        (0..count).map(|_| self.sample(&mut cells)).collect()
    }

    fn sample(&self, cells: &mut RandomCells) -> Sample {
        let max_size = self.grids.size;
        let min_size = self.min_size.unwrap_or(max_size);
        let grids: Vec<_> = (0..self.grids_per_call())
            .map(|_| draw(cells.draw_size(min_size, max_size), cells))
            .collect();
        let body = match self.call {
            Rpc::Solve => grpc::encode(&self.solve_request(&grids[0])),
            Rpc::Batch => grpc::encode(&self.batch_request(&grids)),
            Rpc::Stack => grpc::encode(&self.stack_request(&grids)),
            Rpc::Large => self
                .bands(&grids[0])
                .flat_map(|band| grpc::encode(&band))
                .collect(),
        };
        let expected = grids.iter().map(|grid| self.right_answer(grid.as_grid()));
        Sample {
            rpc: self.call,
            body: body.into(),
            expected: expected.collect(),
        }
    }

    fn solve_request(&self, grid: &pb::PackedGrid) -> pb::SolveRequest {
        pb::SolveRequest {
            grid: Some(self.in_form(grid)),
            with_route: self.route,
            with_table: false,
        }
    }

    fn batch_request(&self, grids: &[pb::PackedGrid]) -> pb::SolveBatchRequest {
        let items = grids.iter().map(|grid| pb::BatchItem {
            grid: Some(self.in_form(grid)),
            with_route: self.route,
            ..Default::default()
        });
        pb::SolveBatchRequest {
            items: items.collect(),
        }
    }

    fn stack_request(&self, grids: &[pb::PackedGrid]) -> pb::SolveStackRequest {
        let cells = grids.iter().flat_map(|grid| &grid.cells).copied().collect();
        let mut all = pb::PackedGrid { cells, ..grids[0] };
        let mut request = pb::SolveStackRequest {
            count: grids.len() as u32,
            with_route: self.route,
            ..Default::default()
        };
        let shapes_differ = self.min_size.is_some_and(|size| size != self.grids.size);
        if shapes_differ {
            request.rows = grids.iter().map(|grid| grid.rows).collect();
            request.cols = grids.iter().map(|grid| grid.cols).collect();
            all.rows = 0;
            all.cols = 0;
        }
        request.grids = Some(all);
        request
    }

    fn bands(&self, grid: &pb::PackedGrid) -> impl Iterator<Item = pb::SolveLargeRequest> {
        let height = MESSAGE_CELLS as usize / grid.cols as usize;
        let bottom_up = runs(grid.rows as usize, height).rev();
        bottom_up.map(|rows| pb::SolveLargeRequest {
            total_rows: grid.rows,
            first_row: rows.start as u32,
            band: Some(grid.band(rows)),
            with_route: self.route,
        })
    }

    fn in_form(&self, packed: &pb::PackedGrid) -> pb::Grid {
        let grid = packed.as_grid();
        let row = |row| pb::Row {
            cells: (0..grid.cols()).map(|col| grid.cell(row, col)).collect(),
        };
        match self.form {
            Form::Packed => packed.clone().into(),
            Form::Rows => pb::Grid {
                rows: (0..grid.rows()).map(row).collect(),
                packed: None,
            },
        }
    }

    fn right_answer(&self, grid: Grid<'_>) -> pb::Solution {
        let route = self.route.then(|| {
            let route = solver::route(grid);
            let health = match self.call {
                Rpc::Stack | Rpc::Large => Vec::new(),
                Rpc::Solve | Rpc::Batch => route.health(grid),
            };
            pb::Route {
                moves: route.moves().into(),
                health,
            }
        });
        pb::Solution {
            min_health: solver::min_health(grid),
            route,
            table: None,
        }
    }
}

fn draw(size: Size, cells: &mut RandomCells) -> pb::PackedGrid {
    let rows = size.rows as usize;
    let cols = size.cols as usize;
    let cell_type = cells.cell_type();
    let mut bytes = Vec::with_capacity(rows * cols * cell_type.size());
    for _ in 0..rows * cols {
        bytes.extend_from_slice(&cells.draw().to_le_bytes()[..cell_type.size()]);
    }
    GridBuf::packed(rows, cols, cell_type, bytes)
        .expect("the cells fill the shape")
        .into()
}
