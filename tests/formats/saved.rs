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
