//! The readers: what each must read, what it must refuse, and how it streams.
#![cfg(feature = "cli")]

mod checksums;
mod datasets;
mod json;
mod large;
mod literal;
mod npy;
mod parquet;
mod properties;
mod records;
mod saved;
mod streaming;
mod text;

use std::fs::File;
use std::io::{self, Cursor};
use std::path::Path;

use dungeon_solver::formats::{Cells, Entry, Format, Options, ReadError, Reader};
use dungeon_solver::solver::{self, GridBuf};

/// The grid that most samples spell.
const GRID: &[&[i32]] = &[&[-1, 4, -6], &[2, -3, -2]];

fn grid<R: AsRef<[i32]>>(rows: &[R]) -> GridBuf {
    GridBuf::from_rows(rows).unwrap()
}

fn reader(input: impl AsRef<[u8]>, options: Options) -> Reader {
    Reader::new(Cursor::new(input.as_ref().to_vec()), options)
}

fn open_file(path: &Path, options: Options) -> io::Result<Reader> {
    Reader::from_file(File::open(path)?, options)
}

fn one_grid() -> Options {
    Options {
        one_grid: true,
        ..Options::default()
    }
}

fn outcome(entry: Entry) -> Result<GridBuf, ReadError> {
    entry.grid.map(|cells| match cells {
        Cells::Memory(grid) => grid,
        Cells::File { rows, band, .. } => band(0..rows).unwrap().unwrap(),
    })
}

fn outcomes(reader: Reader) -> Vec<Result<GridBuf, ReadError>> {
    reader.map(|entry| outcome(entry.unwrap())).collect()
}

fn read(input: impl AsRef<[u8]>) -> Vec<Result<GridBuf, ReadError>> {
    outcomes(reader(input, Options::default()))
}

/// Each input must give `rows` and nothing else.
#[track_caller]
fn assert_read(rows: &[&[i32]], inputs: &[&str]) {
    let wrong = inputs.iter().map(|input| (input, read(input)));
    let wrong: Vec<_> = wrong
        .filter(|(_, found)| *found != [Ok(grid(rows))])
        .collect();
    assert!(wrong.is_empty(), "{}", lines(&wrong));
}

/// Each input must give one error alone, whose `REASON line:column message` holds the text given.
#[track_caller]
fn assert_refused(cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for (input, expected) in cases {
        let found = read(input);
        if !matches!(&found[..], [Err(error)] if described(error).contains(expected)) {
            wrong.push((input, expected, found));
        }
    }
    assert!(wrong.is_empty(), "{}", lines(&wrong));
}

/// Each entry as its id or `-`, and then its answer or its error.
fn answers(reader: Reader) -> Vec<String> {
    let answer = |entry: Entry| {
        let id = entry.id.as_ref().map_or("-", |id| id.get()).to_owned();
        match outcome(entry) {
            Ok(grid) => format!("{id} {}", solver::min_health(grid.as_grid())),
            Err(error) => format!("{id} {}", described(&error)),
        }
    };
    reader.map(|entry| answer(entry.unwrap())).collect()
}

/// Each answer must start with the text given, and be all of it if it is a number.
#[track_caller]
fn assert_starts(found: &[String], starts: &[&str]) {
    let fits = |(found, start): (&String, &&str)| {
        found == start || found.starts_with(start) && found.contains(':')
    };
    assert!(
        found.len() == starts.len() && found.iter().zip(starts).all(fits),
        "{}",
        lines(found)
    );
}

/// Whether the input gives one error, which stands for all of it.
fn is_refused_whole(reader: Reader) -> bool {
    let entries: Vec<_> = reader.map(Result::unwrap).collect();
    matches!(&entries[..], [entry] if entry.ends_input && entry.grid.is_err())
}

fn described(error: &ReadError) -> String {
    format!(
        "{} {}:{} {}",
        error.reason,
        error.line,
        error.column.unwrap_or(0),
        error.message
    )
}

fn lines(items: &[impl std::fmt::Debug]) -> String {
    items.iter().map(|item| format!("\n{item:?}")).collect()
}

#[test]
fn every_sample_form_is_solved_or_refused_for_its_cause() {
    let cause = |form: &str| match form {
        "ragged" => "RAGGED_GRID 1:12 row 2 has 2 cells; expected 3",
        "empty" => "EMPTY_GRID 1:1 the grid has no cells",
        "fraction" => "BAD_CELL 1:4 `4.5` is not a whole number",
        "empty cell" => "BAD_CELL 1:4 the cell is empty",
        "typo in the first row" => "BAD_CELL 1:4 `4O` is not a number",
        "too big" => "BAD_CELL 1:3 `3000000000` is outside the 32-bit range",
        "repeat syntax" => "repeat syntax is not read",
        "cut short by numpy" => "the print was abbreviated",
        "size line or row" => "1:1 `2 2` may be a size line or a row; pass --header-row",
        "header or row" => "1:1 `0,1,2` may be column numbers or a row; pass --header-row",
        other => panic!("no cause is listed for {other}"),
    };
    for line in include_str!("../cases/forms.jsonl").lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let form = case["form"].as_str().unwrap();
        let text = case["text"].as_str().unwrap();
        for found in [read(text), outcomes(reader(text, one_grid()))] {
            match (&found[..], case["expected"].as_i64()) {
                ([Ok(found)], Some(expected)) => {
                    assert_eq!(*found, grid(GRID), "{form}");
                    assert_eq!(solver::min_health(found.as_grid()), expected, "{form}");
                }
                ([Err(error)], None) => assert!(described(error).contains(cause(form)), "{error}"),
                _ => panic!("{form}: {found:?}"),
            }
        }
    }
}

#[test]
fn every_encoding_and_line_end_reads_alike() {
    let texts = [
        "−1\t4\t−6\n2\t−3\t−2\n",
        "[[-1,4,-6],\n[2,-3,-2]]",
        "{\"grid\":[[-1,4,-6],[2,-3,-2]]}\n",
    ];
    for text in texts {
        for line_end in ["\n", "\r\n", "\r"] {
            for mark in ["", "\u{FEFF}"] {
                let text = format!("{mark} {}", text.replace('\n', line_end)).replace(" −", "-");
                let utf16 = |order: fn(u16) -> [u8; 2]| -> Vec<u8> {
                    text.encode_utf16().flat_map(order).collect()
                };
                assert_eq!(read(&text), [Ok(grid(GRID))], "{text:?}");
                for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                    match &read(bytes)[..] {
                        [Err(error)] if mark.is_empty() => {
                            assert!(error.message.contains("CSV UTF-8"), "{error}");
                        }
                        found => assert_eq!(found, [Ok(grid(GRID))], "{text:?}"),
                    }
                }
            }
        }
    }
}

#[test]
fn other_kinds_of_file_are_named() {
    let files: [(&[u8], &str); 11] = [
        (b"\xC9tage 1\n-1,4\n2,-3", "CSV UTF-8"),
        (b"\x961,\x962\n3,4", "CSV UTF-8"),
        (b"id,grid\ncaf\xE9,\"[[1]]\"\nb,\"[[1]]\"", "CSV UTF-8"),
        (
            b"version https://git-lfs.github.com/spec/v1\nsize 5",
            "git lfs pull",
        ),
        (b"\xD0\xCF\x11\xE0\xA1", "workbook"),
        (b"\xFD7zXZ\0", "compressed"),
        (b"\xFF\xFE\0\0", "UTF-32"),
        (b"%PDF-1.7\n[[1,2]]", "binary"),
        (b"\x80\x04\x95\x09\0\0\x8C[[1, 2]]", "binary"),
        (b"\x93\x93\xFC\x01\xF5\x93\x06", "binary"),
        (
            b"in.tar\0a\0b\0c\0d\0e\0f\0g\0\n{\"grid\":[[1]]}\n",
            "binary",
        ),
    ];
    for (bytes, kind) in files {
        assert!(matches!(&read(bytes)[..], [Err(error)] if error.to_string().contains(kind)));
        assert!(is_refused_whole(reader(bytes, Options::default())));
    }
}

#[test]
fn a_file_must_be_of_the_kind_that_its_name_says() {
    let named = |name: &str| Options {
        path: Some(name.into()),
        ..Options::default()
    };
    for name in ["a.parquet", "a.NPY", "a.npz", "a.jsonl.gz", "a.Zst"] {
        for content in ["", "[[1]]\n"] {
            let entries: Vec<_> = reader(content, named(name)).map(Result::unwrap).collect();
            let [entry] = &entries[..] else {
                panic!("{name} has {} entries", entries.len());
            };
            let error = entry.grid.as_ref().err().unwrap();
            assert!(entry.ends_input && error.message.contains("as its name says"));
        }
    }
    let stack = npy::file("|i1", false, &[1, 1], &[5]);
    assert_eq!(outcomes(reader(stack, named("a.NPY"))), [Ok(grid(&[[5]]))]);
    assert_eq!(outcomes(reader("", named("parquet"))), []);
}

#[test]
fn a_blank_input_has_no_entries() {
    for input in ["", " \n\r\n", "\u{FEFF}"] {
        assert_eq!(read(input), []);
    }
}

#[test]
fn a_named_format_is_the_only_one_tried() {
    let read_as = |format, input| {
        outcomes(reader(
            input,
            Options {
                format,
                ..Options::default()
            },
        ))
    };
    let dictionary = "{'grid': [[-1, 4, -6], [2, -3, -2]]}";
    assert_eq!(read_as(Some(Format::Literal), dictionary), [Ok(grid(GRID))]);
    for (format, input) in [
        (Format::Json, "d = [[1]]"),
        (Format::Npy, "[[1]]"),
        (Format::Literal, "5 6"),
        (Format::Text, "[[1]]"),
    ] {
        assert_eq!(read_as(None, input).len(), 1);
        assert!(read_as(None, input)[0].is_ok());
        assert!(
            matches!(read_as(Some(format), input)[..], [Err(_)]),
            "{format:?}"
        );
    }
}

#[test]
fn quoted_text_is_short_and_has_no_control_characters() {
    let error = read(format!("1,2\n3,\x1B[31m\u{202E}{}", "x".repeat(9000)))
        .remove(0)
        .unwrap_err();
    assert!(
        error.message.starts_with(r"`\u{1b}[31m\u{202e}xxx"),
        "{error}"
    );
    assert!(error.message.len() < 200);
}
