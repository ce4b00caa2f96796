//! Large grids, which take the fast paths and are packed as they are read.

use super::*;

#[test]
fn cells_that_widen_late_read_alike_in_every_form() {
    let mut rng = fastrand::Rng::with_seed(1);
    let bounds = |row: usize| [100, 100, 30_000, 9, i32::MAX, 9_999_999][row / 150];
    let row = |row| {
        (0..500)
            .map(|_| rng.i32(-bounds(row)..=bounds(row)))
            .collect::<Vec<_>>()
    };
    let rows: Vec<_> = (0..900).map(row).collect();
    let table = |separator, end| {
        let line = |row: &Vec<i32>| {
            row.iter()
                .map(i32::to_string)
                .collect::<Vec<_>>()
                .join(separator)
        };
        rows.iter().map(|row| line(row) + end).collect::<String>()
    };
    let names: String = (0..500).map(|col| format!(",{col}")).collect();
    let indexed: String = table(",", "\n")
        .lines()
        .enumerate()
        .map(|(row, it)| format!("\n{row},{it}"))
        .collect();
    let forms = [
        format!("{rows:?}"),
        format!("grid = {rows:?};"),
        table(",", "\n"),
        table(" ", "\r\n"),
        table("\t", "\n"),
        table(", ", ",\n"),
        names + &indexed,
    ];
    for (number, form) in forms.iter().enumerate() {
        assert!(read(form) == [Ok(grid(&rows))], "form {number}");
    }
}

#[test]
fn a_long_plain_line_is_held_to_the_same_rules_as_a_short_one() {
    let long = |odd: &str| format!("{0}{odd},{0}7\n{0}5,{0}7", "12,".repeat(20));
    assert_refused(&[
        (
            &long("000"),
            "AMBIGUOUS_INPUT 1:61 `000` may be a cell or the end of the number",
        ),
        (&long("1-2"), "BAD_CELL 1:61 `1-2` is not a number"),
        (&long("-"), "BAD_CELL 1:61"),
        (&long("2147483648"), "BAD_CELL 1:61 `2147483648` is outside"),
        (&long(""), "BAD_CELL 1:61 the cell is empty"),
        (
            &long("5,6"),
            "RAGGED_GRID 2:1 row 2 has 42 cells; expected 43",
        ),
    ]);
}

#[test]
fn a_large_stack_or_a_wide_grid_in_fortran_order_is_read_as_in_c_order() {
    let cell =
        |grid: usize, row: usize, col: usize| (grid * 1009 + row * 31 + col * 7) as i64 % 120;
    for (descr, shape) in [
        ("|i1", [37, 500, 470]),
        (">i4", [9, 700, 401]),
        ("<i8", [1, 9, 130_001]),
        (">i8", [2, 7, 160_003]),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, npy::stack(descr, true, shape, cell)).unwrap();
        let found = outcomes(open_file(file.path(), Options::default()).unwrap());
        assert!(
            found == read(npy::stack(descr, false, shape, cell)),
            "{descr}"
        );
    }
}
