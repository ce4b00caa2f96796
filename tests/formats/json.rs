use super::*;

/// Each entry as `line id outcome`, the outcome being the first cell or the reason.
fn summary(input: impl AsRef<[u8]>) -> Vec<String> {
    let summary = |entry: Entry| {
        let line = entry.line;
        let id = entry.id.as_ref().map_or("-", |id| id.get()).to_owned();
        match outcome(entry) {
            Ok(grid) => format!("{line} {id} {}", grid.as_grid().cell(0, 0)),
            Err(error) => format!("{line} {id} {}", error.reason),
        }
    };
    reader(input, Options::default())
        .map(|entry| summary(entry.unwrap()))
        .collect()
}

#[test]
fn objects_are_read_in_any_layout() {
    assert_read(
        GRID,
        &[
            r#"{"Dungeon": "keep", "GRID": [["-1", "4", "-6"], ["2", "-3.0", -2]]}"#,
            r#"{"Grid": [[9]], "grid": [[-1,4,-6],[2,-3,-2]], "dungeon": [[9]]}"#,
            r#"{"dungeon": [[-1, 4, -6], [2, -3, -2]], "id": null}"#,
            r#"{"note": {"grid": "]\"[", "a": [1]}, "gr\u0069d": [[-1.0, 4e0, -6], [2, -3, -20e-1]]}"#,
            "{\n  \"grid\": [\n    [ -1 , 4 , -6 ],\n    [\n2,\n-3,\n-2\n]\n  ]\n}\n",
            r#"{"grid": "[[-1, 4, -6],\r\n [2, -3, -2]]"}"#,
            r#"{"grid": {"rows": [{"cells": [-1, 4, -6]}, { "cells" : [2, -3, -2] }]}, "x": 1}"#,
            r#"{"data": [[-1,4,-6],[2,-3,-2]], "columns": ["a","b","c"], "index": [7,8]}"#,
            "[{\"grid\": [[-1,4,-6],[2,-3,-2]]}]",
            "[\n    [[-1, 4, -6], [2, -3, -2]],\n]",
            "[\n  [\n    [\n      -1,\n      4, -6], [2,-3,-2]]]",
        ],
    );
}

#[test]
fn ids_are_kept_as_written_even_beside_a_bad_grid() {
    let lines = r#"{"id": 1.50, "grid": [[1]]}
{"grid": [[2]], "id": "\u00e9"}
{"grid": [[1],[2,3]], "id": 123456789012345678901234567890}
{"grid": [[NaN]], "id": "after"}
{"id": "before", "grid": [[1,
{"id": "alone"}
{"id": [1], "grid": [[1]]}"#;
    let expected = [
        "1 1.50 1",
        r#"2 "\u00e9" 2"#,
        "3 123456789012345678901234567890 RAGGED_GRID",
        r#"4 "after" BAD_CELL"#,
        r#"5 "before" MALFORMED_INPUT"#,
        r#"6 "alone" MALFORMED_INPUT"#,
        "7 - MALFORMED_INPUT",
    ];
    assert_eq!(summary(lines), expected);
}

#[test]
fn a_bad_line_is_one_entry_wherever_it_stands() {
    let deep = "[".repeat(100_000);
    let bad_lines: &[&[u8]] = &[
        b"not json",
        b"1,2,3",
        b"null",
        b"[nonsense",
        b"[]",
        b"{}",
        b"{",
        b"[[1,2],[3",
        b"[[1,2],",
        b"2],[3,4]]",
        b"[[1 2]]",
        b"[[1,2],]",
        b"[1,2]",
        b"[[1]]]",
        b"[[1]][0]",
        b"{\"grid\":",
        b"{\"grid",
        b"{'grid': [[1]]}",
        b"{\"grid\":[[1]],\"note\":\"\xFF\"}",
        b"\xFF\xFF\x00",
        deep.as_bytes(),
    ];
    for good in [&b"[[7]]"[..], b"{\"grid\":[[7]]}"] {
        for &bad in bad_lines {
            for lines in [
                [bad, good, bad, b" ", good],
                [bad, bad, good, b"", good],
                [good, bad, bad, b"", bad],
            ] {
                let entries = reader(lines.join(&b'\n'), Options::default()).map(Result::unwrap);
                let found: Vec<_> = entries
                    .map(|entry| (entry.line, entry.grid.is_ok()))
                    .collect();
                let expected = [1, 2, 3, 5].map(|line| (line, lines[line as usize - 1] == good));
                assert_eq!(found, expected, "{:.40}", String::from_utf8_lossy(bad));
            }
        }
    }
}

#[test]
fn each_item_of_an_array_or_a_printed_sequence_is_an_entry() {
    assert_eq!(
        summary(r#"[[[1]], null, {"id": "]", "grid": [[2]]}, [[3],[]], {"grid": [[NaN]]}, [[5]]]"#),
        [
            "1 - 1",
            "1 - MALFORMED_INPUT",
            "1 \"]\" 2",
            "1 - RAGGED_GRID",
            "1 - BAD_CELL",
            "1 - 5"
        ]
    );
    assert_eq!(
        summary(r#"{"grid":[[1]]}{"grid":[[x]]} [[3]][[4]]"#),
        ["1 - 1", "1 - BAD_CELL", "1 - 3", "1 - 4"]
    );
    assert_eq!(
        summary("{\n \"grid\": [[NaN]]\n}\n{\n \"grid\": [[2]]\n}"),
        ["1 - BAD_CELL", "4 - 2"]
    );
    assert_eq!(
        summary("[[[1]],\n[[2]]"),
        ["1 - 1", "2 - 2", "1 - MALFORMED_INPUT"]
    );
    assert_eq!(
        summary("{\n\"grid\": [[1]]\n}\n{\n\"grid\": [[2]]\n}"),
        ["1 - 1", "4 - 2"]
    );
    assert_eq!(
        summary("[[[1]],[[2]]]\n[[[3]]]\n[[4]]"),
        ["1 - 1", "1 - 2", "2 - 3", "3 - 4"]
    );
    assert_eq!(
        summary("// levels\n[{\"grid\":[[1]]}]"),
        ["1 - MALFORMED_INPUT", "2 - 1"]
    );
    let late_array = reader("[[1]]\n[[[2]],[[3]]]\n[[4]]", Options::default());
    let are_many: Vec<_> = late_array.map(|entry| entry.unwrap().ends_input).collect();
    assert_eq!(are_many, [false, true, false]);
    assert_eq!(summary("[[1]]\n\u{FEFF}[[2]]"), ["1 - 1", "2 - 2"]);
}

#[test]
fn damage_ends_the_file_where_lines_do_not_show_the_next_value() {
    for text in [
        "[[[1]],, [[2]]]",
        r#"[[[1]], {"grid": [[4]}, [[5]]]"#,
        "[\n[[1]],\n[[2],\n[[3]]\n[[4]]\n]",
        "[[[1]]], [[2]]]",
        "[[[1]], [[2",
        "{\n \"grid\": [[1]]\n}\n{\n \"grid\": [[2]\n}\n{\n \"grid\": [[3]]\n}",
    ] {
        let entries = reader(text, Options::default()).map(Result::unwrap);
        let found: Vec<_> = entries.map(|it| (it.grid.is_ok(), it.ends_input)).collect();
        assert_eq!(found, [(true, false), (false, true)], "{text}");
    }
}

#[test]
fn a_file_is_refused_only_if_no_object_has_the_key() {
    let without = "{\"id\":1,\"rooms\":[[1]]}\n".repeat(3);
    assert!(is_refused_whole(reader(&without, Options::default())));
    assert!(is_refused_whole(reader(
        without.repeat(1000),
        Options::default()
    )));
    let found = read(without + "{\"grid\":[[1]]}");
    assert!(matches!(found[..], [Err(_), Err(_), Err(_), Ok(_)]));
}

#[test]
fn errors_name_their_place_and_cause() {
    let deep = format!(
        "{{\"grid\":[[1]],\"a\":{}{}}}",
        "[".repeat(65),
        "]".repeat(65)
    );
    assert_refused(&[
        (
            "{\"é\":0,\"grid\":[[1,null]]}",
            "BAD_CELL 1:19 `null` is not a number",
        ),
        ("{\"grid\":[[\"x\"]]}", "BAD_CELL 1:11 `x` is not a number"),
        (
            "{\"grid\":\n [[1],\n  [2.5]]}",
            "BAD_CELL 3:4 `2.5` is not a whole number",
        ),
        (
            "{\"grid\":[[-2147483649]]}",
            "BAD_CELL 1:11 `-2147483649` is outside the 32-bit range",
        ),
        (
            "{\"grid\":[[1,000]],\"id\":1}",
            "MALFORMED_INPUT 1:13 `000` is not how JSON writes",
        ),
        ("{\"grid\":[1,2]}", "MALFORMED_INPUT 1:10 expected a row"),
        (
            "{\"id\":1,\"id\":2,\"grid\":[[1]]}",
            "AMBIGUOUS_INPUT 1:1 there are several columns named `id`",
        ),
        (
            "{\"cells\":[[1]]}",
            "1:1 there is no column named `grid` or `dungeon` among `cells`",
        ),
        (r#"{"grid":[["1,000"]]}"#, "AMBIGUOUS_INPUT 1:11"),
        (r#"{"grid":[["1.000",2]]}"#, "AMBIGUOUS_INPUT 1:11"),
        (r#"{"grid":"[[1,x]]"}"#, "BAD_CELL 1:14 `x` is not a number"),
        (
            r#"{"grid":{"rows":[[1]]}}"#,
            "MALFORMED_INPUT 1:18 expected a row such as {",
        ),
        (
            r#"{"grid":{"0":[[1]]}}"#,
            "pandas wrote this column by column",
        ),
        (
            r#"{"columns":["id","a"],"data":[[1,2]]}"#,
            "AMBIGUOUS_INPUT 1:30 the labels",
        ),
        (
            r#"{"columns":[0],"index":[0,"Total"],"data":[[1],[1]]}"#,
            "AMBIGUOUS_INPUT 1:43",
        ),
        (
            "{grid: [[1]]}",
            "MALFORMED_INPUT 1:2 expected a key in double quotes",
        ),
        ("{\"grid\":[[],[]]}", "EMPTY_GRID 1:9"),
        ("[{\"grid\":[[1, 2],[3]]}]", "RAGGED_GRID 1:18"),
        (
            &deep,
            "LIMIT_EXCEEDED 1:83 brackets nest deeper than the limit of 64",
        ),
    ]);
}

#[test]
fn each_cut_off_line_is_an_entry_however_many_there_are() {
    let whole = r#"{"id":"a","more":{"b":[1]},"grid":[[1,2],[3,4]]}"#;
    for length in 2..whole.len() {
        let cut = format!("{}\n", &whole[..length]);
        for count in [1, 2, 22, 100] {
            for (before, after) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                let good = |count| format!("{whole}\n").repeat(count);
                let found = read(good(before) + &cut.repeat(count) + &good(after));
                let expected = [vec![true; before], vec![false; count], vec![true; after]].concat();
                assert_eq!(
                    found.iter().map(Result::is_ok).collect::<Vec<_>>(),
                    expected,
                    "{cut}"
                );
            }
        }
    }
}
