//! Inflates the pages of a large column on a thread of its own.
//!
//! Polars writes one row group of plain values under zstd, and inflating those takes longer than all
//! the rest of a job.

use std::{iter, sync::mpsc, thread};

use parquet::{
    basic::Compression, column::page::Page, errors::Result, file::metadata::ColumnChunkMetaData,
};

use super::error::guarded;

/// A smaller column is over too soon to be worth a thread.
const LARGE_COLUMN_BYTES: i64 = 8 << 20;

pub type PageSource = Box<dyn Iterator<Item = Result<Page>> + Send>;

/// The same pages. If they are slow to inflate, the next is made ready while one is being used.
pub fn ahead_if_slow(mut pages: PageSource, chunk: &ColumnChunkMetaData) -> PageSource {
    let is_slow = matches!(
        chunk.compression(),
        Compression::ZSTD(_) | Compression::GZIP(_)
    );
    if !is_slow || chunk.uncompressed_size() < LARGE_COLUMN_BYTES {
        return pages;
    }
    // With no room in the channel, at most one more page is in memory.
    let (sender, receiver) = mpsc::sync_channel(0);
    thread::spawn(move || {
        for page in iter::from_fn(|| guarded(|| pages.next().transpose()).transpose()) {
            let has_failed = page.is_err();
            if sender.send(page).is_err() || has_failed {
                return;
            }
        }
    });
    Box::new(receiver.into_iter().map(|page| Ok(page?)))
}
