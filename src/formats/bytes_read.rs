//! How far into its input a reader has come.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// How many raw bytes have been read.
#[derive(Clone, Default)]
pub struct BytesRead(Arc<AtomicU64>);

impl BytesRead {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// It never goes back, since several threads may read one file.
    pub fn set(&self, bytes: u64) {
        self.0.fetch_max(bytes, Ordering::Relaxed);
    }

    pub fn counting<R: Read>(&self, stream: R) -> Counting<R> {
        Counting(stream, self.clone())
    }
}

pub struct Counting<R>(R, BytesRead);

impl<R: Read> Read for Counting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .inspect(|&count| self.1.set(self.1.get() + count as u64))
    }
}
