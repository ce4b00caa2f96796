//! Tells an input's format from its first bytes, as early as it can, since a pipe may be waiting.

use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::buffer::Buffer;
use super::columns::Columns;
use super::{ReadError, Stream, json, npy, unsupported};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Gzip,
    Zstd,
    Npy,
    Parquet,
    Zip,
    Text,
}

/// Refuses a file whose name promises another kind. A writer that failed often leaves an empty
/// file or a message under the name, and that must not pass for a text with no grids.
pub fn check_name(path: &Path, found: Kind) -> Result<(), ReadError> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let (promised, what) = match extension.to_str() {
        Some("parquet") => (Kind::Parquet, "a Parquet file"),
        Some("npy") => (Kind::Npy, "a .npy file"),
        Some("npz") => (Kind::Zip, "an .npz file"),
        Some("gz") => (Kind::Gzip, "gzip data"),
        Some("zst") => (Kind::Zstd, "zstd data"),
        _ => return Ok(()),
    };
    if found == promised {
        return Ok(());
    }
    Err(ReadError::malformed(format!(
        "this is not {what}, as its name says; if it is empty or damaged, write it again, and \
         otherwise rename it"
    )))
}

/// Tells the kind from the first bytes, and gives the stream back whole. Text comes as UTF-8.
pub fn sniff(mut stream: Stream) -> io::Result<(Kind, Stream)> {
    // Byte by byte, so as not to wait past the end of a short first line.
    let mut head = Vec::new();
    while head.len() < npy::MAGIC.len()
        && head.last() != Some(&b'\n')
        && stream.by_ref().take(1).read_to_end(&mut head)? > 0
    {}
    unsupported::check_signature(&head)?;
    let kind = match head[..] {
        [0x1F, 0x8B, ..] => Kind::Gzip,
        // The second is a frame to be skipped, which `pzstd` writes first.
        [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Kind::Zstd,
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Kind::Zip,
        // A title could start with the same letters. Next comes a header, or its encrypted length.
        [b'P', b'A', b'R', b'1', 0x15, ..] | [b'P', b'A', b'R', b'1' | b'E', _, 0..=8] => {
            Kind::Parquet
        }
        _ if head == npy::MAGIC => Kind::Npy,
        _ => return Ok((Kind::Text, decoded(head, stream))),
    };
    Ok((kind, Box::new(Cursor::new(head).chain(stream))))
}

fn decoded(mut head: Vec<u8>, stream: Stream) -> Stream {
    match head[..] {
        [0xEF, 0xBB, 0xBF, ..] => drop(head.drain(..3)),
        // UTF-16 without a byte order mark is given one.
        [1..0x80, 0, _, 0, ..] => drop(head.splice(..0, [0xFF, 0xFE])),
        [0, 1..0x80, 0, ..] => drop(head.splice(..0, [0xFE, 0xFF])),
        _ => {}
    }
    let is_utf16 = matches!(head[..], [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]);
    let stream = Cursor::new(head).chain(stream);
    if is_utf16 {
        Box::new(
            DecodeReaderBytesBuilder::new()
                .strip_bom(true)
                .build(stream),
        )
    } else {
        Box::new(stream)
    }
}

/// Looks ahead without consuming anything. With `one_grid`, bare grids are left to the literal
/// reader, which also takes the prose around them.
pub fn is_json(input: &mut Buffer, columns: &Columns, one_grid: bool) -> io::Result<bool> {
    let Some((first, byte)) = input.visible(0)? else {
        return Ok(true);
    };
    // In a batch, keys in the wrong quotes or in none get JSON's error rather than lose their `id`.
    let is_key = |(_, byte): (usize, u8)| {
        b"\"}".contains(&byte) || !one_grid && (byte.is_ascii_alphabetic() || byte == b'\'')
    };
    if byte == b'{' && input.visible(first + 1)?.is_some_and(is_key)
        || json::opens_array(input, first)?
    {
        return Ok(true);
    }
    if one_grid {
        return Ok(false);
    }

    // The first lines may be bad ones, so any line that stands as JSON decides.
    let (mut start, mut is_announced) = (first, false);
    while !json::opens_object(input, start)? && !json::opens_array_of_objects(input, start)? {
        let end = input.line_end(start)?;
        let line = &input.held()[start..end];
        if end == input.held().len() && input.is_full() {
            // Only JSON Lines can go on past a line that is too long.
            return Ok(start == first && unsupported::check_text(line).is_ok());
        } else if !is_announced && json::is_whole_line(line, columns) {
            break;
        } else if end == input.held().len() {
            return Ok(false);
        } else if !line.trim_ascii().is_empty() {
            is_announced = announces(line.trim_ascii());
        }
        start = end + 1;
    }
    unsupported::check_before_json(&input.held()[..start])?;
    Ok(true)
}

/// Whether a line introduces the next one, as `dungeon =`, `Input:` and a code fence do.
fn announces(line: &[u8]) -> bool {
    matches!(line, [.., b'=' | b':' | b'('] | [b'`', b'`', b'`', ..])
}
