//! Reads requests in place, in memory that does not depend on what they hold.
//!
//! prost builds a whole request before any limit can apply, at up to 133 times its size. These
//! types only count and borrow. They accept what prost accepts: a repeated scalar keeps its last
//! value, a repeated message is merged, and unknown fields are skipped.

mod fields;
mod row;
mod stack;

use self::fields::{Fields, Value};
pub use self::{
    row::SLACK,
    stack::{StackPlan, StackRequest},
};
use super::{Error, Limit, Limits, packed};
use crate::{
    reason::Reason,
    solver::{CellType, Grid, GridError},
};

/// A `SolveRequest` or a `BatchItem`: well-formed protobuf, but not yet known to hold a grid.
#[derive(Default)]
pub struct Item<'a> {
    pub id: &'a str,
    with_route: bool,
    with_table: bool,
    rows: Rows,
    packed: Option<PackedFields<'a>>,
    /// Read again for the cells of the `rows` form, once they are known to fit.
    encoded: &'a [u8],
}

impl<'a> Item<'a> {
    pub fn solve_request(encoded: &'a [u8]) -> Result<Self, Error> {
        Self::decode("SolveRequest", encoded, false)
    }

    #[inline(always)]
    fn decode(name: &'static str, encoded: &'a [u8], has_id: bool) -> Result<Self, Error> {
        let mut item = Self {
            encoded,
            ..Self::default()
        };
        let mut fields = Fields::of(name, encoded);
        while let Some(field) = fields.next()? {
            match field {
                (1, Value::Bytes(grid)) => item.merge_grid(grid)?,
                (2, Value::Varint(flag)) => item.with_route = flag != 0,
                (3, Value::Varint(flag)) => item.with_table = flag != 0,
                (4, _) if !has_id => {}
                (4, Value::Bytes(id)) => {
                    item.id =
                        str::from_utf8(id).map_err(|_| fields.malformed("id is not UTF-8"))?;
                }
                (1..=4, _) => return Err(fields.wrong_type()),
                _ => {}
            }
        }
        Ok(item)
    }

    #[inline(always)]
    fn merge_grid(&mut self, encoded: &'a [u8]) -> Result<(), Error> {
        let mut fields = Fields::of("Grid", encoded);
        loop {
            let start = encoded.len() - fields.bytes_left();
            match fields.next()? {
                None => return Ok(()),
                Some((1, Value::Bytes(_))) => {
                    // On a copy, so that `self` can stay in registers.
                    let mut rows = self.rows;
                    let end = row::count(encoded, start, |row| rows.add(row))?;
                    self.rows = rows;
                    fields = Fields::of("Grid", &encoded[end..]);
                }
                Some((2, Value::Bytes(packed))) => {
                    self.packed.get_or_insert_default().merge(packed)?
                }
                Some((1..=2, _)) => return Err(fields.wrong_type()),
                Some(_) => {}
            }
        }
    }

    /// Checks that there is a grid, within the limits.
    #[inline(always)]
    pub fn problem(&self, limits: &Limits) -> Result<Problem<'a>, Error> {
        Limit::IdBytes.check(self.id.len() as u64, limits.max_id_bytes)?;
        let (rows, cols, cells) = match &self.packed {
            Some(_) if self.rows.count > 0 => return Err(Error::TwoGridForms),
            Some(packed) => (packed.rows, packed.cols, Form::Packed(packed.grid()?)),
            None => {
                let cell_type = if self.rows.wide {
                    CellType::I32
                } else {
                    CellType::I16
                };
                (
                    self.rows.checked_count()?,
                    self.rows.cols,
                    Form::Rows(self.encoded, cell_type),
                )
            }
        };
        let Self {
            with_route,
            with_table,
            ..
        } = *self;
        limits.check_grid(rows, cols, with_route, with_table)?;
        Ok(Problem {
            rows,
            cols,
            with_route,
            with_table,
            cells,
        })
    }
}

/// A grid that can be solved, and what is asked of it.
pub struct Problem<'a> {
    pub rows: usize,
    pub cols: usize,
    pub with_route: bool,
    pub with_table: bool,
    cells: Form<'a>,
}

enum Form<'a> {
    Packed(Grid<'a>),
    /// The whole encoded item, and a type that holds its cells.
    Rows(&'a [u8], CellType),
}

impl<'a> Problem<'a> {
    /// The grid, if it came packed and so needs no scratch.
    #[inline]
    pub fn packed(&self) -> Option<Grid<'a>> {
        if let Form::Packed(grid) = self.cells {
            Some(grid)
        } else {
            None
        }
    }

    /// A type that holds every cell.
    #[inline]
    pub fn cell_type(&self) -> CellType {
        match self.cells {
            Form::Packed(grid) => grid.cell_type(),
            Form::Rows(_, cell_type) => cell_type,
        }
    }

    /// The bytes of scratch that [`Self::grid`] fills.
    #[inline]
    pub fn scratch_bytes(&self) -> usize {
        match self.cells {
            Form::Packed(_) => 0,
            Form::Rows(_, cell_type) => self.rows * self.cols * cell_type.size(),
        }
    }

    /// Borrows packed cells, or unpacks rows into `scratch`.
    #[inline]
    pub fn grid<'s>(&'s self, scratch: &'s mut Vec<u8>) -> Result<Grid<'s>, Error> {
        let (item, cell_type) = match self.cells {
            Form::Packed(grid) => return Ok(grid),
            Form::Rows(item, cell_type) => (item, cell_type),
        };
        if scratch.len() < self.scratch_bytes() + SLACK {
            *scratch = vec![0; self.scratch_bytes() + SLACK];
        }
        unpack_rows(item, cell_type, scratch)?;
        let bytes = &scratch[..self.scratch_bytes()];
        Ok(Grid::packed(self.rows, self.cols, cell_type, bytes)?)
    }

    /// Turns rows into packed cells, which take the front of `room`. It needs [`SLACK`] to spare.
    #[inline]
    pub fn pack(&mut self, room: &mut &'a mut [u8]) -> Result<(), Error> {
        if let Form::Rows(item, cell_type) = self.cells {
            unpack_rows(item, cell_type, room)?;
            let bytes = room
                .split_off_mut(..self.scratch_bytes())
                .ok_or(Error::Panic)?;
            self.cells = Form::Packed(Grid::packed(self.rows, self.cols, cell_type, bytes)?);
        }
        Ok(())
    }
}

/// An item may give its grid in several parts, whose rows follow each other.
fn unpack_rows(item: &[u8], cell_type: CellType, room: &mut [u8]) -> Result<(), Error> {
    let mut filled = 0;
    let mut fields = Fields::of("BatchItem", item);
    while let Some(field) = fields.next()? {
        if let (1, Value::Bytes(grid)) = field {
            filled += match cell_type {
                CellType::I16 => row::unpack::<2>(grid, &mut room.as_chunks_mut().0[filled..])?,
                _ => row::unpack::<4>(grid, &mut room.as_chunks_mut().0[filled..])?,
            };
        }
    }
    Ok(())
}

/// The items of a `SolveBatchRequest`, or of any run of its fields.
pub struct BatchItems<'a>(Fields<'a>);

impl<'a> BatchItems<'a> {
    pub fn new(encoded: &'a [u8]) -> Self {
        Self(Fields::of("SolveBatchRequest", encoded))
    }

    pub fn bytes_left(&self) -> usize {
        self.0.bytes_left()
    }

    #[inline(always)]
    pub fn next_item(&mut self) -> Result<Option<Item<'a>>, Error> {
        match self.next_encoded()? {
            Some(item) => Item::decode("BatchItem", item, true).map(Some),
            None => Ok(None),
        }
    }

    /// Passes the next item without looking inside it, and says whether there was one.
    #[inline(always)]
    pub fn skip_item(&mut self) -> Result<bool, Error> {
        Ok(self.next_encoded()?.is_some())
    }

    #[inline(always)]
    fn next_encoded(&mut self) -> Result<Option<&'a [u8]>, Error> {
        while let Some(field) = self.0.next()? {
            match field {
                (1, Value::Bytes(item)) => return Ok(Some(item)),
                (1, _) => return Err(self.0.wrong_type()),
                _ => {}
            }
        }
        Ok(None)
    }
}

/// A `SolveLargeRequest`.
#[derive(Default)]
pub struct BandRequest<'a> {
    pub total_rows: usize,
    pub first_row: usize,
    pub band: PackedFields<'a>,
    pub with_route: bool,
}

impl<'a> BandRequest<'a> {
    pub fn decode(encoded: &'a [u8]) -> Result<Self, Error> {
        let mut request = Self::default();
        let mut fields = Fields::of("SolveLargeRequest", encoded);
        while let Some(field) = fields.next()? {
            match field {
                (1, Value::Varint(rows)) => request.total_rows = uint32(rows),
                (2, Value::Varint(row)) => request.first_row = uint32(row),
                (3, Value::Bytes(band)) => request.band.merge(band)?,
                (4, Value::Varint(flag)) => request.with_route = flag != 0,
                (1..=4, _) => return Err(fields.wrong_type()),
                _ => {}
            }
        }
        Ok(request)
    }
}

/// Checks the encoding of a `GetInfoRequest`, which has no fields of its own.
pub fn info_request(encoded: &[u8]) -> Result<(), Error> {
    let mut fields = Fields::of("GetInfoRequest", encoded);
    while fields.next()?.is_some() {}
    Ok(())
}

/// A `PackedGrid`.
#[derive(Default)]
pub struct PackedFields<'a> {
    pub rows: usize,
    pub cols: usize,
    cell_type: i32,
    cells: &'a [u8],
}

impl<'a> PackedFields<'a> {
    #[inline(always)]
    pub fn grid(&self) -> Result<Grid<'a>, Error> {
        let grid = |cell_type| Grid::packed(self.rows, self.cols, cell_type, self.cells);
        match packed::cell_type(self.cell_type).map(grid) {
            Some(Ok(grid)) => Ok(grid),
            // The slower check has the fuller message.
            _ => Ok(grid(self.check(1)?)?),
        }
    }

    #[inline(always)]
    fn merge(&mut self, mut encoded: &'a [u8]) -> Result<(), Error> {
        // Every encoder begins a small grid so. Taking it at once saves three turns of the loop.
        if let [
            0x08,
            rows @ ..0x80,
            0x10,
            cols @ ..0x80,
            0x18,
            cell_type @ ..0x80,
            ref rest @ ..,
        ] = *encoded
        {
            (self.rows, self.cols, self.cell_type) = (rows.into(), cols.into(), cell_type.into());
            encoded = rest;
        }
        let mut fields = Fields::of("PackedGrid", encoded);
        while let Some(field) = fields.next()? {
            match field {
                (1, Value::Varint(rows)) => self.rows = uint32(rows),
                (2, Value::Varint(cols)) => self.cols = uint32(cols),
                (3, Value::Varint(cell_type)) => self.cell_type = cell_type as i32,
                (4, Value::Bytes(cells)) => self.cells = cells,
                (1..=4, _) => return Err(fields.wrong_type()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Checks that the cells make exactly `count` grids.
    #[cold]
    fn check(&self, count: usize) -> Result<CellType, Error> {
        let cells = count as u128 * self.rows as u128 * self.cols as u128;
        if cells == 0 {
            return Err(GridError::Empty.into());
        }
        let cell_type = self.cell_type()?;
        if cells * cell_type.size() as u128 == self.cells.len() as u128 {
            return Ok(cell_type);
        }
        let [count, rows, cols, found, size] = [
            count,
            self.rows,
            self.cols,
            self.cells.len(),
            cell_type.size(),
        ]
        .map(|n| n as u128);
        let expected = cells * size;
        let bits = size * 8;
        let hint = hint_at_64_bits(found, cells);
        let grids = if count == 1 {
            String::new()
        } else {
            format!("{count} grids of ")
        };
        let message = format!(
            "the cells take {found} bytes; expected {expected} for {grids}{rows} x {cols} {bits}-bit cells{hint}",
        );
        let sizes = [
            ("found", found),
            ("expected", expected),
            ("cell_bits", bits),
        ];
        let shape = [("count", count), ("rows", rows), ("cols", cols)];
        Err(Error::invalid(
            Reason::SizeMismatch,
            message,
            &[sizes, shape].concat(),
        ))
    }

    #[inline]
    fn cell_type(&self) -> Result<CellType, Error> {
        packed::cell_type(self.cell_type).ok_or(Error::UnknownCellType(self.cell_type))
    }
}

fn hint_at_64_bits(bytes: u128, cells: u128) -> &'static str {
    let hint = "; they would fit 64-bit cells, NumPy's default, so convert with astype('<i4')";
    if bytes == cells * 8 { hint } else { "" }
}

/// What counting the `rows` form has found.
#[derive(Clone, Copy, Default)]
struct Rows {
    count: usize,
    cols: usize,
    wide: bool,
    /// The number and length of the first row that differs from row 1.
    ragged: Option<(usize, usize)>,
}

impl Rows {
    #[inline(always)]
    fn add(&mut self, row::Count { cells, wide }: row::Count) {
        self.count += 1;
        self.wide |= wide;
        if self.count == 1 {
            self.cols = cells;
        } else if cells != self.cols {
            self.ragged.get_or_insert((self.count, cells));
        }
    }

    fn checked_count(&self) -> Result<usize, GridError> {
        match self.ragged {
            Some((row, found)) => Err(GridError::Ragged {
                row,
                found,
                expected: self.cols,
            }),
            None if self.cols == 0 => Err(GridError::Empty),
            None => Ok(self.count),
        }
    }
}

/// Protobuf drops the bits that do not fit a field's type.
fn uint32(varint: u64) -> usize {
    varint as u32 as usize
}
