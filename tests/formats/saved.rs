//! What other programs write.

use super::*;

/// Each line of the file is a text that NumPy or pandas wrote for `GRID`, as a JSON string.
#[test]
fn what_numpy_and_pandas_write_is_read() {
    let lines = include_str!("../cases/saved.jsonl").lines();
    let texts: Vec<String> = lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_read(GRID, &texts.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_print_with_a_named_index_is_read() {
    assert_read(
        GRID,
        &[
            "     0  1  2\nrow         \n0   -1  4 -6\n1    2 -3 -2",
            "       A  B  C\nfloor         \nupper -1  4 -6\nlower  2 -3 -2",
        ],
    );
}

#[test]
fn the_label_of_one_row_or_of_one_column_is_never_a_cell() {
    assert_read(
        &[&[-1, 4, -6]],
        &[
            "     [,1] [,2] [,3]\n[1,]   -1    4   -6\n",
            "  V1 V2 V3\n1 -1  4 -6\n",
        ],
    );
    assert_read(
        &[&[-1], &[2]],
        &[
            "     [,1]\n[1,]   -1\n[2,]    2",
            "\"V1\"\n\"1\" -1\n\"2\" 2",
        ],
    );
    let with_header = Options {
        header_row: Some(true),
        ..Options::default()
    };
    for (text, column) in [
        ("  V1\n1 -7\n", &[[-7]][..]),
        ("   A\n0 -7\n1  5", &[[-7], [5]]),
        ("   A\n0 -7\n1  5\n2 -2", &[[-7], [5], [-2]]),
    ] {
        assert_refused(&[(text, "pass --header-row")]);
        let found = outcomes(reader(text, with_header.clone()));
        assert_eq!(found, [Ok(grid(column))], "{text}");
    }
}

#[test]
fn a_grid_that_pandas_wrote_by_column_is_refused_with_the_orient_to_use() {
    for text in [
        r#"{"0":{"0":-1,"1":2},"1":{"0":4,"1":-3}}"#,
        r#"[{"A":-1,"B":4},{"A":2,"B":-3}]"#,
    ] {
        assert_refused(&[(text, r#"write orient="split""#)]);
    }
}

#[test]
fn the_forms_of_r_and_of_spreadsheets_are_read() {
    assert_read(
        GRID,
        &[
            "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",-1,4,-6\n\"2\",2,-3,-2\n",
            "\"\";\"X1\";\"X2\";\"X3\"\n\"1\";-1;4;-6\n\"2\";2;-3;-2\n",
            "  V1 V2 V3\n1 -1  4 -6\n2  2 -3 -2\n",
            "\u{FEFF}Column1,Column2,Column3\r\n-1,4,-6\r\n2,-3,-2\r\n",
            "\"Level 3, final\",,\r\n,,\r\n-1,4,-6\r\n2,-3,-2\r\n,,\r\n,,",
            "Stufe 3;;;\r\n;;;\r\n;-1;4;-6\r\n;2;-3;-2\r\n",
        ],
    );
}
