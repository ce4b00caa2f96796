//! The schema's messages and, with the feature `client`, tonic's generated client.
//!
//! Fields may be added to any message, so end each struct with `..Default::default()`. The client
//! does not retry. `examples/rust/call.rs` makes a `Solve` and a `SolveBatch`.

use tonic_types::StatusExt;

use crate::solver;

#[cfg(feature = "client")]
pub use {dungeon_service_client::DungeonServiceClient, tokio_stream, tonic};

tonic::include_proto!("dungeon.v1");

/// The domain of the service's `ErrorInfo`.
pub const ERROR_DOMAIN: &str = "dungeon.v1";

/// The reason for an error, such as `RAGGED_GRID`. An error of the network or a proxy has none.
pub fn reason(status: &tonic::Status) -> Option<String> {
    let info = status.get_details_error_info()?;
    (info.domain == ERROR_DOMAIN).then_some(info.reason)
}

/// Copies the cells into the packed form.
impl From<solver::Grid<'_>> for Grid {
    fn from(grid: solver::Grid<'_>) -> Self {
        let packed = PackedGrid {
            cells: grid.bytes().to_vec().into(),
            ..shape_of(grid)
        };
        packed.into()
    }
}

impl From<PackedGrid> for Grid {
    fn from(packed: PackedGrid) -> Self {
        Self {
            rows: Vec::new(),
            packed: Some(packed),
        }
    }
}

impl From<solver::GridBuf> for PackedGrid {
    fn from(grid: solver::GridBuf) -> Self {
        let shape = shape_of(grid.as_grid());
        Self {
            cells: grid.into_bytes().into(),
            ..shape
        }
    }
}

fn shape_of(grid: solver::Grid<'_>) -> PackedGrid {
    // A longer side makes a grid too large for any message, so it is refused whatever is put here.
    let [rows, cols] = [grid.rows(), grid.cols()].map(|side| side.try_into().unwrap_or(u32::MAX));
    let cell_type = match grid.cell_type() {
        solver::CellType::I8 => CellType::Int8,
        solver::CellType::I16 => CellType::Int16,
        solver::CellType::I32 => CellType::Int32,
    };
    PackedGrid {
        rows,
        cols,
        cell_type: cell_type.into(),
        ..Default::default()
    }
}
