//! Cuts a batch message into chunks, and checks their items on the way.

use std::mem;

use bytes::{Buf, Bytes};
use self_cell::self_cell;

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

/// An item's id, and what it asks for or why that is refused.
pub struct Checked<'a> {
    pub id: &'a str,
    pub problem: Result<Problem<'a>, Box<Error>>,
}

type CheckedList<'a> = Vec<Checked<'a>>;

self_cell!(
    /// Items together with the message that they borrow from, so that they can change threads.
    struct OwnedItems {
        owner: Bytes,
        #[covariant]
        dependent: CheckedList,
    }
);

/// Some items of one message, solved by one job and answered in one message.
pub struct Chunk {
    pub first_index: u64,
    pub size: Size,
    items: OwnedItems,
}

impl Chunk {
    /// Gives the items to `solve`, with the small grids that came as `rows` unpacked.
    pub fn unpack<T>(mut self, solve: impl FnOnce(&[Checked<'_>]) -> Result<T>) -> Result<T> {
        self.items.with_dependent_mut(|_, items| {
            let mut cells = vec![0; self.size.unpacked_bytes + SLACK];
            let mut room = &mut cells[..];
            let mut items = mem::take(items);
            for problem in items.iter_mut().flat_map(|item| &mut item.problem) {
                if is_small(problem) {
                    problem.pack(&mut room)?;
                }
            }
            solve(&items)
        })
    }
}

/// What the items of a chunk take.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub items: usize,
    pub encoded_bytes: usize,
    /// The most that one of the items needs while it is solved.
    pub working_bytes: usize,
    pub reply_bytes: usize,
    /// The moves of all the routes, which may be found before the first is written.
    moves: usize,
    /// The cells of the small grids that came as `rows`.
    unpacked_bytes: usize,
}

impl Size {
    /// What the items hold from the start of the job until their results are written.
    pub fn listed_bytes(&self) -> usize {
        let lists = self.items * size_of::<Checked<'_>>() + Presolved::memory(self.items);
        lists + self.moves + self.unpacked_bytes
    }

    #[inline(always)]
    fn add(&mut self, item: &Checked<'_>) {
        self.items += 1;
        self.reply_bytes += item.id.len();
        let Ok(problem) = &item.problem else {
            self.reply_bytes += ERROR_BYTES;
            return;
        };
        self.working_bytes = self.working_bytes.max(solve::working_bytes(problem));
        self.reply_bytes += solve::reply_bytes(problem);
        if problem.with_route {
            self.moves += problem.rows + problem.cols;
        }
        if is_small(problem) {
            self.unpacked_bytes += problem.scratch_bytes();
        }
    }

    #[inline(always)]
    fn is_full(&self, message_is_small: bool) -> bool {
        // A large message takes a permit anyway, and more items to a chunk fill the lanes better.
        let mut held = self.reply_bytes;
        if message_is_small {
            held += self.listed_bytes();
        }
        self.encoded_bytes + self.unpacked_bytes >= CHUNK_BYTES || held >= CHUNK_HELD_BYTES
    }
}

/// What is left of a message. Its chunks are cut one at a time, since the checked items of a whole
/// message could take many times its size.
#[derive(Default)]
pub struct Uncut {
    encoded: Bytes,
    items: usize,
    /// An item is measured with any unknown fields before it.
    largest_item_bytes: usize,
    /// The index of its next item within the call.
    pub next_index: u64,
    /// Whether the whole message was small enough to be unmetered.
    pub is_small: bool,
}

impl Uncut {
    /// Counts the items first, so that none is answered if there are too many.
    pub fn new(message: Bytes, next_index: u64, limits: &Limits) -> Result<Self> {
        let mut items = 0;
        let mut largest_item_bytes = 0;
        let mut encoded = BatchItems::new(&message);
        let mut bytes_left = message.len();
        while encoded.skip_item()? {
            items += 1;
            Limit::ItemsPerMessage.check(items as u64, limits.max_items_per_message)?;
            largest_item_bytes = largest_item_bytes.max(bytes_left - encoded.bytes_left());
            bytes_left = encoded.bytes_left();
        }
        let mut uncut = Self {
            is_small: message.len() <= UNMETERED_BYTES,
            encoded: message,
            items,
            largest_item_bytes,
            next_index,
        };
        uncut.release_if_empty();
        Ok(uncut)
    }

    pub fn is_empty(&self) -> bool {
        self.items == 0
    }

    /// About how many bytes the next cut may read.
    pub fn bytes_to_cut(&self) -> usize {
        let usual = self.encoded.len().min(CHUNK_BYTES);
        usual.max(self.largest_item_bytes)
    }

    pub fn cut(&mut self, call: &Call) -> Result<Chunk> {
        let mut size = Size::default();
        let items = OwnedItems::try_new(self.encoded.clone(), |message| -> Result<_> {
            let mut checked = Vec::new();
            let mut encoded = BatchItems::new(message);
            while size.items < self.items
                && !size.is_full(self.is_small)
                && let Some(item) = encoded.next_item()?
            {
                let item = Checked {
                    id: echoed_id(&item, &call.limits),
                    problem: problem(call, &item).map_err(Box::new),
                };
                size.add(&item);
                size.encoded_bytes = message.len() - encoded.bytes_left();
                checked.push(item);
            }
            checked.shrink_to_fit();
            Ok(checked)
        })?;
        let first_index = self.next_index;
        self.encoded.advance(size.encoded_bytes);
        self.items -= size.items;
        self.next_index += size.items as u64;
        self.release_if_empty();
        Ok(Chunk {
            first_index,
            size,
            items,
        })
    }

    /// Even an empty slice holds on to its message, and to that message's permit.
    fn release_if_empty(&mut self) {
        if self.is_empty() {
            self.encoded = Bytes::new();
        }
    }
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
