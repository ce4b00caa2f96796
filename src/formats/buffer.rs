//! Text whose lines end in `\n`, in a buffer that can look ahead.

use std::io::{self, Read};

use super::error::Place;
use super::{MAX_BYTES, Stream};

pub const READ_SIZE: usize = 64 << 10;

/// Text that is read only when it is asked for. Offsets count from the first byte still held.
pub struct Buffer {
    stream: Stream,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// A terminal can be read past its end, so the end is remembered.
    ended: bool,
    /// An error that was met while looking ahead. It is given once the text before it is used up.
    postponed: Option<io::Error>,
    /// The last byte read was `\r`, so a `\n` that comes next ends no further line.
    after_return: bool,
    /// Where the first byte held stands in the input.
    pub place: Place,
}

impl Buffer {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            ended: false,
            postponed: None,
            after_return: false,
            place: Place::START,
        }
    }

    pub fn held(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn is_full(&self) -> bool {
        self.held().len() > MAX_BYTES
    }

    pub fn consume(&mut self, count: usize) {
        self.place = self.place.after(&self.held()[..count]);
        self.start += count;
    }

    /// Reads once more, unless the input has ended or the buffer is full.
    pub fn fill(&mut self) -> io::Result<bool> {
        if let Some(error) = self.postponed.take() {
            return Err(error);
        } else if self.ended || self.is_full() {
            return Ok(false);
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        let room = self.end..(self.end + READ_SIZE).min(MAX_BYTES + 1);
        if self.buffer.len() < room.end {
            // Growing a large text by copies would take several times its size. Room that is only
            // reserved takes no memory.
            if room.end > 1 << 20 {
                let _ = self
                    .buffer
                    .try_reserve_exact(MAX_BYTES + 1 - self.buffer.len());
            }
            self.buffer.try_reserve(room.end - self.buffer.len())?;
            self.buffer.resize(room.end, 0);
        }
        match self.stream.read(&mut self.buffer[room]) {
            Ok(0) => self.ended = true,
            Ok(count) => self.admit(count),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(!self.ended)
    }

    /// Keeps an error until more must be read.
    pub fn postpone(&mut self, error: io::Error) {
        self.postponed = Some(error);
    }

    /// The byte at an offset, if reading on can get it.
    pub fn peek(&mut self, at: usize) -> io::Result<Option<u8>> {
        while at >= self.held().len() && self.fill()? {}
        Ok(self.held().get(at).copied())
    }

    pub fn starts_with(&mut self, prefix: &[u8]) -> io::Result<bool> {
        self.peek(prefix.len() - 1)?;
        Ok(self.held().starts_with(prefix))
    }

    /// Takes in `count` new bytes, turning `\r\n` and `\r` into `\n`.
    fn admit(&mut self, count: usize) {
        let mut from = self.end;
        let stop = self.end + count;
        while from < stop {
            if std::mem::take(&mut self.after_return) && self.buffer[from] == b'\n' {
                from += 1;
            }
            let found = memchr::memchr(b'\r', &self.buffer[from..stop]);
            let to = found.map_or(stop, |at| from + at + 1);
            if found.is_some() {
                self.buffer[to - 1] = b'\n';
                self.after_return = true;
            }
            if from != self.end {
                self.buffer.copy_within(from..to, self.end);
            }
            self.end += to - from;
            from = to;
        }
    }

    /// Reads until `search` finds something at or after `from`, and gives its offset.
    pub fn find(
        &mut self,
        mut from: usize,
        mut search: impl FnMut(&[u8]) -> Option<usize>,
    ) -> io::Result<Option<usize>> {
        loop {
            if let Some(found) = self.held().get(from..).and_then(&mut search) {
                return Ok(Some(from + found));
            }
            from = from.max(self.held().len());
            if !self.fill()? {
                return Ok(None);
            }
        }
    }

    /// The offset of the next `\n`, or of the end of all that can be held.
    pub fn line_end(&mut self, from: usize) -> io::Result<usize> {
        let found = self.find(from, |bytes| memchr::memchr(b'\n', bytes))?;
        Ok(found.unwrap_or(self.held().len()))
    }

    /// The next byte that is not white space, and its offset.
    pub fn visible(&mut self, from: usize) -> io::Result<Option<(usize, u8)>> {
        let search = |bytes: &[u8]| bytes.iter().position(|byte| !byte.is_ascii_whitespace());
        Ok(self.find(from, search)?.map(|at| (at, self.held()[at])))
    }

    /// Consumes white space, however much, and gives the byte after it.
    pub fn skip_blank(&mut self) -> io::Result<Option<u8>> {
        loop {
            self.consume(self.held().len() - self.held().trim_ascii_start().len());
            if !self.held().is_empty() || !self.fill()? {
                return Ok(self.held().first().copied());
            }
        }
    }

    /// Consumes the rest of the line, however long.
    pub fn skip_line(&mut self) -> io::Result<()> {
        loop {
            let end = memchr::memchr(b'\n', self.held());
            self.consume(end.map_or(self.held().len(), |end| end + 1));
            if end.is_some() || !self.fill()? {
                return Ok(());
            }
        }
    }
}
