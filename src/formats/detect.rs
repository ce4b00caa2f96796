//! Tells what kind of file an input is, from its first bytes.

use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{ReadError, Stream, npy, unsupported};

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
        _ => return Ok((Kind::Text, decoded(Cursor::new(head).chain(stream)))),
    };
    Ok((kind, Box::new(Cursor::new(head).chain(stream))))
}

/// UTF-16 with its mark becomes UTF-8. Other bytes are passed on, for the readers to check.
fn decoded(stream: impl Read + Send + 'static) -> Stream {
    let mut decoder = DecodeReaderBytesBuilder::new();
    Box::new(decoder.utf8_passthru(true).strip_bom(true).build(stream))
}
