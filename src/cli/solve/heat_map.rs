//! A grid cut down to the tiles of a picture, and the shade of each.

use crate::client::{CallResult, Source};

/// The most tiles on a side. Past that, a tile is the mean of several rooms.
const MOST_TILES: usize = 200;
/// The shades on each side of zero.
pub const SHADES: i32 = 8;

pub struct HeatMap {
    pub rows: usize,
    pub cols: usize,
    pub tiles_down: usize,
    pub tiles_across: usize,
    /// For each tile, row after row, the mean of its walls if most cells are walls, or of the rest.
    pub means: Vec<f64>,
    /// The value that gets the deepest shade.
    pub extreme: f64,
    /// The cells below it are walls.
    floor: f64,
}

impl HeatMap {
    pub fn read(source: &Source) -> CallResult<Self> {
        let ((rows, cols), floor) = (source.shape(), floor(source)?);
        let (tiles_down, tiles_across) = (rows.min(MOST_TILES), cols.min(MOST_TILES));
        let mut totals = vec![[(0.0, 0.0); 2]; tiles_down * tiles_across];
        for_each_cell(source, |row, col, cell| {
            let tile = row * tiles_down / rows * tiles_across + col * tiles_across / cols;
            let cell = f64::from(cell);
            let (sum, count) = &mut totals[tile][usize::from(cell < floor)];
            (*sum, *count) = (*sum + cell, *count + 1.0);
        })?;
        let most = totals
            .into_iter()
            .map(|[rest, walls]| if walls.1 > rest.1 { walls } else { rest });
        let means = most.map(|(sum, count)| sum / count).collect();
        let map = Self {
            rows,
            cols,
            tiles_down,
            tiles_across,
            means,
            extreme: 1.0,
            floor,
        };
        Ok(Self {
            extreme: map.rooms().map(f64::abs).fold(1.0, f64::max).ceil(),
            ..map
        })
    }

    pub fn is_averaged(&self) -> bool {
        self.means.len() < self.rows * self.cols
    }

    /// The means of the tiles that are not walls.
    pub fn rooms(&self) -> impl Iterator<Item = f64> {
        self.means
            .iter()
            .copied()
            .filter(|&mean| mean >= self.floor)
    }

    /// From `-SHADES` to `SHADES`. A wall has none.
    pub fn shade(&self, mean: f64) -> Option<i32> {
        let shades = f64::from(SHADES);
        (mean >= self.floor).then(|| ((mean / self.extreme + 1.0) * shades).round() as i32 - SHADES)
    }
}

/// The value below which a cell is a wall. Walls are losses of about one size, so large
/// that on their scale every other cell would have no colour.
fn floor(source: &Source) -> CallResult<f64> {
    // The highest gain, and the largest loss of each length in bits.
    let (mut gain, mut losses) = (0, [0; 33]);
    for_each_cell(source, |_, _, cell| {
        let loss = cell.min(0).unsigned_abs();
        let largest = &mut losses[loss.leading_zeros() as usize];
        (gain, *largest) = (gain.max(cell), loss.max(*largest));
    })?;
    let losses = losses.map(f64::from);
    let mut scale = losses.into_iter().fold(0.0, f64::max);
    loop {
        let rest = losses
            .into_iter()
            .filter(|&loss| loss <= scale / 2.0)
            .fold(gain.into(), f64::max);
        if rest == 0.0 || rest * f64::from(2 * SHADES) >= scale {
            return Ok(-scale);
        }
        scale = rest;
    }
}

fn for_each_cell(source: &Source, mut visit: impl FnMut(usize, usize, i32)) -> CallResult<()> {
    for rows in source.slabs() {
        let slab = source.read(rows.clone())?;
        let grid = slab.as_grid();
        for (slab_row, row) in rows.enumerate() {
            (0..grid.cols()).for_each(|col| visit(row, col, grid.cell(slab_row, col)));
        }
    }
    Ok(())
}
