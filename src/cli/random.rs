//! Random grids for `generate` and `load`.

use std::{fmt, num::NonZeroU32, str::FromStr};

use super::error::Error;
use crate::solver::CellType;

#[derive(clap::Args)]
#[group(id = "grids")]
#[command(next_help_heading = "Grids")]
pub struct Args {
    /// The shape of each grid, or one number for a square
    #[arg(long, value_name = "ROWSxCOLS", default_value = "10x10")]
    pub size: Size,
    /// The lowest cell
    #[arg(long, value_name = "N", default_value_t = -1000, allow_negative_numbers = true)]
    min: i32,
    /// The highest cell
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1000,
        allow_negative_numbers = true
    )]
    max: i32,
    /// Which grids: the same seed gives the same ones
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    pub rows: u32,
    pub cols: u32,
}

impl Size {
    pub fn cells(self) -> u64 {
        u64::from(self.rows) * u64::from(self.cols)
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let side = |text: &str| {
            let side = text.trim().parse().map(NonZeroU32::get);
            side.map_err(|_| "expected sides from 1 to 4294967295, as in 20x30")
        };
        let (rows, cols) = text.split_once(['x', 'X', '×']).unwrap_or((text, text));
        Ok(Self {
            rows: side(rows)?,
            cols: side(cols)?,
        })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}x{}", self.rows, self.cols)
    }
}

/// An endless run of cells. This is SplitMix64, written out because a seed's grids must never
/// change, and no crate promises that of its ranges.
pub struct RandomCells {
    state: u64,
    min: i32,
    max: i32,
}

impl RandomCells {
    pub fn new(args: &Args) -> Result<Self, Error> {
        let Args { min, max, seed, .. } = *args;
        if min > max {
            return Err(Error::Usage(format!(
                "--min {min} is more than --max {max}"
            )));
        }
        Ok(Self {
            state: seed,
            min,
            max,
        })
    }

    pub fn draw(&mut self) -> i32 {
        let above_min = self.up_to(self.max.abs_diff(self.min));
        self.min.wrapping_add_unsigned(above_min)
    }

    /// A shape with each side between those of the two given.
    pub fn draw_size(&mut self, min: Size, max: Size) -> Size {
        // Nothing is drawn for a fixed side, so that a seed's cells stay the same.
        let mut side = |min, max| {
            if min == max {
                min
            } else {
                min + self.up_to(max - min)
            }
        };
        Size {
            rows: side(min.rows, max.rows),
            cols: side(min.cols, max.cols),
        }
    }

    fn up_to(&mut self, most: u32) -> u32 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.state;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^= bits >> 31;
        ((u128::from(bits) * (u128::from(most) + 1)) >> 64) as u32
    }

    /// The narrowest type that holds every cell.
    pub fn cell_type(&self) -> CellType {
        let ends = [self.min, self.max];
        if ends.iter().all(|&end| i8::try_from(end).is_ok()) {
            CellType::I8
        } else if ends.iter().all(|&end| i16::try_from(end).is_ok()) {
            CellType::I16
        } else {
            CellType::I32
        }
    }
}
