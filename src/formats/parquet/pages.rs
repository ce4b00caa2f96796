//! The pages of a column, under limits. The library allocates whatever a page says that it holds,
//! and a few bytes can say billions.

use std::io::{BufRead, BufReader, Read};
use std::{mem, sync::mpsc};

use bytes::{Buf, Bytes};
use parquet::basic::{Compression, Encoding::*, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::{errors::Result, schema::types::ColumnDescPtr};

use super::error::{damaged, encrypted, refused};
use super::hybrid::{Hybrid, MAX_WIDTH, varint};
use super::inflate::{self, PageSource};
use super::schema::Meaning;
use crate::formats::MAX_BYTES;
use crate::formats::error::{LimitExceeded, MalformedInput};
use crate::formats::file::InputFile;

/// Takes from each page what is decoded here, and queues the rest for the library.
pub struct Pages {
    pages: PageSource,
    queue: mpsc::Sender<Page>,
    pub kind: ColumnDescPtr,
    /// The dictionary, if it holds plain integers that are all good cells.
    pub cells: Option<Vec<i32>>,
    /// The places that are left in this page.
    pub left: usize,
    pub repetitions: Hybrid,
    /// For the usual page, which has an index into `cells` in every place. It is not queued.
    pub indexes: Option<Hybrid>,
}

pub struct Queue(mpsc::Receiver<Page>);

impl Pages {
    pub fn open(file: &InputFile, chunk: &ColumnChunkMetaData) -> Result<(Self, Queue)> {
        if matches!(
            chunk.compression(),
            Compression::BROTLI(_) | Compression::LZO
        ) {
            let advice = "write the file with snappy, zstd, gzip or lz4";
            return Err(refused(
                MalformedInput,
                format!("Brotli and LZO are not read; {advice}"),
            ));
        }
        let (queue, queued) = mpsc::channel();
        let pages = Self {
            pages: inflate::pages(file, chunk)?,
            queue,
            kind: chunk.column_descr_ptr(),
            cells: None,
            left: 0,
            repetitions: Hybrid::default(),
            indexes: None,
        };
        Ok((pages, Queue(queued)))
    }

    /// Turns pages until one has a place left, and says whether one had.
    pub fn find_place(&mut self, meaning: Meaning) -> Result<bool> {
        while self.left == 0 {
            if !self.turn(meaning)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Moves to the next page, if there is one.
    fn turn(&mut self, meaning: Meaning) -> Result<bool> {
        let Some(mut page) = self.pages.next().transpose()? else {
            return Ok(false);
        };
        let count = page.num_values() as usize;
        let has_lists = self.kind.max_rep_level() > 0;
        self.left = if page.is_data_page() { count } else { 0 };
        self.indexes = None;
        if let Page::DictionaryPage { buf, .. } = &page {
            if count > buf.len() {
                return Err(damaged("a dictionary has more values than bytes"));
            }
            let whole = |it: &[u8; 4]| Some(i32::from_le_bytes(*it));
            let narrow = |it: &[u8; 8]| i64::from_le_bytes(*it).try_into().ok();
            self.cells = match (self.kind.physical_type(), meaning) {
                (Type::INT32, Meaning::Number) => buf.as_chunks().0.iter().map(whole).collect(),
                (Type::INT64, Meaning::Number) => buf.as_chunks().0.iter().map(narrow).collect(),
                _ => None,
            };
        } else if count == 0 {
            // PyArrow can write an empty page, which the library would take for the column's end.
            return Ok(true);
        } else if has_lists {
            let levels = take_levels(&mut page, 0).unwrap_or_default();
            self.repetitions = Hybrid::new(levels, 2);
            self.indexes = self.indexes(page.clone());
        }
        if self.indexes.is_none() {
            self.queue
                .send(page)
                .expect("the decoder lives as long as its column");
        }
        Ok(true)
    }

    fn indexes(&self, mut page: Page) -> Option<Hybrid> {
        let mut definitions = &take_levels(&mut page, 1)?[..];
        let has_no_null = varint(&mut definitions)? == 2 * u64::from(page.num_values())
            && definitions == [self.kind.max_def_level() as u8];
        let is_indexed = matches!(page.encoding(), RLE_DICTIONARY | PLAIN_DICTIONARY);
        let width = usize::from(*page.buffer().first()?);
        (has_no_null && is_indexed && self.cells.is_some() && (1..=MAX_WIDTH).contains(&width))
            .then(|| Hybrid::new(page.buffer().slice(1..), width))
    }
}

/// Takes the repetition levels (0) off the front of a page, or after those the definition levels.
fn take_levels(page: &mut Page, nth: usize) -> Option<Bytes> {
    let (length, bytes) = match page {
        Page::DataPage {
            buf,
            rep_level_encoding: RLE,
            def_level_encoding: RLE,
            ..
        } => (buf.try_get_u32_le().ok()?, buf),
        Page::DataPageV2 {
            buf,
            rep_levels_byte_len,
            def_levels_byte_len,
            ..
        } => (
            mem::take(if nth == 0 {
                rep_levels_byte_len
            } else {
                def_levels_byte_len
            }),
            buf,
        ),
        _ => return None,
    };
    Some(bytes.split_to(bytes.len().min(length as usize)))
}

/// The library peeks and skips only in lists, and to skip records.
impl PageReader for Queue {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.next().transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        unreachable!()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        unreachable!()
    }
}

impl Iterator for Queue {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.try_recv().ok().map(Ok)
    }
}

/// An encrypted page opens with its length. So does the end of a file, which is read in the same way.
pub fn is_encrypted(page: &[u8]) -> bool {
    matches!(page, [0x16..=0xFF, _, 0, 0, rest @ ..] if rest != b"PAR1")
}

impl Length for InputFile {
    fn len(&self) -> u64 {
        self.length()
    }
}

impl ChunkReader for InputFile {
    type T = BufReader<Self>;

    /// Only here can a page's size be seen before the page is inflated.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut reader = BufReader::with_capacity(1024, self.at(start));
        // A header opens with two integers in Thrift's compact form: the type, then that size.
        if let [0x15, _, 0x15, size @ ..] = reader.fill_buf()?
            && varint(&mut &*size).is_some_and(|zigzag| zigzag / 2 > MAX_BYTES as u64)
        {
            let limit = format!("the limit of {} MiB", MAX_BYTES >> 20);
            let message = format!("a page inflates past {limit}; write smaller row groups");
            return Err(refused(LimitExceeded, message));
        } else if is_encrypted(reader.buffer()) {
            return Err(encrypted());
        }
        Ok(reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if length as u64 > self.length().saturating_sub(start) {
            return Err(damaged("a page reaches past the end of the file"));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
