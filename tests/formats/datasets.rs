//! Files that the real tools wrote, whole and damaged. `tests/cases/datasets/write.py` made them.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use dungeon_solver::formats::Columns;

use super::*;

pub const LEVELS: [&str; 3] = [r#""crypt" 5"#, r#""tower" 18"#, r#""moat" 11"#];

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/cases/datasets", name]
        .iter()
        .collect()
}

pub fn bytes(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap()
}

pub fn named(grid: Option<&str>, id: Option<&str>) -> Options {
    let columns = Columns {
        grid: grid.map(Into::into),
        id: id.map(Into::into),
        outer_id: None,
    };
    Options {
        columns,
        ..Options::default()
    }
}

/// A file's answers, which must be the same from a pipe.
pub fn answers_with(name: &str, options: Options) -> Vec<String> {
    let found = answers(open_file(&path(name), options.clone()).unwrap());
    assert_eq!(found, answers(reader(bytes(name), options)), "{name}");
    found
}

pub fn answers_of(name: &str) -> Vec<String> {
    answers_with(name, Options::default())
}

#[test]
fn each_tools_file_gives_the_same_answers() {
    let pyarrow = "none snappy gzip zstd lz4 groups checksums v2 text int8 halffloat float double \
                   decimal required";
    let pyarrow = pyarrow
        .split(' ')
        .map(|kind| format!("pyarrow-{kind}.parquet"));
    let others = "polars.parquet polars.csv duckdb.parquet duckdb-decimal.parquet duckdb.csv \
                  duckdb.jsonl.zst pandas.csv pandas-arrays.csv pandas.jsonl.gz members.jsonl.gz \
                  frames.jsonl.zst numpy.npz numpy-compressed.npz \
                  long-window.jsonl.zst replaced.npz";
    for name in pyarrow.chain(others.split(' ').map(String::from)) {
        assert_eq!(answers_of(&name), LEVELS, "{name}");
    }
    assert_eq!(answers_of("stack.npy.gz"), ["- 2", "- 3"]);
    assert_eq!(
        answers_of("uuid.parquet"),
        [r#""00000000-0000-0000-0000-0000000000ab" 3"#]
    );
    assert_eq!(answers_of("no-rows.parquet"), [""; 0]);
}

#[test]
fn a_bad_record_of_parquet_fails_alone() {
    assert_eq!(
        answers_of("faults.parquet"),
        [
            "0 2",
            "1 EMPTY_GRID 0:0 record 2: the grid is null",
            "2 EMPTY_GRID 0:0 record 3: the grid has no cells; expected at least one row and one column",
            "3 EMPTY_GRID 0:0 record 4: the grid has no cells; expected at least one row and one column",
            "4 BAD_CELL 0:0 record 5: row 2 is null",
            "5 BAD_CELL 0:0 record 6: row 2, column 2: the cell is null",
            "6 RAGGED_GRID 0:0 record 7: row 2 has 1 cell; expected 2, as in row 1",
            "7 RAGGED_GRID 0:0 record 8: row 2 has 2 cells; expected 1, as in row 1",
            "8 BAD_CELL 0:0 record 9: row 1, column 2: `2147483648` is outside the 32-bit range, \
             -2147483648 to 2147483647",
            "9 3",
        ]
    );
    assert_starts(
        &answers_of("faults-text.parquet"),
        &[
            "1 EMPTY_GRID 0:0 record 1: the grid is null",
            "- RAGGED_GRID 0:0 record 2",
            "2.5 3",
        ],
    );
    assert_starts(
        &answers_of("faults-float.parquet"),
        &[
            "- BAD_CELL 0:0 record 1: row 1, column 1: `0.5` is not a whole number",
            "- BAD_CELL 0:0 record 2: row 1, column 1: `NaN` is not a number",
            "- 3",
        ],
    );
    assert_starts(
        &answers_of("faults-unsigned.parquet"),
        &[
            "18446744073709551615 BAD_CELL 0:0 record 1: row 1, column 1: `4294967295` is out",
            "0 1",
        ],
    );
}

#[test]
fn columns_are_chosen_by_name_and_listed_when_one_is_missing() {
    let read = |grid, id| answers_with("other-names.parquet", named(grid, id));
    assert_eq!(read(Some("rooms"), Some("name")), LEVELS);
    for (grid, id, cause) in [
        (
            None,
            None,
            "there is no column named `grid` or `dungeon` among `about`, `name`, `rooms`",
        ),
        (
            Some("rooms"),
            Some("key"),
            "there is no column named `key` among `about`",
        ),
        (
            Some("about"),
            None,
            "the column `about` does not hold lists of lists",
        ),
        (
            Some("rooms"),
            Some("rooms"),
            "the column `rooms` does not hold strings or numbers",
        ),
    ] {
        assert_starts(
            &read(grid, id),
            &[&format!("- MALFORMED_INPUT 0:0 {cause}")],
        );
    }
    assert_starts(
        &answers_of("pyarrow-brotli.parquet"),
        &["- MALFORMED_INPUT 0:0 Brotli and LZO"],
    );
}

#[test]
fn an_array_of_npz_fails_alone_and_one_can_be_chosen() {
    let bad = r#""names" MALFORMED_INPUT 0:0 array `names`: the array's shape is `(2,)`"#;
    assert_starts(
        &answers_of("mixed.npz"),
        &["- 2", "- 3", bad, r#""last" 4"#],
    );
    assert_eq!(
        answers_with("mixed.npz", named(Some("stack"), None)),
        ["- 2", "- 3"]
    );
    assert_starts(
        &answers_with("mixed.npz", named(Some("grids"), None)),
        &["- MALFORMED_INPUT 0:0 there is no array `grids` among `stack`, `names`, `last`"],
    );
}

#[test]
fn beside_an_array_named_grids_no_other_is_read() {
    let array = npy::file("|i1", false, &[1, 1], &[0]);
    let read = |names: [&str; 2], options| {
        let names = names.map(|name| format!("{name}.npy"));
        let archive = zip(&[(&names[0], &array), (&names[1], &array)]);
        answers(reader(archive, options))
    };
    for name in ["grids", "GRIDS", "Grid", "dungeons"] {
        let found = read(["shapes", name], named(None, None));
        assert_eq!(found, [format!("\"{name}\" 1")]);
    }
    assert_eq!(read(["moat", "crypt"], named(None, None)).len(), 2);
    assert_starts(
        &read(["Grids", "GRIDS"], named(None, None)),
        &["- AMBIGUOUS_INPUT 0:0 there are several arrays named `grids`"],
    );
    assert_eq!(
        read(["Grids", "GRIDS"], named(Some("GRIDS"), None)),
        [r#""GRIDS" 1"#]
    );
    assert_starts(
        &read(["names", "grids"], named(None, Some("names"))),
        &["- MALFORMED_INPUT 0:0 "],
    );
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut archive = rawzip::ZipArchiveWriter::new(&mut bytes);
    for &(name, content) in members {
        let (mut entry, config) = archive.new_file(name).start().unwrap();
        let mut writer = config.wrap(&mut entry);
        writer.write_all(content).unwrap();
        let (_, descriptor) = writer.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap();
    bytes
}

#[test]
fn a_large_stored_array_stays_in_its_archive_and_is_checked_too() {
    let large = npy::stack("<i8", true, [1, 1100, 1000], |_, row, col| {
        (row * 1000 + col) as i64
    });
    let mut archive = zip(&[
        ("large.npy", &large),
        ("next.npy", &npy::file("|i1", false, &[1, 1], &[9])),
    ]);
    let mut entries = reader(&archive, Options::default());
    let Ok(Cells::File { band, .. }) = entries.next().unwrap().unwrap().grid else {
        panic!()
    };
    assert_eq!(
        band(1099..1100).unwrap().unwrap().as_grid().cell(0, 999),
        1_099_999
    );
    assert_eq!(outcomes(entries), [Ok(grid(&[[9]]))]);

    archive[5000] ^= 1;
    let damaged = "MALFORMED_INPUT 0:0 array `large`: the zip archive is damaged";
    assert!(matches!(&read(archive)[..], [Err(it), Ok(_)] if described(it).starts_with(damaged)));
}

#[test]
fn other_zip_archives_are_refused() {
    let array = npy::file("|i1", false, &[1, 1], &[9]);
    let sparse = ["data.npy", "offsets.npy", "format.npy", "shape.npy"].map(|it| (it, &array[..]));
    for (archive, cause) in [
        (zip(&sparse), "sparse"),
        (zip(&[("sheet.xml", b"")]), "workbook"),
    ] {
        assert!(matches!(&read(archive)[..], [Err(error)] if error.message.contains(cause)));
    }
}

#[test]
fn a_file_cut_anywhere_gives_right_answers_and_then_an_error() {
    for name in [
        "pandas.jsonl.gz",
        "duckdb.jsonl.zst",
        "polars.parquet",
        "numpy.npz",
    ] {
        let whole = bytes(name);
        for length in 5..whole.len() {
            let mut found = answers(reader(&whole[..length], Options::default()));
            let last = found.pop().unwrap();
            assert!(
                last.split(';').next().unwrap().ends_with("is cut short"),
                "{name} at {length}: {last}"
            );
            assert_eq!(found, LEVELS[..found.len()], "{name} at {length}");
        }
    }
}

#[test]
fn a_changed_byte_never_panics_and_never_gets_past_a_checksum() {
    let checked = [
        "pandas.jsonl.gz",
        "numpy.npz",
        "numpy-compressed.npz",
        "pyarrow-checksums.parquet",
    ];
    for name in checked.into_iter().chain([
        "pyarrow-none.parquet",
        "pyarrow-v2.parquet",
        "duckdb.parquet",
    ]) {
        let whole = bytes(name);
        for (at, flip) in (0..whole.len()).flat_map(|at| [(at, 1), (at, 0x80), (at, 0xFF)]) {
            let mut damaged = whole.clone();
            damaged[at] ^= flip;
            let found: Result<Vec<_>, _> = read(damaged).into_iter().collect();
            if let Ok(grids) = found {
                let healths: Vec<_> = grids
                    .iter()
                    .map(|it| solver::min_health(it.as_grid()))
                    .collect();
                let is_right = healths == [5, 18, 11];
                assert!(
                    is_right || !checked.contains(&name),
                    "{name} at {at}: {healths:?}"
                );
            }
        }
    }
}

#[test]
fn a_small_file_that_inflates_past_a_limit_is_refused() {
    let frame = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    // A hundred gibibytes, if it were all inflated.
    let spaces = frame(&" ".repeat(1 << 20)).repeat(100 << 10);
    assert_eq!(
        answers(reader(
            [frame("[[-1]]\n"), spaces].concat(),
            Options::default()
        )),
        [
            "- 2",
            "- LIMIT_EXCEEDED 0:0 the zstd data inflates past the limit of 256 MiB for one grid; \
             the answers from it are unverified (the 1 before this)"
        ]
    );
    let limit = |cause| format!("- LIMIT_EXCEEDED 0:0 {cause}");
    assert_starts(
        &answers_of("bomb-text.parquet"),
        &[&limit("a page inflates past the limit")],
    );
    assert_starts(
        &answers_of("bomb-cells.parquet"),
        &[&limit("a grid has more cells than the limit")],
    );

    let twice = zstd::encode_all(&bytes("pandas.jsonl.gz")[..], 1).unwrap();
    assert!(matches!(&read(twice)[..], [Err(error)] if error.message.contains("compressed twice")));
}

#[test]
fn the_limit_on_inflating_is_for_one_grid_and_not_for_the_job() {
    let line = format!("[[-1]]{}\n", " ".repeat(1 << 20));
    let job = zstd::encode_all(line.as_bytes(), 1).unwrap().repeat(300);
    assert_eq!(answers(reader(job, Options::default())), ["- 2"; 300]);
}

#[test]
fn every_whole_line_before_a_cut_is_answered() {
    let lines = "[[-1]]\n".repeat(20_000) + "[[1,\n[[-2]]\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(lines.as_bytes())
        .and_then(|()| gzip.flush())
        .unwrap();
    let found = answers(reader(gzip.get_ref(), Options::default()));
    assert_eq!(found[..20_000], ["- 2"; 20_000]);
    assert_starts(
        &found[20_000..],
        &[
            "- MALFORMED_INPUT 20001:5",
            "- 3",
            "- MALFORMED_INPUT 0:0 the gzip data is cut short",
        ],
    );
}
