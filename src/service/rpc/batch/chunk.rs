//! Cuts a batch message into chunks, and checks their items.

use bytes::Bytes;

use super::presolved::Presolved;
use crate::{
    service::{
        Call,
        budget::{Class, UNMETERED_BYTES},
        rpc::solve,
    },
    wire::{
        Error, Limit, Limits, Result,
        decode::{BatchItems, Item, Problem, SLACK},
    },
};

/// A chunk closes at this many bytes of items and unpacked cells: enough to be worth a thread.
const CHUNK_BYTES: usize = 1 << 20;

/// A chunk also closes when its items hold this much, so that small ones stay unmetered.
const CHUNK_HELD_BYTES: usize = UNMETERED_BYTES / 2;

/// Grids in `rows` of up to this size are unpacked together, so that they can be solved side by side.
const SMALL_GRID_BYTES: usize = 8 << 10;

/// Room for an item error's text and metadata.
const ERROR_BYTES: usize = 1 << 10;

/// Some items of one message, solved by one job and answered in one message.
#[derive(Default)]
pub struct Chunk {
    pub encoded: Bytes,
    pub first_index: u64,
    pub items: usize,
    /// The most that one of the items needs while it is solved.
    pub working_bytes: usize,
    pub reply_bytes: usize,
    /// The moves of all the routes, which may be found before the first is written.
    moves: usize,
    /// The cells of the small grids that came as `rows`.
    unpacked_bytes: usize,
}

impl Chunk {
    /// What the items hold from the start of the job until their results are written.
    pub fn listed_bytes(&self) -> usize {
        let lists = self.items * size_of::<Checked<'_>>() + Presolved::memory(self.items);
        lists + self.moves + self.unpacked_bytes
    }

    /// Counts what an item will need.
    #[inline(always)]
    fn add(&mut self, call: &Call, item: &Item<'_>) {
        self.items += 1;
        self.reply_bytes += echoed_id(item, &call.limits).len();
        let Ok(problem) = problem(call, item) else {
            self.reply_bytes += ERROR_BYTES;
            return;
        };
        self.working_bytes = self.working_bytes.max(solve::working_bytes(&problem));
        self.reply_bytes += solve::reply_bytes(&problem);
        if problem.with_route {
            self.moves += problem.rows + problem.cols;
        }
        if is_small(&problem) {
            self.unpacked_bytes += problem.scratch_bytes();
        }
    }
}

/// An item's id, and what it asks for or why that is refused.
pub type Checked<'a> = (&'a str, Result<Problem<'a>, Box<Error>>);

pub fn cut_into_chunks(call: &Call, message: &Bytes, first_index: u64) -> Result<Vec<Chunk>> {
    let mut chunks = Vec::new();
    let mut chunk = Chunk {
        first_index,
        ..Chunk::default()
    };
    let mut items = BatchItems::new(message);
    let mut count = 0;
    let mut start = 0;
    while let Some(item) = items.next_item()? {
        count += 1;
        Limit::ItemsPerMessage.check(count, call.limits.max_items_per_message)?;
        chunk.add(call, &item);
        let end = message.len() - items.bytes_left();
        // A large message takes a permit anyway, and more items to a chunk fill the lanes better.
        let mut held = chunk.reply_bytes;
        if message.len() <= UNMETERED_BYTES {
            held += chunk.listed_bytes();
        }
        if end - start + chunk.unpacked_bytes >= CHUNK_BYTES || held >= CHUNK_HELD_BYTES {
            chunks.push(Chunk {
                encoded: message.slice(start..end),
                ..chunk
            });
            chunk = Chunk {
                first_index: first_index + count,
                ..Chunk::default()
            };
            start = end;
        }
    }
    if chunk.items > 0 {
        chunks.push(Chunk {
            encoded: message.slice(start..),
            ..chunk
        });
    }
    Ok(chunks)
}

/// Small grids that came as `rows` are unpacked into `cells`.
pub fn check_items<'a>(
    call: &Call,
    chunk: &'a Chunk,
    cells: &'a mut Vec<u8>,
) -> Result<Vec<Checked<'a>>> {
    cells.resize(chunk.unpacked_bytes + SLACK, 0);
    let mut room = &mut cells[..];
    let mut items = BatchItems::new(&chunk.encoded);
    let mut checked = Vec::with_capacity(chunk.items);
    while let Some(item) = items.next_item()? {
        let id = echoed_id(&item, &call.limits);
        match problem(call, &item) {
            Ok(mut problem) => {
                if is_small(&problem) {
                    problem.pack(&mut room)?;
                }
                checked.push((id, Ok(problem)));
            }
            Err(error) => checked.push((id, Err(Box::new(error)))),
        }
    }
    Ok(checked)
}

#[inline(always)]
fn is_small(problem: &Problem<'_>) -> bool {
    problem.scratch_bytes() <= SMALL_GRID_BYTES
}

/// Checks an item as `Solve` would, so that one too big for the budget also fails alone.
#[inline(always)]
fn problem<'a>(call: &Call, item: &Item<'a>) -> Result<Problem<'a>> {
    let problem = item.problem(&call.limits)?;
    let needed = solve::working_bytes(&problem) + solve::reply_bytes(&problem);
    call.budget.check(Class::Work, needed)?;
    Ok(problem)
}

fn echoed_id<'a>(item: &Item<'a>, limits: &Limits) -> &'a str {
    if item.id.len() as u64 <= limits.max_id_bytes {
        item.id
    } else {
        ""
    }
}
