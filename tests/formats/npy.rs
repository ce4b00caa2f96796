use std::io::Write;

use tempfile::NamedTempFile;

use super::*;

pub fn file(descr: &str, fortran: bool, shape: &[usize], cells: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let shape: String = shape.iter().map(|length| format!("{length}, ")).collect();
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        cells,
    ]
    .concat()
}

/// A stack whose cells are `cell(grid, row, col)`.
pub fn stack(
    descr: &str,
    fortran: bool,
    [count, rows, cols]: [usize; 3],
    cell: impl Fn(usize, usize, usize) -> i64,
) -> Vec<u8> {
    let size = descr[2..].parse().unwrap();
    let mut bytes = Vec::new();
    for at in 0..count * rows * cols {
        let value = match fortran {
            true => cell(at % count, at / count % rows, at / count / rows),
            false => cell(at / cols / rows, at / cols % rows, at % cols),
        };
        let mut stored = match &descr[1..] {
            "f4" => u64::from((value as f32).to_bits()).to_le_bytes(),
            "f8" => (value as f64).to_le_bytes(),
            _ => value.to_le_bytes(),
        };
        if descr.starts_with('>') {
            stored[..size].reverse();
        }
        bytes.extend_from_slice(&stored[..size]);
    }
    file(descr, fortran, &[count, rows, cols], &bytes)
}

fn opened(bytes: &[u8]) -> (NamedTempFile, Reader) {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let reader = open_file(file.path(), Options::default()).unwrap();
    (file, reader)
}

/// The entries, which must be the same from a file as from a pipe.
pub fn read_both_ways(bytes: &[u8]) -> Vec<Result<GridBuf, ReadError>> {
    let found = outcomes(opened(bytes).1);
    assert!(found == read(bytes));
    found
}

fn error(bytes: &[u8]) -> String {
    described(&read_both_ways(bytes).pop().unwrap().unwrap_err())
}

#[test]
fn a_file_from_numpy_is_read() {
    // np.save(f, np.asfortranarray([[-1, 4, -6], [2, -3, -2]], dtype=">i2"))
    let header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }";
    let cells = b"\xff\xff\x00\x02\x00\x04\xff\xfd\xff\xfa\xff\xfe";
    let first = [
        b"\x93NUMPY\x01\x00v\x00",
        format!("{header:117}\n").as_bytes(),
        cells,
    ]
    .concat();
    let second = [
        b"\x93NUMPY\x02\x00t\0\0\0",
        format!("{header:115}\n").as_bytes(),
        cells,
    ]
    .concat();
    assert_eq!(
        read_both_ways(&[first, second].concat()),
        [Ok(grid(GRID)), Ok(grid(GRID))]
    );
}

#[test]
fn a_bad_cell_is_named_and_spoils_only_its_grid() {
    for fortran in [false, true] {
        let cell = |grid, row, col| {
            if (grid, row, col) == (1, 0, 2) {
                1 << 31
            } else {
                5
            }
        };
        let found = read_both_ways(&stack("<u4", fortran, [3, 2, 3], cell));
        let [Ok(_), Err(error), Ok(_)] = &found[..] else {
            panic!("{found:?}")
        };
        assert!(
            error
                .to_string()
                .starts_with("grid 2, row 1, column 3: 2147483648 is outside")
        );
    }
    for (value, cause) in [
        (4.5, "4.5 is not a whole number"),
        (f64::NAN, "NaN is not a number"),
        (f64::NEG_INFINITY, "-inf is outside"),
        (2147483648.0, "2147483648 is outside"),
    ] {
        assert!(error(&file("<f8", false, &[1, 1], &value.to_le_bytes())).contains(cause));
    }
}

#[test]
fn damaged_and_unsuitable_files_are_refused() {
    let good = file("|i1", false, &[1, 2], &[1, 2]);
    for (bytes, cause) in [
        (
            file("|b1", false, &[1, 1], &[1]),
            "MALFORMED_INPUT 0:0 the array's type is `|b1`",
        ),
        (file("|O", false, &[1, 1], &[1]), "the array's type is `|O`"),
        (
            file("|i1", false, &[2], &[1, 2]),
            "expected (rows, columns) or (grids, rows, columns)",
        ),
        (file("|i1", false, &[1 << 50, 0, 3], &[]), "EMPTY_GRID"),
        (
            file("<i8", false, &[1 << 40, 1 << 40], &[]),
            "LIMIT_EXCEEDED",
        ),
        (
            file("|i1", false, &[3, 1, 2], &[1, 2, 3]),
            "grid 2 of 3 is cut short: the cells take 3",
        ),
        (
            file("|i1", true, &[3, 1, 2], &[1, 2, 3]),
            "grid 1 of 3 is cut short",
        ),
        ([&good[..], b"x"].concat(), "followed by bytes"),
        (good[..20].to_vec(), "header is cut short"),
        (
            b"\x93NUMPY\x02\0\xFF\xFF\xFF\xFF".to_vec(),
            "LIMIT_EXCEEDED",
        ),
        (b"\x93NUMPY\x01\0\x02\0{}".to_vec(), "header is damaged"),
        (b"\x93NUMPY\x09\0".to_vec(), "version"),
    ] {
        assert!(error(&bytes).contains(cause), "{cause}: {}", error(&bytes));
    }
    let piped = read(file("|i1", false, &[20_000, 20_000], &[]))
        .remove(0)
        .unwrap_err();
    assert!(described(&piped).starts_with("LIMIT_EXCEEDED") && piped.message.contains("pipe"));
}

fn pattern(grid: usize, row: usize, col: usize) -> i64 {
    ((grid * 7 + row * 31 + col * 17) % 2001) as i64 - 1000
}

#[test]
fn a_large_grid_stays_in_its_file_and_gives_bands_in_any_order() {
    for (fortran, count) in [(false, 2), (true, 1), (true, 2)] {
        let (_file, reader) = opened(&stack(">i8", fortran, [count, 1100, 1000], pattern));
        let grids: Vec<Cells> = reader.map(|entry| entry.unwrap().grid.unwrap()).collect();
        assert_eq!(grids.len(), count);
        for (index, cells) in grids.into_iter().enumerate() {
            let Cells::File {
                rows: 1100,
                cols: 1000,
                band,
            } = cells
            else {
                panic!()
            };
            for rows in [1090..1100, 0..1, 500..507, 1090..1100] {
                let row = |row| {
                    (0..1000)
                        .map(|col| pattern(index, row, col) as i32)
                        .collect()
                };
                let expected: Vec<Vec<_>> = rows.clone().map(row).collect();
                assert!(band(rows).unwrap() == Ok(grid(&expected)));
            }
        }
    }
}

#[test]
fn a_stack_of_many_blocks_is_read_in_order() {
    for fortran in [false, true] {
        let found = read_both_ways(&stack("<i8", fortran, [120, 100, 90], pattern));
        assert_eq!(found.len(), 120);
        for (index, found) in found.into_iter().enumerate() {
            let cells: Vec<_> = (0..9000)
                .map(|at| pattern(index, at / 90, at % 90) as i32)
                .collect();
            assert!(found == Ok(GridBuf::from_cells(100, 90, &cells).unwrap()));
        }
    }
}

#[test]
fn a_band_reports_a_bad_cell_and_a_file_that_shrank() {
    let cell = |_, row, col| if (row, col) == (700, 3) { i64::MIN } else { 0 };
    let (file, mut reader) = opened(&stack("<i8", false, [1, 1100, 1000], cell));
    let Ok(Cells::File { band, .. }) = reader.next().unwrap().unwrap().grid else {
        panic!()
    };
    let error = band(690..710).unwrap().unwrap_err();
    assert!(
        error.message.starts_with("grid 1, row 701, column 4:"),
        "{error}"
    );
    file.as_file().set_len(1000).unwrap();
    assert!(band(5..6).is_err());
}
