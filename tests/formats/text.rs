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
            "-1,0 4,0 -6,0\n2,0 -3,0 -2,0",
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
    assert_read(&[&[-5]], &["-5", "hp\n-5", "-5 (K) (P)", "1 1\n-5"]);
    assert_read(
        &[&[4, 0], &[3, 0]],
        &["4,0\n3,0", "My, big title\n4,0\n3,0"],
    );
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
            "sep=;\n-1;4;-6\n2;-3;-2",
            "Level 12\n-1 4 -6\n2 -3 -2",
            "Level 12,,\n,,\nhp [a],hp [b],hp [c]\n-1,4,-6\n2,-3,-2",
            "\"a, b\",c,d\n-1,4,-6\n2,-3,-2",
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
    assert_eq!(read(b"\xC9tage 1\n-1,4,-6\n2,-3,-2"), [Ok(grid(GRID))]);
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
    assert_eq!(
        read_with(false, "0,5\n1,6\n2,7"),
        [Ok(grid(&[[0, 5], [1, 6], [2, 7]]))]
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
    ]);
    assert!(
        read(b"\x961,\x962\n3,4")[0]
            .as_ref()
            .is_err_and(|e| e.message.contains("UTF-8"))
    );
}

#[test]
fn missing_and_malformed_cells_are_refused_with_their_place() {
    assert_refused(&[
        (
            "5,6,7\n3,4,",
            "RAGGED_GRID 2:1 row 2 has 2 cells; expected 3",
        ),
        ("5\t\t6\n3\t\t4", "BAD_CELL 1:3 the cell is empty"),
        ("5,6\n,\n3,4", "RAGGED_GRID 2:1"),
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
            "AMBIGUOUS_INPUT 1:1 `2 2` may be the grid's size",
        ),
        (
            "left,right\n1,5,6\n2,7,8",
            "AMBIGUOUS_INPUT 2:1 this column may be row numbers",
        ),
        ("4,5;3,2", "`4,5` is not a whole number"),
        (
            "0,5,6\n1,7,8\n2,9,9",
            "AMBIGUOUS_INPUT 1:1 this column may be row numbers",
        ),
        (
            "level,a,b\n1,5,6\n2,7,8",
            "AMBIGUOUS_INPUT 1:1 this column may be row numbers",
        ),
        (
            "id,a,b\n17,5,6\n42,7,8",
            "AMBIGUOUS_INPUT 1:1 this column may be row numbers",
        ),
        ("name,1,2\na,5,6\nb,7,8", "may be column numbers or a row"),
        (
            "a,5,6\nb,7,8\nTotal,12,14",
            "AMBIGUOUS_INPUT 3:1 the row `Total` may sum up",
        ),
        (
            "a,b,Sum\n5,6,11",
            "AMBIGUOUS_INPUT 1:5 the column `Sum` may sum up",
        ),
        ("Row 1 5 6\nRow 2 7 8", "BAD_CELL 1:1"),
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
            "2:1 the header may be `-1,4,-6,` or the words",
        ),
        ("a,b\n-1,4,-6\n2,-3,-2", "2:1 the header may be"),
        (
            "Room A Room B Room C\n-1 4 -6\n2 -3 -2",
            "2:1 the header may be",
        ),
        ("My level one\n0 1 2\n-1 4 -6", "2:1 the header may be"),
        (
            "0 1 2\n3 -1 4 -6\n7 2 -3 -2",
            "1:1 `0 1 2` fits neither as header nor as size",
        ),
        ("2 2\n-1\n-2\n-3", "1:1 `2 2` fits neither"),
        ("y,0,1\n3,5,6\n7,7,8", "1:1 this column may be row numbers"),
        (
            "Zeile;links;rechts\n1;5;6\n2;7;8\n3;9;9",
            "1:1 this column may be row numbers",
        ),
    ] {
        let found = read_with(true, text);
        assert!(
            matches!(&found[..], [Err(it)] if described(it).contains(cause)),
            "{found:?}"
        );
    }
    assert_eq!(
        read_with(true, "a,b\n1,5\n2,7\n3,9"),
        [Ok(grid(&[[1, 5], [2, 7], [3, 9]]))]
    );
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
            "row_id,left,middle,right\n0,-1,4,-6\n1,2,-3,-2",
            "Row #,Col A,Col B,Col C\n1,-1,4,-6\n2,2,-3,-2",
            "(index),0,1,2\n0,-1,4,-6\n1,2,-3,-2",
            ",Unnamed: 0,a,b,c\n0,0,-1,4,-6\n1,1,2,-3,-2",
            ",Unnamed: 0,0,1,2\n0,0,-1,4,-6\n1,1,2,-3,-2",
            ",index,a,b,c\n0,0,-1,4,-6\n1,1,2,-3,-2",
            ",2,3,4\n2,-1,4,-6\n3,2,-3,-2",
        ],
    );
    assert_read(&[&[0, 5], &[1, 6], &[2, 7]], &[",0,1\n0,0,5\n1,1,6\n2,2,7"]);
    assert_read(
        &[&[0, 1], &[5, 6]],
        &["a b\n0 1\n5 6", "left,right\n0,1\n5,6"],
    );
    assert_refused(&[
        (
            "a  b\n3  5  6\n7  7  8",
            "AMBIGUOUS_INPUT 2:1 this column may be row numbers",
        ),
        (
            "i,a,b\n0,5,6\n1,7,8",
            "AMBIGUOUS_INPUT 1:1 this column may be row numbers",
        ),
        (
            "Zeile;links;rechts\n1;5;6\n2;7;8\n3;9;9",
            "AMBIGUOUS_INPUT 1:1 this column",
        ),
        (
            "a,b\n1,5\n2,7\n3,9",
            "pass --header-row to read it as cells",
        ),
        (
            ",index,a,b\n0,3,5,6\n1,7,7,8",
            "AMBIGUOUS_INPUT 1:2 this column",
        ),
        (
            "My level one\n0 1 2\n-1 4 -6",
            "AMBIGUOUS_INPUT 2:1 the header may be `0 1 2`",
        ),
    ]);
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
            "x,5,6\ny,7,8\nSumme,12,14",
            "AMBIGUOUS_INPUT 3:1 the row `Summe` may sum up",
        ),
        (
            "a;b;Summe\n5;6;11\n7;8;15",
            "AMBIGUOUS_INPUT 1:5 the column `Summe` may sum up",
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
            "Level 1 (2x3)\n-1 4 -6\n2 -3 -2",
            "--  --  --\n-1   4  -6\n 2  -3  -2\n--  --  --",
            " a   b   c\n--  --  --\n-1   4  -6\n 2  -3  -2",
        ],
    );
    assert_refused(&[
        ("5,6\n7,8\nnine,ten", "BAD_CELL 3:1"),
        ("north,5,6\nmiddle,7,8\nsouth,,", "RAGGED_GRID 3:1"),
        ("2\n5 6\n7 8\nOutput:\n1\nInput:\n1\n-5", "4:1"),
        ("5\n6\n\nseven", "BAD_CELL 4:1"),
        ("5 6\n7 8\nand the last is 1 2", "BAD_CELL 3:1"),
        ("5 6\n7 8\n\nand 5 more rows", "BAD_CELL 4:1"),
        ("5,6\n7,8\n\nNext level:\n1\n2", "BAD_CELL 4:1"),
        ("|5|6|\n|7|8|\n\nThen comes 1 more\n|1|2|", "4:1"),
    ]);
}

#[test]
fn punctuation_with_two_meanings_is_refused() {
    assert_refused(&[
        (
            "-1 4 -6, 2 -3 -2",
            "AMBIGUOUS_INPUT 1:6 the comma of `-6,` may end a cell or a row",
        ),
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
            "\"7\" -1 4 -6\n\"3\" 2 -3 -2",
            "\"10\";\"20\";\"30\"\n-1;4;-6\n2;-3;-2",
            "\"\",\"5\",\"3\",\"1\"\n\"9\",-1,4,-6\n\"4\",2,-3,-2",
            "\"a\nb\",c,d,e\n\"x\n\n1,2,3\n# y\",-1,4,-6\nz,2,-3,-2",
            "\"Level one\n-1,4,-6\n2,-3,-2",
            "\"-1,00\",4,-6\n\"2,00\",-3,-2",
        ],
    );
    assert_eq!(
        read_with(false, "\"1\",2\n\"3\",4"),
        [Ok(grid(&[[1, 2], [3, 4]]))]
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
fn a_reading_that_may_be_wrong_comes_with_a_warning() {
    let warning = |text| warnings(reader(text, Options::default())).pop();
    for (text, doubt) in [
        (
            "5 6\n// next\n7 8",
            "line 3, column 1: the comment above may end a grid",
        ),
        (
            "-1 -5 1\n-2 -20 3\n# -1 -50",
            "line 3, column 1: this may be a row with a wall",
        ),
        (
            "-1 -5 1; -2 -20 3; # -1 -50",
            "line 1, column 19: this may be a row with a wall",
        ),
        (
            "# # #\n-1 -5 1\n-2 -20 3",
            "line 1, column 1: this may be a row with a wall",
        ),
        (
            "  # 4\n  5 6\n",
            "line 1, column 1: this may be a row with a wall",
        ),
        (
            "id,grid\na,[[1]]\n,",
            "line 3, column 1: this empty record was skipped",
        ),
        (
            "grid\n\"[[1]]\"\n\n",
            "line 3, column 1: this empty record was skipped",
        ),
        (
            "id,grid\n# 1,\na,[[1]]",
            "line 2, column 1: this comment, which may be a record,",
        ),
        (
            "id;grid\na;[[1]]\n// b;{{2}}",
            "line 3, column 1: this comment, which may be a record,",
        ),
        ("1 2 5 6\n2 1 7 8", "`1 2` may be the grid's size"),
        (
            "-1.000\t2.000",
            "`-1.000` may have a decimal mark or a thousands separator",
        ),
        (
            "\"-4\",9\n\"6\",8",
            "may be a cell, but was read as a label",
        ),
        ("\"4\",-9,-11", "may be a cell, but was read as a label"),
        ("3,1,-4,9,-11", "`3 1` may be the grid's size"),
        (
            "left,mid,right\n2,-4,9,-11\n5,6,-13,-2",
            "this column has no name",
        ),
        (
            "x,y,hp\n0,0,-4\n0,1,-9\n1,0,-2\n1,1,-3",
            "a row and a column at the start",
        ),
        ("# order: F\n-1 -9\n-1 -9", "suggests another layout"),
        ("# 2 3\n-12 3 -5 8 4 -6", "`# 2 3` suggests another layout"),
        (
            r#"{"order":"column_major","grid":[[1,2]]}"#,
            "suggests another layout",
        ),
        (
            r#"{"rows":2,"cols":2,"grid":[[1,2,3,4]]}"#,
            "the size 2 x 2 suggests",
        ),
        (
            "id|grid|path\na|[[-9]]|[[0,0],[0,1]]",
            "line 2, column 10: this literal may be another",
        ),
        (
            r#"levels = [{"path": [[-7]], "grid": [[-2]]}];"#,
            "column 20: this literal may be",
        ),
        (
            "grid\n\n\"[[-4]]\"",
            "line 2, column 1: this empty record was skipped",
        ),
        (
            "x,y,value\n5,1,-4\n2,1,6",
            "`x,y,value` suggests another layout",
        ),
        (
            "# column-major\n[[1, 2],\n [3, 4]]",
            "suggests another layout",
        ),
    ] {
        assert!(
            warning(text).is_some_and(|it| it.contains(doubt)),
            "{text}: {:?}",
            warning(text)
        );
    }
    for text in [
        "id,grid\n\na,[[1]]",
        "grid\n\"[[1]]\"",
        "d = {'a': [[1]], 'b': [[2]]}",
        "# 2 2\n1 2\n3 4",
        "id,grid\n# easy, short\na,[[1]]\n\n# the end",
        "# level 1\n5 6 7\n# 1 2 3",
        "# first\n5 6\n7 8\n# last",
        "1 2 5 6\n9 9 7 8",
        "x,y,z\n5,1,-4",
        "\"1\",5\n\"2\",6",
    ] {
        assert_eq!(warning(text), None, "{text}");
    }
}
