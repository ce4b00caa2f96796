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
    wall_threshold: f64,
}

/// The cells of one tile.
#[derive(Clone, Default)]
struct Tile {
    walls: Total,
    rooms: Total,
}

#[derive(Clone, Default)]
struct Total {
    sum: f64,
    count: f64,
}

impl Tile {
    fn add(&mut self, cell: f64, is_wall: bool) {
        let total = if is_wall {
            &mut self.walls
        } else {
            &mut self.rooms
        };
        total.sum += cell;
        total.count += 1.0;
    }

    fn mean(&self) -> f64 {
        let majority = if self.walls.count > self.rooms.count {
            &self.walls
        } else {
            &self.rooms
        };
        majority.sum / majority.count
    }
}

impl HeatMap {
    pub fn read(source: &Source) -> CallResult<Self> {
        let (rows, cols) = source.shape();
        let wall_threshold = wall_threshold(source)?;
        let tiles_down = rows.min(MOST_TILES);
        let tiles_across = cols.min(MOST_TILES);
        let mut tiles = vec![Tile::default(); tiles_down * tiles_across];
        for_each_cell(source, |row, col, cell| {
            let tile_row = row * tiles_down / rows;
            let tile_col = col * tiles_across / cols;
            let cell = f64::from(cell);
            tiles[tile_row * tiles_across + tile_col].add(cell, cell < wall_threshold);
        })?;
        let means: Vec<f64> = tiles.iter().map(Tile::mean).collect();
        let rooms = means.iter().filter(|&&mean| mean >= wall_threshold);
        let extreme = rooms.map(|mean| mean.abs()).fold(1.0, f64::max).ceil();
        Ok(Self {
            rows,
            cols,
            tiles_down,
            tiles_across,
            means,
            extreme,
            wall_threshold,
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
            .filter(|&mean| mean >= self.wall_threshold)
    }

    /// The means of the tiles that are walls.
    pub fn walls(&self) -> impl Iterator<Item = f64> {
        self.means
            .iter()
            .copied()
            .filter(|&mean| mean < self.wall_threshold)
    }

    /// From `-SHADES` to `SHADES`. A wall has none.
    pub fn shade(&self, mean: f64) -> Option<i32> {
        if mean < self.wall_threshold {
            return None;
        }
        let from_darkest_red = (mean / self.extreme + 1.0) * f64::from(SHADES);
        Some(from_darkest_red.round() as i32 - SHADES)
    }
}

/// The value below which a cell is a wall. Walls are losses of about one size, so large
/// that on their scale every other cell would have no colour.
fn wall_threshold(source: &Source) -> CallResult<f64> {
    let mut highest_gain = 0;
    // The largest loss of each length in bits.
    let mut losses = [0; 33];
    for_each_cell(source, |_, _, cell| {
        highest_gain = highest_gain.max(cell);
        let loss = cell.min(0).unsigned_abs();
        let largest = &mut losses[loss.leading_zeros() as usize];
        *largest = loss.max(*largest);
    })?;
    let losses = losses.map(f64::from);
    let mut scale = losses.into_iter().fold(0.0, f64::max);
    loop {
        // The largest cell that would be left if the losses near `scale` were walls.
        let rest = losses
            .into_iter()
            .filter(|&loss| loss <= scale / 2.0)
            .fold(highest_gain.into(), f64::max);
        let rest_has_colour = rest * f64::from(2 * SHADES) >= scale;
        if rest == 0.0 || rest_has_colour {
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
            for col in 0..grid.cols() {
                visit(row, col, grid.cell(slab_row, col));
            }
        }
    }
    Ok(())
}
