//! What a server accepts.

use super::{Error, Limits};

#[doc(hidden)]
impl Limits {
    /// With these no reply passes 4 MiB, which is the limit that clients come with.
    pub const DEFAULTS: Self = Self {
        max_message_bytes: 16 << 20,
        max_items_per_message: 10_000,
        max_id_bytes: 1 << 10,
        max_cols: 1 << 20,
        max_stack_grids: 1 << 18,
        max_route_rooms: 200_000,
        max_route_cells: 1 << 30,
        max_table_cells: 1 << 18,
        max_stack_moves: 1 << 20,
    };

    pub fn by_name(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("max_message_bytes", self.max_message_bytes),
            ("max_items_per_message", self.max_items_per_message),
            ("max_id_bytes", self.max_id_bytes),
            ("max_cols", self.max_cols),
            ("max_stack_grids", self.max_stack_grids),
            ("max_route_rooms", self.max_route_rooms),
            ("max_route_cells", self.max_route_cells),
            ("max_table_cells", self.max_table_cells),
            ("max_stack_moves", self.max_stack_moves),
        ]
    }

    /// Holds a grid's shape, and what is asked of it, to the limits.
    #[inline]
    pub fn check_grid(
        &self,
        rows: usize,
        cols: usize,
        with_route: bool,
        with_table: bool,
    ) -> Result<(), Error> {
        let (rows, cols) = (rows as u64, cols as u64);
        Limit::Cols.check(cols, self.max_cols)?;
        if with_route {
            Limit::RouteRooms.check(rows + cols - 1, self.max_route_rooms)?;
            Limit::RouteCells.check(rows * cols, self.max_route_cells)?;
        }
        if with_table {
            Limit::TableCells.check(rows * cols, self.max_table_cells)?;
        }
        Ok(())
    }
}

/// Something that a request can have too much of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    MessageBytes,
    InflatedBytes,
    /// A health or reflection request, whose limit is fixed.
    StandardMessageBytes,
    ItemsPerMessage,
    IdBytes,
    Cols,
    StackGrids,
    StackMoves,
    RouteRooms,
    RouteCells,
    TableCells,
    WorkingMemory,
}

impl Limit {
    pub fn check(self, found: u64, max: u64) -> Result<(), Error> {
        if found > max {
            Err(Error::LimitExceeded {
                limit: self,
                found,
                max,
            })
        } else {
            Ok(())
        }
    }

    /// The name of its setting, and the words around the number that was found.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::MessageBytes => ["max_message_bytes", "the message has", "bytes"],
            Self::InflatedBytes => [
                "max_message_bytes",
                "the message inflates to",
                "bytes or more",
            ],
            Self::ItemsPerMessage => ["max_items_per_message", "the message has", "items or more"],
            Self::IdBytes => ["max_id_bytes", "the id has", "bytes"],
            Self::Cols => ["max_cols", "the grid has", "columns"],
            Self::StackGrids => ["max_stack_grids", "the stack has", "grids"],
            Self::StackMoves => ["max_stack_moves", "the stack's routes have", "moves"],
            Self::RouteRooms => ["max_route_rooms", "the route has", "rooms"],
            Self::RouteCells => ["max_route_cells", "the route is asked of", "cells"],
            Self::TableCells => ["max_table_cells", "the table has", "cells"],
            Self::StandardMessageBytes => ["standard_message_bytes", "the message has", "bytes"],
            Self::WorkingMemory => ["memory_budget", "solving needs", "bytes"],
        }
    }

    pub(super) fn name(self) -> &'static str {
        self.words()[0]
    }

    pub(super) fn explain(self, found: u64, max: u64) -> String {
        let [name, subject, unit] = self.words();
        let rule = match self {
            Self::StandardMessageBytes => {
                format!("a health or reflection request may have at most {max} bytes")
            }
            Self::WorkingMemory => format!("its share of the budget is {max}"),
            _ => format!("the limit {name} is {max}"),
        };
        format!("{subject} {found} {unit}; {rule}")
    }
}
