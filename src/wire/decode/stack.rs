//! A `SolveStackRequest`, whose grids either share one shape or each have their own.

use std::iter;

use super::{
    PackedFields,
    fields::{Fields, Value},
    hint_at_64_bits, uint32,
};
use crate::{
    reason::Reason,
    solver::{CellType, Grid, GridError, Stack, Sweep},
    wire::{Error, Limit, Limits, Result},
};

const NAME: &str = "SolveStackRequest";
const ROWS: u32 = 3;
const COLS: u32 = 4;

#[derive(Default)]
pub struct StackRequest<'a> {
    pub count: usize,
    pub with_route: bool,
    grids: PackedFields<'a>,
    /// The lengths of the lists `rows` and `cols`.
    listed: [usize; 2],
    /// Read again for the two lists, so that they take no memory.
    encoded: &'a [u8],
}

/// What checking a stack has found out.
#[derive(Clone, Copy)]
pub struct StackPlan {
    cell_type: CellType,
    pub grids: usize,
    pub cells: usize,
    /// Whether the grids share a shape, and no routes are asked for.
    pub is_plain: bool,
    /// The moves of all the routes, or 0 if they are not asked for.
    pub moves: usize,
    /// The most memory that one of the grids needs while it is solved.
    pub working_bytes: usize,
}

impl<'a> StackRequest<'a> {
    pub fn decode(encoded: &'a [u8]) -> Result<Self> {
        let mut request = Self {
            encoded,
            ..Self::default()
        };
        let mut fields = Fields::of(NAME, encoded);
        while let Some(field) = fields.next()? {
            match field {
                (1, Value::Varint(count)) => request.count = uint32(count),
                (2, Value::Bytes(grids)) => request.grids.merge(grids)?,
                (list @ (ROWS | COLS), Value::Varint(_)) => {
                    request.listed[usize::from(list == COLS)] += 1;
                }
                (list @ (ROWS | COLS), Value::Bytes(run)) => {
                    let mut sides = Fields::of(NAME, run);
                    while sides.bytes_left() > 0 {
                        sides.varint()?;
                        request.listed[usize::from(list == COLS)] += 1;
                    }
                }
                (5, Value::Varint(flag)) => request.with_route = flag != 0,
                (1..=5, _) => return Err(fields.wrong_type()),
                _ => {}
            }
        }
        Ok(request)
    }

    /// Checks that the shapes fill the cells exactly, within the limits.
    pub fn plan(&self, limits: &Limits) -> Result<StackPlan> {
        Limit::StackGrids.check(self.count as u64, limits.max_stack_grids)?;
        let cell_type = if self.is_mixed() {
            self.check_lists()
        } else {
            self.grids.check(self.count)
        }?;
        let cells = self.grids.cells.len() / cell_type.size();
        let is_plain = !self.is_mixed() && !self.with_route;
        let mut plan = StackPlan {
            cell_type,
            grids: self.count,
            cells,
            is_plain,
            moves: 0,
            working_bytes: 0,
        };
        let mut add = |(rows, cols), grids: usize| {
            limits.check_grid(rows, cols, self.with_route, false)?;
            plan.moves += if self.with_route {
                grids * (rows + cols - 2)
            } else {
                0
            };
            plan.working_bytes = plan
                .working_bytes
                .max(Sweep::memory(rows, cols, self.with_route));
            Ok(())
        };
        if self.is_mixed() {
            for (shape, number) in self.shapes().zip(1..) {
                add(shape, 1).map_err(|error: Error| error.within("grid", number))?;
            }
        } else {
            add((self.grids.rows, self.grids.cols), self.count)?;
        }
        Limit::StackMoves.check(plan.moves as u64, limits.max_stack_moves)?;
        Ok(plan)
    }

    /// The grids, one at a time.
    pub fn grids(&self, StackPlan { cell_type, .. }: StackPlan) -> impl Iterator<Item = Grid<'a>> {
        let mut rest = self.grids.cells;
        self.shapes().map(move |(rows, cols)| {
            let cells = rest
                .split_off(..rows * cols * cell_type.size())
                .unwrap_or_default();
            Grid::packed(rows, cols, cell_type, cells).expect("the plan has checked it")
        })
    }

    /// If the stack is plain, cuts it into stacks of about `cells` cells.
    pub fn stacks(&self, plan: StackPlan, cells: usize) -> Option<impl Iterator<Item = Stack<'a>>> {
        let PackedFields { rows, cols, .. } = plan.is_plain.then_some(&self.grids)?;
        let grid_bytes = rows * cols * plan.cell_type.size();
        let parts = self
            .grids
            .cells
            .chunks(cells.div_ceil(rows * cols) * grid_bytes);
        Some(parts.map(move |part| {
            Stack::packed(part.len() / grid_bytes, *rows, *cols, plan.cell_type, part)
                .expect("the plan has checked it")
        }))
    }

    fn is_mixed(&self) -> bool {
        self.listed != [0, 0]
    }

    fn shapes(&self) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        let listed = self.sides(ROWS).zip(self.sides(COLS));
        listed
            .chain(iter::repeat((self.grids.rows, self.grids.cols)))
            .take(self.count)
    }

    /// One of the two lists, which may come in packed runs or one number to a field.
    fn sides(&self, list: u32) -> impl Iterator<Item = usize> + use<'a> {
        let mut fields = Fields::of(NAME, self.encoded);
        let mut run = Fields::of(NAME, &[]);
        iter::from_fn(move || {
            while run.bytes_left() == 0 {
                match fields.next().ok()?? {
                    (number, Value::Varint(side)) if number == list => return Some(uint32(side)),
                    (number, Value::Bytes(sides)) if number == list => {
                        run = Fields::of(NAME, sides)
                    }
                    _ => {}
                }
            }
            run.varint().ok().map(uint32)
        })
    }

    fn check_lists(&self) -> Result<CellType> {
        if (self.grids.rows, self.grids.cols) != (0, 0) {
            let message = "the stack has both one shape in `grids` and lists of sides; expected \
                           `grids.rows` and `grids.cols` to be 0 beside the lists";
            return Err(Error::invalid(Reason::TwoGridForms, message.into(), &[]));
        }
        for (list, found) in ["rows", "cols"].into_iter().zip(self.listed) {
            let count = self.count;
            if found != count {
                let message =
                    format!("`{list}` has {found} sides; expected {count}, as in `count`");
                let values = [("found", found as u128), ("expected", count as u128)];
                let error = Error::invalid(Reason::SizeMismatch, message, &values);
                return Err(error.within("grid", found.min(count) + 1));
            }
        }
        let cell_type = self.grids.cell_type()?;
        let found = self.grids.cells.len() as u128;
        let mut cells = 0;
        for ((rows, cols), number) in self.shapes().zip(1..) {
            if rows == 0 || cols == 0 {
                return Err(Error::from(GridError::Empty).within("grid", number));
            }
            cells += rows as u128 * cols as u128;
            let end = cells * cell_type.size() as u128;
            if end > found || (number == self.count && end < found) {
                let hint = if end < found {
                    hint_at_64_bits(found, cells)
                } else {
                    ""
                };
                let message = format!(
                    "its {rows} x {cols} cells end at byte {end}, but the cells take {found} bytes{hint}"
                );
                let shape = [("rows", rows as u128), ("cols", cols as u128)];
                let values = [[("found", found), ("expected", end)], shape].concat();
                let error = Error::invalid(Reason::SizeMismatch, message, &values);
                return Err(error.within("grid", number));
            }
        }
        Ok(cell_type)
    }
}
