use super::*;

fn read_with(header_row: bool, input: &str) -> Vec<Result<GridBuf, ReadError>> {
    outcomes(reader(
        input,
        Options {
            header_row: Some(header_row),
            ..Options::default()
        },
    ))
}

#[test]
fn any_usual_separator_and_spelling_is_read() {
    assert_read(
        GRID,
        &[
            "-1, 4, -6,\n2, -3, -2,",
            "-1,\t4,\t-6\n2,\t-3,\t-2",
            "  -1   +4\t-6 \n\n   2   -3  -2",
            "\t-1\t4\t-6\n\t2\t-3\t-2\n",
            "-1 4 -6;\n2 -3 -2;",
            "-1|4|-6\n2|-3|-2",
            "-1,4,-6;2,-3,-2",
            "-1 4 -6; 2 -3 -2;\n",
            "\"-1\",\"4\",\"-6\"\n\"2\", \"-3\", \"-2\"",
            "-1,00;4,00;-6,00\n2,00;-3,00;-2,00",
            "\"-1,00\",\"4,00\",\"-6,00\"\n\"2,00\",\"-3,00\",\"-2,00\"",
            "-1.000 4.000 -6.000\n2.000 -3.000 -2.000",
            "-01,004,-06\n002,-03,-02",
            "–1\u{A0}4\u{A0}−6\u{2028}２\u{3000}‐3 \u{200B}-2",
            "-1(K),4,-6\n2,-3,-2 (P)",
            "(K) -1\t4\t-6\n2\t-3\t**-2 (P)**",
            ",,,\n,-1,4,-6,,\n,2,-3,-2,,\n,,,\n",
            "+----+----+----+\n| -1 |  4 | -6 |\n+----+----+----+\n|  2 | -3 | -2 |\n+----+----+----+",
            "┌──┬──┬──┐\n│-1│ 4│-6│\n├──┼──┼──┤\n│ 2│-3│-2│\n└──┴──┴──┘",
            "```csv\n# saved 2024-01-02, 3 columns\n-1,4,-6\n2,-3,-2\n```",
        ],
    );
    assert_read(&[&[-5]], &["-5", "-5 (K) (P)", "1 1\n-5"]);
    assert_read(&[&[4, 0], &[3, 0]], &["4,0\n3,0", "My big title\n4,0\n3,0"]);
    assert_read(&[&[4], &[3]], &["4\n3", "\"4,00\"\n\"3,00\""]);
    assert_read(&[&[1, 2], &[3, 4]], &["1,2\n3,4", "Input:\n1;2\n3;4"]);
    assert_read(
        &[&[5, 6], &[7, 8]],
        &["Level 12\n\n5 6\n7 8", "Level 12:\n5 6\n7 8"],
    );
    assert_read(
        &[&[1, 2, 3], &[4, 5, 6]],
        &["1 2 3\n4 5 6", "a,b,c\n1,2,3\n4,5,6"],
    );
}

#[test]
fn titles_headers_and_index_columns_are_left_out() {
    assert_read(
        GRID,
        &[
            "2024,,\nA,b,C\n,,\n-1,4,-6\n,,\n2,-3,-2",
            "2024,,,\n,0,1,2\n0,-1,4,-6\n1,2,-3,-2",
            "Seed,42,\nY,Z,AA\n-1,4,-6\n2,-3,-2",
            "Exported Jan 5, 2027\n-1,4,-6\n2,-3,-2",
            "Levels; draft\n-1,4,-6\n2,-3,-2",
            "Report,,,,\nAuthor,Bob,,,\n,,A,B,C\n,1,-1,4,-6\n,2,2,-3,-2",
            "level_id,a,b,c\n17,-1,4,-6\n42,2,-3,-2",
            ",name,a,b,c\n0,upper hall,-1,4,-6\n1,lower hall,2,-3,-2",
            "sep=;\n-1;4;-6\n2;-3;-2",
            "Level 12\n-1 4 -6\n2 -3 -2",
            "Level 12,,\n,,\nhp [a],hp [b],hp [c]\n-1,4,-6\n2,-3,-2",
            "col 1  col 2  col 3\n-1 4 -6\n2 -3 -2",
            ",a,b,c\n0,-1,4,-6\n1,2,-3,-2",
            "\t1\t2\t3\n1\t-1\t4\t-6\n2\t2\t-3\t-2",
            "Unnamed: 0,0,1,2\n0,-1,4,-6\n1,2,-3,-2",
            "row,a,b,c\n1,-1,4,-6\n2,2,-3,-2",
            "name,a,b,c\nupper,-1,4,-6\nlower,2,-3,-2",
            "r1: -1 4 -6\nr2: 2 -3 -2",
            "1. -1 4 -6\n2. 2 -3 -2",
            "2024 report\n-1,4,-6\n2,-3,-2",
            "   0  1  2\n0 -1  4 -6\n1  2 -3 -2\n\n[2 rows x 3 columns]",
            "   0  1  2\n0 -1  4 -6\n1  2 -3 -2",
            "   a  b  c\n0 -1  4 -6\n1  2 -3 -2",
            "\"V1\" \"V2\" \"V3\"\n\"1\" -1 4 -6\n\"2\" 2 -3 -2",
            "     [,1] [,2] [,3]\n[1,]   -1    4   -6\n[2,]    2   -3   -2",
            "|    |  0 |  1 |  2 |\n|---:|---:|---:|---:|\n|  0 | -1 |  4 | -6 |\n|  1 |  2 | -3 | -2 |",
            "| | | |\n|-|-|-|\n|-1|4|-6|\n|2|-3|-2|",
            "# | a | b | c\n1 | -1 | 4 | -6\n2 | 2 | -3 | -2",
        ],
    );
}

#[test]
fn the_layouts_of_judges_are_read() {
    assert_read(
        GRID,
        &[
            "2\n3\n-1 4 -6\n2 -3 -2",
            "1\n\n2 3\n-1 4 -6 2 -3 -2",
            "Sample Input\n2 3\n-1 4 -6\n2 -3 -2\n0 0",
            "2x3\n-1,4,-6\n2,-3,-2",
        ],
    );
    assert_read(
        &[&[1, 2], &[3, 4]],
        &["2\n1 2\n3 4", "1\n2 2\n1 2\n3 4", "1\n2\n1 2\n3 4"],
    );

    let cases = reader("3\n\n1 2\n5 6\n\n2 1\n7\nx\n1 1\n9\n", Options::default());
    let (lines, grids): (Vec<_>, Vec<_>) = cases
        .map(Result::unwrap)
        .map(|entry| (entry.line, outcome(entry)))
        .unzip();
    assert_eq!(lines, [3, 6, 9]);
    assert_eq!(
        (&grids[0], &grids[2]),
        (&Ok(grid(&[[5, 6]])), &Ok(grid(&[[9]])))
    );
    assert_eq!(
        grids[1].as_ref().unwrap_err().to_string(),
        "line 8, column 1: `x` is not a number"
    );
}

#[test]
fn the_header_options_settle_doubt_about_the_first_line() {
    for (text, first, below) in [
        ("2 2\n0 -1\n-2 0", [2, 2], [[0, -1], [-2, 0]]),
        ("Title\n0,1\n5,6\n7,8", [0, 1], [[5, 6], [7, 8]]),
        ("|1|2|\n|--|--|\n|5|6|\n|7|8|", [1, 2], [[5, 6], [7, 8]]),
    ] {
        assert_refused(&[(text, "pass --header-row to skip it, or --no-header-row")]);
        assert_eq!(read_with(true, text), [Ok(grid(&below))]);
        assert_eq!(
            read_with(false, text),
            [Ok(grid(&[first, below[0], below[1]]))]
        );
    }
    for text in [
        "1st,2nd,3rd\n-1,4,-6\n2,-3,-2",
        "10,20,30\n-1,4,-6\n2,-3,-2",
        "a,b,c\n-1,4,-6\n2,-3,-2",
        "id,a,b,c\n17,-1,4,-6\n42,2,-3,-2",
        ",10,20,30\n5,-1,4,-6\n9,2,-3,-2",
        "3 2\n-1 4 -6\n2 -3 -2",
    ] {
        assert_eq!(read_with(true, text), [Ok(grid(GRID))], "{text}");
    }
    assert_eq!(
        read_with(true, "1 2\n3 4\n1 2\n5 6"),
        [Ok(grid(&[[3, 4]])), Ok(grid(&[[5, 6]]))]
    );
    for text in ["a,b\n1,2", "2 3\n-1 4 -6\n2 -3 -2"] {
        assert!(matches!(read_with(false, text)[..], [Err(_)]), "{text}");
    }
}

#[test]
fn a_damaged_row_is_never_dropped_as_a_header_or_rule() {
    assert_refused(&[
        ("O,4,-6\n2,-3,-2", "BAD_CELL 1:1 `O` is not a number"),
        ("x 4\n2 -3", "BAD_CELL 1:1"),
        ("about 5 4 -6\n2 -3 -2", "BAD_CELL 1:1"),
        ("Input: 1,2\n3,4", "BAD_CELL 1:1"),
        ("my grid is 5 6\n3 4", "BAD_CELL 1:1"),
        ("5 6 first row\n3 4", "BAD_CELL 1:5"),
        (",4,-6\n2,-3,-2", "BAD_CELL 1:1 the cell is empty"),
        ("NaN,NaN\n1,2", "BAD_CELL 1:1"),
        ("#DIV/0!,1\n1,2", "BAD_CELL 1:1"),
        ("#N/A\n1", "BAD_CELL 1:1"),
        ("$1,$2\n1,2", "BAD_CELL 1:1"),
        ("(1),(2)\n1,2", "BAD_CELL 1:1"),
        ("-,-\n1,2", "BAD_CELL 1:1"),
        ("| 1 | 2 |\n| - | - |\n| 3 | 4 |", "BAD_CELL 2:3"),
        ("1st,2nd\n1,2", "pass --header-row"),
        (
            "-1,4\n2,-3,-2\n1,1,1",
            "RAGGED_GRID 2:1 row 2 has 3 cells; expected 2",
        ),
        ("a,b\n1,2\nc,d\n3,4", "BAD_CELL 3:1"),
        ("-7\n-3\nA,B\n5,2\n-3,-4", "3:1"),
    ]);
}

#[test]
fn missing_and_malformed_cells_are_refused_with_their_place() {
    assert_refused(&[
        (
            "5,6,7\n3,4,",
            "RAGGED_GRID 2:1 row 2 has 2 cells; expected 3",
        ),
        ("5\t\t6\n3\t\t4", "BAD_CELL 1:3 the cell is empty"),
        (
            "a,b,c\n1,2,\n3,4,",
            "RAGGED_GRID 2:1 row 1 has 2 cells; expected 3, as in the header",
        ),
        ("a,b,c\n,1,2\n,3,4", "RAGGED_GRID 2:1"),
        ("5;6\n−3;4,5", "BAD_CELL 2:4 `4,5` is not a whole number"),
        ("5 6\n3 - 4", "BAD_CELL 2:3"),
        ("5 6\n3 4-", "BAD_CELL 2:3"),
        (
            "5 6\n3 2147483648",
            "BAD_CELL 2:3 `2147483648` is outside the 32-bit range",
        ),
        ("5 6\n3 1.00000000000000000001", "not a whole number"),
        (
            "5 6 (K)\n3 4",
            "BAD_CELL 1:5 (K) can only mark the top-left room",
        ),
        (
            "5 6\n3 (P) 4",
            "BAD_CELL 2:3 (P) can only mark the bottom-right room",
        ),
        ("a,b\n", "EMPTY_GRID 1:1"),
        (
            "2 3\n1 2 3\n4 5",
            "RAGGED_GRID 3:1 the row has 2 cells, but its size line says 2 x 3",
        ),
        (
            "3 3\n1 2 3\n4 5 6",
            "MALFORMED_INPUT 1:1 the size line says 3 x 3, but it has 2 rows",
        ),
        (
            "1 3\n1 2 3\n4 5 6",
            "MALFORMED_INPUT 3:1 expected a size line or the end",
        ),
        (
            "2\n1 3\n1 2 3",
            "MALFORMED_INPUT 1:1 this line announces 2 cases, but the text has 1",
        ),
    ]);
}

#[test]
fn what_could_mean_two_grids_is_refused() {
    assert_refused(&[
        (
            "5;6\n1.000;2",
            "AMBIGUOUS_INPUT 2:1 `1.000` may have a decimal mark or a thousands",
        ),
        ("5\t6\n1,000\t2", "AMBIGUOUS_INPUT 2:1"),
        ("5,6\n\"1,000\",2", "AMBIGUOUS_INPUT 2:2"),
        (
            "1,000,5\n2,000,6",
            "AMBIGUOUS_INPUT 1:3 `000` may be a cell or the end of the number",
        ),
        ("1 000 5\n2 000 6", "AMBIGUOUS_INPUT 1:3"),
        ("4,00\n3,00", "AMBIGUOUS_INPUT 1:3"),
        (
            "1\u{A0}234 5\n2\u{A0}345 6",
            "thousands separators are not read",
        ),
        ("5;6\n1.234;2", "thousands separators are not read"),
        (
            "5,6\n7,8\n\n1,2\n3,4",
            "AMBIGUOUS_INPUT 4:1 the blank line or rule above may end",
        ),
        ("5,6\n7,8\n---\n12,14", "AMBIGUOUS_INPUT 4:1"),
        (
            "2 2 -1 4 2 -3",
            "AMBIGUOUS_INPUT 1:1 each line may start with the size",
        ),
        ("4,5;3,2", "`4,5` is not a whole number"),
        (
            "0,5,6\n1,7,8\n2,9,9",
            "AMBIGUOUS_INPUT 1:1 the column from `0` may be labels",
        ),
        (
            "level,a,b\n1,5,6\n2,7,8",
            "AMBIGUOUS_INPUT 2:1 the column from `1` may be labels",
        ),
        ("name,1,2\na,5,6\nb,7,8", "may be column numbers or a row"),
        (
            ",a,b\nup,5,6\ndown,7,8\nTotal,12,14",
            "AMBIGUOUS_INPUT 4:1 the row `Total` may sum up",
        ),
        (
            "Row 1 5 6\nRow 2 7 8",
            "AMBIGUOUS_INPUT 1:1 `Row` is not a number",
        ),
    ]);
}

#[test]
fn the_header_option_never_drops_a_row_or_reads_an_index() {
    for text in [
        "Col 1  Col 2  Col 3\n-1 4 -6\n2 -3 -2",
        "V1 V2 V3\n1 -1 4 -6\n2 2 -3 -2",
        "0  1  2\n0 -1  4 -6\n1  2 -3 -2",
        "y,0,1,2\n0,-1,4,-6\n1,2,-3,-2",
        "r\\c,1,2,3\n1,-1,4,-6\n2,2,-3,-2",
        "Level 12\n0 1 2\n-1 4 -6\n2 -3 -2",
        "Level 12\n10,20,30\n-1,4,-6\n2,-3,-2",
        "My level one\n\n1 2 3\n-1 4 -6\n2 -3 -2",
        "2\n3\n-1\n4\n-6\n2\n-3\n-2",
    ] {
        assert_eq!(read_with(true, text), [Ok(grid(GRID))], "{text}");
    }
    for (text, cause) in [
        (
            "a,b,c,notes\n-1,4,-6,\n2,-3,-2,",
            "RAGGED_GRID 2:1 row 1 has 3 cells; expected 4",
        ),
        (
            "a,b\n-1,4,-6\n2,-3,-2",
            "2:1 the column from `-1` may be labels",
        ),
        (
            "Room A Room B Room C\n-1 4 -6\n2 -3 -2",
            "2:1 the header may be",
        ),
        ("My level one\n0 1 2\n-1 4 -6", "2:1 the header may be"),
        (
            "0 1 2\n3 -1 4 -6\n7 2 -3 -2",
            "2:1 the column from `3` may be labels",
        ),
        ("2 2\n-1\n-2\n-3", "RAGGED_GRID 2:1"),
        (
            "Zeile;links;rechts\n1;5;6\n2;7;8\n3;9;9",
            "2:1 the column from `1` may be labels",
        ),
        ("a,b,Sum\n5,6,11", "1:5 the column `Sum` may sum up"),
        (
            "links;rechts;Summe\n5;6;11\n7;8;15",
            "1:14 the column `Summe` may sum up",
        ),
    ] {
        let found = read_with(true, text);
        assert!(
            matches!(&found[..], [Err(it)] if described(it).contains(cause)),
            "{found:?}"
        );
    }
    assert_eq!(
        read_with(true, "a,b\n2,2\n5,6\n7,8"),
        [Ok(grid(&[[2, 2], [5, 6], [7, 8]]))]
    );
}

#[test]
fn a_column_that_counts_is_an_index_or_a_doubt() {
    assert_read(
        GRID,
        &[
            "Row #,Col A,Col B,Col C\n1,-1,4,-6\n2,2,-3,-2",
            "(index),0,1,2\n0,-1,4,-6\n1,2,-3,-2",
            ",Unnamed: 0,a,b,c\n0,0,-1,4,-6\n1,1,2,-3,-2",
            ",Unnamed: 0,0,1,2\n0,0,-1,4,-6\n1,1,2,-3,-2",
            ",index,a,b,c\n0,0,-1,4,-6\n1,1,2,-3,-2",
            ",2,3,4\n2,-1,4,-6\n3,2,-3,-2",
        ],
    );
    assert_read(&[&[0, 5], &[1, 6], &[2, 7]], &[",0,1\n0,0,5\n1,1,6\n2,2,7"]);
    assert_read(&[&[0, 1], &[5, 6]], &["a b\n0 1\n5 6"]);
    assert_refused(&[
        (
            "a  b\n3  5  6\n7  7  8",
            "AMBIGUOUS_INPUT 2:1 the column from `3` may be labels",
        ),
        (
            "i,a,b\n0,5,6\n1,7,8",
            "AMBIGUOUS_INPUT 2:1 the column from `0` may be labels",
        ),
        (
            "a,b\n1,5\n2,7\n3,9",
            "--no-index-column to read it as cells",
        ),
        (
            "My level one\n0 1 2\n-1 4 -6",
            "AMBIGUOUS_INPUT 1:1 `My level one` may be a row",
        ),
    ]);
}

#[test]
fn the_index_option_is_not_ignored_under_a_size_line() {
    let options = Options {
        index_column: Some(true),
        ..Options::default()
    };
    let found = answers(reader("2 3\n1 -4 6\n2 3 -9", options));
    assert_starts(&found, &["- AMBIGUOUS_INPUT 1:1 this size line counts"]);
}

#[test]
fn size_lines_and_sums_are_not_taken_for_cells() {
    assert_read(GRID, &["2 3\n-1\n4\n-6\n2\n-3\n-2"]);
    assert_read(&[&[1, 2, 3], &[4, 5, 9]], &["a,b,c\n1,2,3\n4,5,9"]);
    assert_refused(&[
        (
            "2,2\n-1,-2\n-3,-4",
            "AMBIGUOUS_INPUT 1:1 `2,2` may be a size line or a row",
        ),
        (
            "2\n2\n-1\n-2\n-3\n-4",
            "AMBIGUOUS_INPUT 1:1 `2` may be a size line or a row",
        ),
        (
            ",a,b\nx,5,6\ny,7,8\nSumme,12,14",
            "AMBIGUOUS_INPUT 4:1 the row `Summe` may sum up",
        ),
    ]);
}

#[test]
fn remarks_under_the_rows_and_labels_with_numbers_are_left_out() {
    assert_read(
        GRID,
        &[
            "| -1 | 4 | -6 |\n|-|-|-|\n| 2 | -3 | -2 |\n\nThe answer is 3.",
            "-1 (K)\t4\t-6\n2\t-3\t-2 (P)\n\nNote:\nThe knight's health has no upper bound.",
            "Input:\n2 3\n-1 4 -6\n2 -3 -2\nOutput:\n3",
            "```\n-1 4 -6\n2 -3 -2\n```\nOutput: 3",
            "-1,4,-6\n2,-3,-2\n,,\nSource: level editor,,",
            "Row 1: -1 4 -6\nRow 2: 2 -3 -2",
            "--  --  --\n-1   4  -6\n 2  -3  -2\n--  --  --",
            " a   b   c\n--  --  --\n-1   4  -6\n 2  -3  -2",
        ],
    );
    assert_refused(&[
        ("5,6\n7,8\nnine,ten", "BAD_CELL 3:1"),
        (",a,b\nnorth,5,6\nmiddle,7,8\nsouth,,", "RAGGED_GRID 4:1"),
        ("2\n5 6\n7 8\nOutput:\n1\nInput:\n1\n-5", "4:1"),
        ("5\n6\n\nseven", "BAD_CELL 4:1"),
        ("5 6\n7 8\nand the last is 1 2", "BAD_CELL 3:1"),
        ("5 6\n7 8\n\nand 5 more rows", "BAD_CELL 4:1"),
        ("5,6\n7,8\n\n... and 5 more", "BAD_CELL 4:1"),
        ("5,6\n7,8\n\nNext level:\n1\n2", "AMBIGUOUS_INPUT 4:1"),
        ("|5|6|\n|7|8|\n\nThen comes 1 more\n|1|2|", "4:1"),
    ]);
}

#[test]
fn punctuation_with_two_meanings_is_refused() {
    assert_refused(&[
        ("-1 4 -6, 2 -3 -2", "BAD_CELL 1:1 `-1 4 -6` is not a number"),
        (
            "-1.000;-2.000\n-3.000;-4.000",
            "AMBIGUOUS_INPUT 1:1 `-1.000` may have a decimal",
        ),
        ("-2 -3\n-- --\n1 2", "BAD_CELL 2:1 `--` is not a number"),
        ("-2 -3\n1 2\n-- --", "BAD_CELL 3:1"),
    ]);
}

#[test]
fn quotes_mark_labels_and_may_hold_line_breaks() {
    assert_read(
        GRID,
        &[
            "\"\",\"5\",\"3\",\"1\"\n\"9\",-1,4,-6\n\"4\",2,-3,-2",
            "\"a\nb\",c,d,e\n\"x\n\n1,2,3\n# y\",-1,4,-6\nz,2,-3,-2",
            "\"Level one\n-1,4,-6\n2,-3,-2",
            "\"-1,00\",4,-6\n\"2,00\",-3,-2",
        ],
    );
}

#[test]
fn a_header_over_an_index_is_not_a_size_line() {
    let texts = [
        ",2,3\n0,5,6\n1,7,8",
        "\t2\t3\n0\t5\t6\n1\t7\t8",
        "   2  3\n0  5  6\n1  7  8",
    ];
    assert_read(&[&[5, 6], &[7, 8]], &texts);
    assert_read(
        GRID,
        &["V1 V2 V3\n1 -1 4 -6\n2 2 -3 -2", "  2 3\n-1 4 -6\n2 -3 -2"],
    );
}

#[test]
fn a_declared_layout_other_than_rows_is_refused() {
    assert_read(
        GRID,
        &["# name: d\n# type: matrix\n# rows: 2\n# columns: 3\n -1 4 -6\n 2 -3 -2"],
    );
    assert_refused(&[
        (
            "# name: d\n# type: diagonal matrix\n# rows: 2\n1\n2",
            "2:1 `# type: diagonal matrix`",
        ),
        (
            "# name: d\n# type: bool matrix\n# ndims: 2\n 1 2\n 1\n 0",
            "column order",
        ),
        (
            "%%MatrixMarket matrix coordinate integer general\n2 2 1\n1 1 5",
            "sparse entries",
        ),
        ("# column-major\n2 2\n-1\n2\n4\n-3", "column order"),
        ("Cells in Column Major order\n-1,2\n4,-3", "column order"),
    ]);
}

#[test]
fn an_empty_corner_above_a_column_that_counts_marks_a_header() {
    assert_read(
        &[&[-4, 1], &[3, -9]],
        &[
            ",2,5\n0,-4,1\n1,3,-9",
            "Unnamed: 0,2,5\n0,-4,1\n1,3,-9",
            "id,9,-1\n1,-4,1\n2,3,-9",
            ",9,-1\n1,-4,1\n2,3,-9",
            ";0.5;10\n7;-4;1\n8;3;-9",
            "\t2\t5\n0\t-4\t1\n1\t3\t-9",
            "   2  5\n0 -4  1\n1  3 -9",
            "   5  3\n0 -4  1\n1  3 -9",
            "|    |  2 |  5 |\n|---:|---:|---:|\n|  0 | -4 |  1 |\n|  1 |  3 | -9 |",
        ],
    );
    assert_read(&[&[-4, 1]], &[",2,5\n0,-4,1"]);
    assert_refused(&[
        (",2,5\n7,-4,1\n-1,3,-9", "BAD_CELL 1:1 the cell is empty"),
        (",-3,5\n1,-4,1", "BAD_CELL 1:1 the cell is empty"),
        ("#,2,5\n0,-4,1\n1,3,-9", "BAD_CELL 1:1 `#` is not a number"),
    ]);
}

#[test]
fn a_comment_is_skipped_only_around_the_rows_and_if_it_cannot_be_one() {
    assert_read(
        GRID,
        &[
            "# level 1\n-1 4 -6\n2 -3 -2\n# the end",
            "# 1 2 3\n-1 4 -6\n2 -3 -2",
            "# moves [[0,1],[1,0]]\n-1,4,-6\n2,-3,-2",
            "# crypt\n2 3\n-1 4 -6\n2 -3 -2",
        ],
    );
    assert_refused(&[
        ("5 6\n// next\n7 8", "3:1 the comment above may end a grid"),
        ("2 3\n-1 4 -6\n# a b\n2 -3 -2", "4:1 the comment above"),
        (
            "-1 -5 1\n-2 -20 3\n# -1 -50",
            "3:1 this may be a comment, or a row",
        ),
        (
            "-1 -5 1\n-2 -20 3\n# wall -50",
            "3:1 this may be a comment, or a row",
        ),
        (
            "-1 -5 1; -2 -20 3; # -1 -50",
            "1:20 this may be a comment, or a row",
        ),
        (
            "# # #\n-1 -5 1\n-2 -20 3",
            "1:1 this may be a comment, or a row",
        ),
    ]);
}

#[test]
fn a_point_before_three_zeros_is_read_only_where_it_cannot_mark_thousands() {
    assert_read(
        &[&[-4, 9]],
        &[
            "-4.000,9.000",
            "-4.000 9.000",
            "|-4.000|9.000|",
            "-4.00\t9.00",
        ],
    );
    let doubt = "`-4.000` may have a decimal mark or a thousands separator";
    for text in ["-4.000\t9.000", "-4.000;9.000", "-4.000,9", "9 -4.000"] {
        assert_refused(&[(text, doubt)]);
    }
}

#[test]
fn a_file_that_is_no_grid_is_refused_whole() {
    for text in [
        "level, seed\n1,40\n2,47",
        "level seed\n1 40\n2 47",
        "level,seed\n\n1,40\n7,47",
        "level\tseed\nsome note\n1\t40",
        ",count\n0,400\n1,399",
        "count\n400\n399",
        "X,Y\n5,2\n5,6",
        "0,0,-4\n0,1,9\n1,0,6\n1,1,3",
        "width: 5\nheight: 6",
        "I have 3 cats",
        "A,B\n5,6\nA,B\n7,8",
    ] {
        assert!(is_refused_whole(reader(text, Options::default())), "{text}");
    }
    assert!(!is_refused_whole(reader("5,6\n7,x", Options::default())));
}

#[test]
fn too_many_lines_are_refused() {
    let text = "1\n".repeat((1 << 22) + 1);
    assert_refused(&[(&text[..], "LIMIT_EXCEEDED 4194305:1")]);
}
