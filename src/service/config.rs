//! The service's settings.

use std::{num::NonZeroUsize, thread, time::Duration};

use crate::wire::Limits;

/// The settings of a [`DungeonServer`](super::DungeonServer). Each has the name and the default of
/// a flag of `dungeon-server`.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) limits: Limits,
    pub(crate) memory_budget: u64,
    pub(crate) threads: NonZeroUsize,
    pub(crate) stall_timeout: Duration,
    /// Whether errors name the flags of `dungeon-server`.
    pub(crate) cites_flags: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            limits: Limits::DEFAULTS,
            memory_budget: Self::MEMORY_BUDGET,
            threads: thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            stall_timeout: Duration::from_secs(60),
            cites_flags: false,
        }
    }
}

impl Config {
    pub(crate) const MEMORY_BUDGET: u64 = 512 << 20;

    /// The bytes for messages and for solving them. Messages get half, and
    /// [`max_message_bytes`](Self::max_message_bytes) is lowered to that if it is more.
    #[must_use]
    pub fn memory_budget(mut self, bytes: u64) -> Self {
        self.memory_budget = bytes;
        self
    }

    /// How many large grids are solved at once, on tokio's blocking threads.
    #[must_use]
    pub fn threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = threads;
        self
    }

    /// How long a client may send nothing in the middle of a request, or read nothing of a reply.
    #[must_use]
    pub fn stall_timeout(mut self, time: Duration) -> Self {
        self.stall_timeout = time;
        self
    }

    /// The limit on the size of a request message, before and after decompression.
    #[must_use]
    pub fn max_message_bytes(mut self, limit: u64) -> Self {
        self.limits.max_message_bytes = limit;
        self
    }

    /// The limit on the items in one batch message.
    #[must_use]
    pub fn max_items_per_message(mut self, limit: u64) -> Self {
        self.limits.max_items_per_message = limit;
        self
    }

    /// The limit on the size of an item's id.
    #[must_use]
    pub fn max_id_bytes(mut self, limit: u64) -> Self {
        self.limits.max_id_bytes = limit;
        self
    }

    /// The limit on the width of a grid.
    #[must_use]
    pub fn max_cols(mut self, limit: u64) -> Self {
        self.limits.max_cols = limit;
        self
    }

    /// The limit on the grids in one stack.
    #[must_use]
    pub fn max_stack_grids(mut self, limit: u64) -> Self {
        self.limits.max_stack_grids = limit;
        self
    }

    /// The limit on the rooms on a route, which are rows + cols - 1.
    #[must_use]
    pub fn max_route_rooms(mut self, limit: u64) -> Self {
        self.limits.max_route_rooms = limit;
        self
    }

    /// The limit on the cells of a grid whose route is asked for.
    #[must_use]
    pub fn max_route_cells(mut self, limit: u64) -> Self {
        self.limits.max_route_cells = limit;
        self
    }

    /// The limit on the cells of a grid whose table is asked for.
    #[must_use]
    pub fn max_table_cells(mut self, limit: u64) -> Self {
        self.limits.max_table_cells = limit;
        self
    }

    /// The limit on the moves of all the routes of one stack.
    #[must_use]
    pub fn max_stack_moves(mut self, limit: u64) -> Self {
        self.limits.max_stack_moves = limit;
        self
    }
}
