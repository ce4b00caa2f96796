//! Files that are not grids, though a reader of text could find numbers in them.

use memchr::memmem;

use super::error::{ErrorAtOffset, Parsed, Place, ReadError, quote};

/// How much of a file's start is examined.
const SAMPLE_BYTES: usize = 8 << 10;
const SAVE_AS_UTF8: &str = "save it as UTF-8, which a spreadsheet calls \"CSV UTF-8\"";

/// Refuses a text in another encoding.
pub fn utf8(text: &[u8]) -> Parsed<&str> {
    str::from_utf8(text).map_err(|error| {
        ErrorAtOffset::malformed(error.valid_up_to(), "this text is not UTF-8").hint(SAVE_AS_UTF8)
    })
}

/// Refuses a file that its first bytes give away.
pub fn check_signature(head: &[u8]) -> Result<(), ReadError> {
    match head {
        [0xD0, 0xCF, 0x11, 0xE0, ..] => Err(workbook()),
        [0xFD, b'7', b'z', ..] | [b'B', b'Z', b'h', _, b'1', ..] | [4, 0x22, 0x4D, 0x18, ..] => {
            let message = "this is a binary file, compressed with something other than gzip or \
                           zstd; unpack it, into a pipe if you like";
            Err(ReadError::malformed(message))
        }
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => Err(ReadError::malformed(format!(
            "this is UTF-32; {SAVE_AS_UTF8}"
        ))),
        [b'%', b'P', b'D', b'F', b'-', ..] => Err(binary()),
        _ => Ok(()),
    }
}

/// Refuses a binary file that has a line of JSON in it, as a database or an archive may.
/// JSON Lines may well start with a few damaged lines, so this takes a lot of evidence.
pub fn check_before_json(before: &[u8]) -> Result<(), ReadError> {
    if control_runs(before).count() >= 8 {
        Err(binary())
    } else {
        Ok(())
    }
}

/// Refuses a binary file, and a text that says that its numbers are not the rows of a grid.
pub fn check_text(text: &[u8]) -> Result<(), ReadError> {
    // One stray control character is forgiven, unless it is NUL.
    if control_runs(text)
        .enumerate()
        .any(|(earlier, run)| earlier > 0 || run.contains(&0))
    {
        return Err(binary());
    }
    if text.starts_with(b"version https://git-lfs.") {
        let message = "this is a Git LFS pointer, and not the file itself; run `git lfs pull`";
        return Err(ReadError::malformed(message));
    }
    let declared = lines(text).find_map(|(at, line)| Some((at, line, declared_layout(line)?)));
    let Some((at, line, layout)) = declared else {
        return Ok(());
    };
    let message = format!(
        "{} declares {layout}, a layout that is not read",
        quote(line)
    );
    let error =
        ErrorAtOffset::malformed(at, message).hint("save the full matrix as CSV, row by row");
    Err(error.placed(Place::START, text))
}

/// The headers of Matrix Market and of Octave, and a note on the order of the cells. Octave's plain
/// `matrix` is written row by row.
fn declared_layout(line: &[u8]) -> Option<&'static str> {
    let line = line.trim_ascii().to_ascii_lowercase();
    let has = |word: &str| memmem::find(&line, word.as_bytes()).is_some();
    let is_market = line.starts_with(b"%") && has("%matrixmarket");
    let is_octave_type =
        line.starts_with(b"# type: ") && (has(" matrix") || line.ends_with(b"range"));
    // A line with a list may be a record, whose other fields are ignored.
    let is_by_column = (has("column-major") || has("column major")) && !has("[") && !has("{");
    if is_market && has("coordinate") || is_octave_type && has("sparse") {
        Some("sparse entries")
    } else if is_market || is_by_column || line.starts_with(b"# ndims: ") {
        Some("cells in column order")
    } else if is_octave_type && ["diagonal", "permutation", "range"].into_iter().any(has) {
        Some("a matrix in short form")
    } else {
        None
    }
}

pub fn workbook() -> ReadError {
    let message = "this is a binary file, a workbook or a zip archive other than .npz; save it as \
                   CSV, or unpack it";
    ReadError::malformed(message)
}

fn binary() -> ReadError {
    let message = "this is a binary file of a kind that is not read, or UTF-16 without its mark; \
                   save the grids as JSON Lines, \"CSV UTF-8\", Parquet or .npy";
    ReadError::malformed(message)
}

fn sample(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(SAMPLE_BYTES)]
}

/// The first lines of a text, and their offsets.
fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = sample(text).split(|&byte| byte == b'\n');
    lines.map(move |line| (line.as_ptr().addr() - text.as_ptr().addr(), line))
}

/// The runs of bytes that text has no use for. It may have colour codes, and DOS's end mark.
fn control_runs(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_control = |byte: &u8| matches!(byte, 0..=8 | 0x0E..=0x19 | 0x1C..=0x1F);
    sample(bytes)
        .split(move |byte| !is_control(byte))
        .filter(|run| !run.is_empty())
}
