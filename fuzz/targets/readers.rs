//! Any bytes, with any options, through the readers: no panic, the same entries however the bytes
//! arrive, errors that are safe to print, and the same cells as `serde_json` finds.
#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../src/formats/mod.rs"]
mod formats;
#[allow(dead_code)]
#[path = "../../src/reason.rs"]
mod reason;
#[allow(dead_code, unused_imports)]
#[path = "../../src/solver/mod.rs"]
mod solver;

use std::io::{self, Cursor, Read};

use formats::{Cells, Columns, Format, Options, ReadError, Reader};
use solver::GridBuf;

/// Gives a few bytes at a time.
struct Trickle(Cursor<Vec<u8>>, u64);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(self.1).read(buffer)
    }
}

fn read(bytes: &[u8], choice: usize, step: u64) -> Vec<Result<GridBuf, ReadError>> {
    let formats = [Format::Json, Format::Npy, Format::Literal, Format::Text];
    let format = formats.get(choice % 16).copied();
    let header_row = [true, false].get(choice / 16 % 4).copied();
    let columns = Columns {
        grid: (choice % 16 == 4).then(|| "data".into()),
        id: (choice % 16 == 5).then(|| "name".into()),
        ..Columns::default()
    };
    let options = Options {
        format,
        header_row,
        index_column: [true, false].get(choice % 7).copied(),
        columns,
        one_grid: choice >= 128,
        ..Options::default()
    };
    let reader = Reader::new(Trickle(Cursor::new(bytes.to_vec()), step), options);
    let grids = reader.map(|entry| entry.expect("memory can be read").grid);
    let in_memory = |cells| match cells {
        Cells::Memory(grid) => grid,
        Cells::File { .. } => panic!("no input is that large"),
    };
    grids.map(|grid| grid.map(in_memory)).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, bytes)) = input.split_last() else {
        return;
    };
    let found = read(bytes, choice.into(), u64::MAX);
    let trickled = read(bytes, choice.into(), 1 + u64::from(choice % 5));
    // How much a decoder gives before it reports damage depends on how it is fed.
    let is_damaged = |grid: &Result<_, ReadError>| {
        grid.as_ref()
            .is_err_and(|it| it.message.contains("data is damaged"))
    };
    assert!(found == trickled || found.iter().chain(&trickled).any(is_damaged));

    for error in found.iter().filter_map(|grid| grid.as_ref().err()) {
        assert!(
            error.message.len() < 1000 && !error.message.contains(char::is_control),
            "{error}"
        );
        let is_compressed = matches!(
            bytes,
            [0x1F, 0x8B, ..] | [0x28, 0xB5, ..] | [_, 0x2A, 0x4D, ..]
        );
        assert!(
            is_compressed || error.line <= bytes.len() as u64 + 1,
            "{error}"
        );
    }

    if let Ok(rows) = serde_json::from_slice::<Vec<Vec<i32>>>(bytes) {
        // As JSON by name, and then recognised, with and without prose allowed.
        for choice in [0, 15, 128 + 15] {
            let found: Result<Vec<_>, _> = read(bytes, choice, u64::MAX).into_iter().collect();
            assert_eq!(
                found.ok(),
                GridBuf::from_rows(&rows).ok().map(|grid| vec![grid])
            );
        }
    }
});
