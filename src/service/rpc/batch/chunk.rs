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
        decode::{BatchItems, Item, Problem},
    },
};

/// A chunk closes at this many bytes of items: enough to be worth a thread.
const CHUNK_BYTES: usize = 1 << 20;

/// A chunk also closes when its items hold this much, so that small ones stay unmetered.
const CHUNK_HELD_BYTES: usize = UNMETERED_BYTES / 2;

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
}

impl Chunk {
    /// What the items hold from the start of the job until their results are written.
    pub fn listed_bytes(&self) -> usize {
        self.items * size_of::<Checked<'_>>() + Presolved::memory(self.items) + self.moves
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
    let (mut items, mut count, mut start) = (BatchItems::new(message), 0, 0);
    while let Some(item) = items.next_item()? {
        count += 1;
        Limit::ItemsPerMessage.check(count, call.limits.max_items_per_message)?;
        chunk.items += 1;
        chunk.reply_bytes += echoed_id(&item, &call.limits).len();
        match problem(call, &item) {
            Ok(problem) => {
                chunk.working_bytes = chunk.working_bytes.max(solve::working_bytes(&problem));
                chunk.reply_bytes += solve::reply_bytes(&problem);
                chunk.moves += if problem.with_route {
                    problem.rows + problem.cols
                } else {
                    0
                };
            }
            Err(_) => chunk.reply_bytes += ERROR_BYTES,
        }
        let end = message.len() - items.bytes_left();
        // A large message takes a permit anyway, and more items to a chunk fill the lanes better.
        let held = chunk.reply_bytes
            + if message.len() <= UNMETERED_BYTES {
                chunk.listed_bytes()
            } else {
                0
            };
        if end - start >= CHUNK_BYTES || held >= CHUNK_HELD_BYTES {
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

pub fn check_items<'a>(call: &Call, chunk: &'a Chunk) -> Result<Vec<Checked<'a>>> {
    let (mut items, mut checked) = (
        BatchItems::new(&chunk.encoded),
        Vec::with_capacity(chunk.items),
    );
    while let Some(item) = items.next_item()? {
        let id = echoed_id(&item, &call.limits);
        match problem(call, &item) {
            Ok(problem) => checked.push((id, Ok(problem))),
            Err(error) => checked.push((id, Err(Box::new(error)))),
        }
    }
    Ok(checked)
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
