//! NumPy's `.npy`: one grid or a stack, or several arrays saved one after another.

mod block;
mod header;
mod interleaved;

use std::io::{self, Read, Take};
use std::{iter, ops::Range};

use super::entry::{Cells, Entries, Entry, Id};
use super::error::{LimitExceeded, ReadError};
use super::file::InputFile;
use super::{MAX_BYTES, Stream};
use block::Block;
use header::Header;

pub const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: usize = 1 << 16;
/// The most that is fetched from a file at once. A larger grid is left there.
pub const BLOCK_BYTES: usize = 8 << 20;

pub enum Origin {
    /// Some bytes of a file. It stays where an array's cells begin until that array is done.
    File(Take<InputFile>),
    Pipe(Stream),
}

struct Array {
    header: Header,
    next: usize,
    block: Option<Block>,
    /// A copy of an interleaved stack, with its grids one after another.
    separated: Option<InputFile>,
}

/// The grids of each array in turn. `id` is given to a 2-D array.
pub fn read(mut source: Origin, id: Id) -> Entries {
    let mut array: Option<Array> = None;
    let mut next = move || loop {
        if let Some(array) = array
            .as_mut()
            .filter(|array| array.next < array.header.count)
        {
            let grid = array.next_grid(&mut source)?;
            let id = id.clone().filter(|_| !array.header.is_stack);
            return Ok(Some(Entry {
                id,
                line: 0,
                grid,
                ends_input: false,
            }));
        }
        let last = array.take().map(|array| array.header);
        let Some(header) = next_header(source.after(last), last.is_none())? else {
            return Ok(None);
        };
        array = Some(Array {
            header,
            next: 0,
            block: None,
            separated: None,
        });
    };
    Box::new(iter::from_fn(move || next().transpose()))
}

impl Origin {
    /// What follows the cells of an array whose grids have all been read.
    fn after(&mut self, array: Option<Header>) -> &mut dyn Read {
        match self {
            Self::Pipe(pipe) => pipe,
            Self::File(file) => {
                let cells = array.map_or(0, |header| header.count * header.grid_bytes()) as u64;
                file.get_mut().position += cells;
                file.set_limit(file.limit().saturating_sub(cells));
                file
            }
        }
    }
}

impl Array {
    /// The next grid, or that grid's error. An outer error ends the input.
    fn next_grid(&mut self, source: &mut Origin) -> io::Result<Result<Cells, ReadError>> {
        let Self {
            header,
            next: index,
            ..
        } = *self;
        self.next += 1;
        let block = match (
            self.block.take().filter(|it| it.grids.contains(&index)),
            source,
        ) {
            (Some(block), _) => block,
            (None, Origin::Pipe(pipe)) => piped(pipe, header, index)?,
            (None, Origin::File(rest)) => {
                let cells = rest.get_ref().clone();
                let complete = complete_grids(header, rest.limit(), index)?;
                let end = complete.min(index + (BLOCK_BYTES / header.grid_bytes()).max(1));
                cells
                    .progress
                    .set(cells.position + (end * header.grid_bytes()) as u64);
                if index == 0 {
                    self.separated = interleaved::separate(cells.clone(), header)?;
                }
                let fetch = self.fetcher(cells, index..end)?;
                if header.grid_bytes() > BLOCK_BYTES {
                    let band = Box::new(move |rows| Ok(fetch(rows)?.grid(index)));
                    return Ok(Ok(Cells::File {
                        rows: header.rows,
                        cols: header.cols,
                        band,
                    }));
                }
                fetch(0..header.rows)?
            }
        };
        Ok(self.block.insert(block).grid(index).map(Cells::Memory))
    }

    /// Gives what fetches some rows of these grids, or of the first alone, from wherever is quickest.
    fn fetcher(
        &self,
        mut cells: InputFile,
        mut grids: Range<usize>,
    ) -> io::Result<impl Fn(Range<usize>) -> io::Result<Block> + use<>> {
        let mut header = self.header;
        let mut in_file = grids.clone();
        if let Some(copy) = &self.separated {
            cells = copy.at((grids.start * header.grid_bytes()) as u64);
            header.count = 1;
            in_file = 0..1;
            grids.end = grids.start + 1;
        }
        if let Some(copy) = interleaved::in_row_order(cells.clone(), header)? {
            cells = copy;
            header.fortran = false;
        }
        Ok(move |rows| {
            let block = Block::fetch(cells.clone(), header, in_file.clone(), rows)?;
            Ok(Block {
                grids: grids.clone(),
                ..block
            })
        })
    }
}

fn next_header(mut stream: impl Read, is_first: bool) -> io::Result<Option<Header>> {
    let malformed = |message| Err(ReadError::malformed(message).into());
    let opening = take(&mut stream, MAGIC.len() + 2)?;
    let length_bytes = match opening.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some(_) => return malformed("the .npy version is not 1, 2 or 3"),
        None if is_first => return malformed("this is not a .npy file"),
        None if opening.is_empty() => return Ok(None),
        None => return malformed("the array is followed by bytes that its shape leaves out"),
    };
    let length = take(&mut stream, length_bytes)?;
    let length = length
        .iter()
        .rev()
        .fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    if length > MAX_HEADER_BYTES {
        let message = "the .npy header is longer than the limit of 64 KiB";
        return Err(ReadError::binary(LimitExceeded, message).into());
    }
    let text = take(stream, length)?;
    if text.len() < length {
        return malformed("the .npy header is cut short");
    }
    Ok(Some(Header::parse(&text)?))
}

/// The next `count` bytes, or as many as there are.
fn take(stream: impl Read, count: usize) -> io::Result<Vec<u8>> {
    // A header's word is not enough to reserve much memory on.
    let mut bytes = Vec::with_capacity(count.min(BLOCK_BYTES));
    stream.take(count as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The least that must be taken from a pipe to have grid `index`.
fn piped(pipe: impl Read, header: Header, index: usize) -> io::Result<Block> {
    let grids = if header.fortran {
        0..header.count
    } else {
        index..index + 1
    };
    let wanted = grids.len() * header.grid_bytes();
    if wanted > MAX_BYTES {
        let what = if grids.len() > 1 {
            "a stack in Fortran order"
        } else {
            "a grid"
        };
        let message = format!(
            "{what} of {wanted} bytes is over the limit of {} MiB for a pipe or compressed \
             data; an uncompressed file has no limit",
            MAX_BYTES >> 20
        );
        return Err(ReadError::binary(LimitExceeded, message).into());
    }
    let bytes = take(pipe, wanted)?;
    complete_grids(
        header,
        (index * header.grid_bytes() + bytes.len()) as u64,
        index,
    )?;
    Ok(Block {
        header,
        grids,
        rows: 0..header.rows,
        bytes,
    })
}

/// How many grids lie whole in the array's first `found` bytes, provided that grid `index` does.
fn complete_grids(header: Header, found: u64, index: usize) -> Result<usize, ReadError> {
    let expected = header.count * header.grid_bytes();
    let found = found.min(expected as u64) as usize;
    let complete = if header.fortran && found < expected {
        0
    } else {
        found / header.grid_bytes()
    };
    if complete > index {
        return Ok(complete);
    }
    let grid = index + 1;
    let count = header.count;
    let message = format!(
        "grid {grid} of {count} is cut short: the cells take {found} bytes; expected {expected}"
    );
    Err(ReadError::malformed(message))
}
