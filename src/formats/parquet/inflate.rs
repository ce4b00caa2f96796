//! Inflates the pages of a column, on several threads if that is slow.
//!
//! Polars writes large row groups of plain values under zstd, and inflating those takes longer than
//! all the rest of a job.

use std::{
    num::NonZeroUsize,
    sync::{Arc, mpsc},
    thread,
};

use parquet::{
    basic::Compression,
    column::page::{Page, PageReader},
    errors::Result,
    file::{metadata::ColumnChunkMetaData, reader::SerializedPageReader},
};

use super::error::guarded;
use crate::formats::file::InputFile;

/// A smaller column is over too soon to be worth a thread.
const LARGE_COLUMN_BYTES: i64 = 8 << 20;

/// This many inflate pages as fast as one thread can decode them. Each holds a page in memory.
const MAX_THREADS: usize = 4;

pub type PageSource = Box<dyn Iterator<Item = Result<Page>> + Send>;

type Reader = SerializedPageReader<InputFile>;

/// The pages of a column, in order.
pub fn pages(file: &InputFile, chunk: &ColumnChunkMetaData) -> Result<PageSource> {
    // The number of rows is used only with a page index.
    let open = || Reader::new(Arc::new(file.clone()), chunk, 0, None);
    let is_slow = matches!(
        chunk.compression(),
        Compression::ZSTD(_) | Compression::GZIP(_)
    );
    if !is_slow || chunk.uncompressed_size() < LARGE_COLUMN_BYTES {
        return Ok(Box::new(open()?));
    }

    // Each thread walks all the headers, and they take turns at the pages.
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let threads = cores.min(MAX_THREADS);
    let mut receivers = Vec::new();
    for first in 0..threads {
        let mut reader = open()?;
        // With no room in the channel, a thread is at most one page ahead.
        let (sender, receiver) = mpsc::sync_channel(0);
        thread::spawn(move || {
            let mut others = first;
            while let Some(page) = guarded(|| page_after(&mut reader, others)).transpose() {
                let has_failed = page.is_err();
                if sender.send(page).is_err() || has_failed {
                    return;
                }
                others = threads - 1;
            }
        });
        receivers.push(receiver);
    }
    let in_turn = (0..).map_while(move |index| receivers[index % threads].recv().ok());
    Ok(Box::new(in_turn.fuse().map(|page| Ok(page?))))
}

/// Skips so many pages of `others`, and inflates the next.
fn page_after(reader: &mut Reader, others: usize) -> Result<Option<Page>> {
    for _ in 0..others {
        // Skipping alone would count an index page, which reading passes over.
        if reader.peek_next_page()?.is_none() {
            return Ok(None);
        }
        reader.skip_next_page()?;
    }
    // Do not peek here: the library would then show the page's body to our check of its header.
    reader.get_next_page()
}
