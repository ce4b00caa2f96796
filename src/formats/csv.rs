//! Where the fields and records of CSV end. The `csv` crate's parser follows the quotes.

use std::ops::Range;

use csv_core::{ReadFieldResult, ReaderBuilder, Terminator};

/// Finds the fields of one record. They keep their quotes, so that errors can be placed in them.
pub struct Splitter {
    parser: csv_core::Reader,
    pub fields: Vec<Range<usize>>,
    /// The part of the next field that has been scanned.
    next: Range<usize>,
    /// The parser must have somewhere to copy to.
    unused: [u8; 256],
}

impl Splitter {
    pub fn new(separator: u8) -> Self {
        let parser = ReaderBuilder::new()
            .delimiter(separator)
            .terminator(Terminator::Any(b'\n'))
            .build();
        Self {
            parser,
            fields: Vec::new(),
            next: 0..0,
            unused: [0; 256],
        }
    }

    pub fn restart(&mut self) {
        self.parser.reset();
        self.fields.clear();
        self.next = 0..0;
    }

    /// Takes the next bytes of the record, and gives the offset of its end if they hold it.
    pub fn scan(&mut self, bytes: &[u8]) -> Option<usize> {
        let start = self.next.end;
        while let rest @ [byte, ..] = &bytes[self.next.end - start..] {
            // People type a space between a comma and a quote.
            if self.next.is_empty() && *byte == b' ' {
                self.next = self.next.end + 1..self.next.end + 1;
                continue;
            }
            let (result, count, _) = self.parser.read_field(rest, &mut self.unused);
            self.next.end += count;
            if let ReadFieldResult::Field { record_end } = result {
                self.fields.push(self.next.start..self.next.end - 1);
                self.next.start = self.next.end;
                if record_end {
                    return Some(self.next.end - start - 1);
                }
            }
        }
        None
    }

    /// Ends the record that `text` starts with, and gives its length. A quoted field may hold line
    /// breaks, but a quote that is never properly closed does not take the lines below with it.
    pub fn finish(&mut self, text: &[u8], has_ended: bool) -> usize {
        if !has_ended {
            self.fields.push(self.next.clone());
        }
        let length = self.fields.last().map_or(0, |last| last.end);
        let is_open = |field: &Range<usize>| {
            let field = text[field.clone()].trim_ascii_end();
            let quotes = memchr::memchr_iter(b'"', field).count();
            field.starts_with(b"\"") && !(field.ends_with(b"\"") && quotes.is_multiple_of(2))
        };
        match memchr::memchr(b'\n', &text[..length]) {
            Some(line_end) if self.fields.iter().any(is_open) => self.split(&text[..line_end]),
            _ => length,
        }
    }

    /// Splits the first record of a text that is all there, and gives its length.
    pub fn split(&mut self, text: &[u8]) -> usize {
        self.restart();
        let has_ended = self.scan(text).is_some();
        self.finish(text, has_ended)
    }
}

/// The fields of one record. A space as the separator stands for a tab too.
pub fn fields(record: &str, separator: u8) -> Vec<&str> {
    let tab = if separator == b' ' {
        '\t'
    } else {
        separator.into()
    };
    if !record.contains('"') {
        return record.split([separator.into(), tab]).collect();
    }
    let (record, mut splitter) = (record.trim_start_matches('\n'), Splitter::new(separator));
    splitter.split(
        record
            .replace(tab, char::from(separator).encode_utf8(&mut [0]))
            .as_bytes(),
    );
    splitter
        .fields
        .into_iter()
        .map(|field| &record[field])
        .collect()
}

/// The lines of a text, of which those that a quoted field spans count as one.
pub fn records(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let (mut rest, mut splitter) = (Some(text), Splitter::new(separator));
    std::iter::from_fn(move || {
        let text = rest?;
        let mut length = text.find('\n').unwrap_or(text.len());
        // A quote in a comment opens nothing.
        if text[..length].contains('"') && !text.trim_start().starts_with(['#', '/']) {
            length = splitter.split(text.as_bytes());
        }
        rest = text.get(length + 1..);
        Some(&text[..length])
    })
}
