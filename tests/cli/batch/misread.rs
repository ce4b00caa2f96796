//! Ordinary files that invite a wrong answer. Each lists the outcomes that it may have.

use std::process::{Command, Stdio};

use base64::prelude::*;
use serde_json::Value;

use crate::support::*;

#[test]
fn no_file_gets_a_silent_wrong_answer() {
    let folder = Folder::new();
    for case in parse(include_str!("../../cases/misread.jsonl")) {
        let text = |key: &str| case[key].as_str().unwrap_or_default();
        let content = [
            text("text").into(),
            BASE64_STANDARD.decode(text("base64")).unwrap(),
        ];
        let ran = dungeon(&[text("command"), &folder.file("case", content.concat())]);
        let lines = parse(&ran.stdout);
        let answer = |line: &Value| {
            if line.is_number() {
                line.clone()
            } else {
                line["min_health"].clone()
            }
        };
        let answers: Value = lines.iter().map(answer).filter(Value::is_number).collect();
        let ids: Value = lines.iter().map(|line| line["id"].clone()).collect();
        let is_right = answers == case["expected"] && case.get("ids").is_none_or(|it| *it == ids);
        let is_named = format!("{}{}", ran.stdout, ran.stderr).contains(text("message_has"));
        let outcome = match ran.code {
            Some(0) if is_right && !ran.stderr.contains("warning") => "answer",
            Some(1 | 2) if answers[0].is_null() && is_named => "refusal",
            _ => "something else",
        };
        assert!(
            text("accept").contains(outcome),
            "{}: {outcome}: {ran:?}",
            text("form")
        );
    }
}

#[test]
fn the_flag_that_a_refusal_names_gives_the_answer() {
    let folder = Folder::new();
    for (text, flags, answer) in [
        ("left,right\n-9,-1\n-6,-15", "--header-row", 26),
        ("hp\n-5", "--header-row", 6),
        ("2024,\n-9,-1\n-6,-15", "--header-row", 26),
        ("2024\n-9,-1\n-6,-15", "--header-row", 26),
        ("Level 12\n-9 -1\n-6 -15", "--header-row", 26),
        ("\"10\";\"20\"\n-9;-1\n-6;-15", "--header-row", 26),
        ("1,2,3\n-9,-1,-4", "--header-row", 15),
        ("1,2,3\n-9,-1,-4", "--no-header-row", 1),
        ("1 1 -8", "--no-header-row", 7),
        ("-1,-2,-4\n-4,-5,-6\n-5,-7,-10", "--no-header-row", 24),
        ("a,b,c\n-1,-2,-4\n-4,-5,-6\n-5,-7,-10", "--header-row", 24),
        ("north,-9,-1\nsouth,-6,-15", "--index-column", 26),
        ("Floor,A,B\n3,-9,-1\n7,-6,-15", "--index-column", 26),
        ("A,B\n101,-9,-1\n205,-6,-15", "--index-column", 26),
        ("1,-9\n2,-9\n3,-9", "--index-column", 28),
        ("1,-9\n2,-9\n3,-9", "--no-index-column", 4),
        ("\"7\" -9\n\"3\" -9", "--no-index-column", 1),
        ("id,rooms\na,\"[[-5]]\"", "--grid-column rooms", 6),
        (r#"{"rooms": [[-5]]}"#, "--grid-column rooms", 6),
        (
            r#"{"columns": ["hp"], "data": [[-5]]}"#,
            "--grid-column data",
            6,
        ),
        ("The level is [[-5]], I think", "--format literal", 6),
    ] {
        let file = folder.file("case", text);
        let flags: Vec<_> = flags.split(' ').collect();
        let refused = dungeon(&["batch", &file]);
        let is_named = refused.stdout.contains(flags[0]);
        assert!(is_named && refused.code != Some(0), "{text}: {refused:?}");
        let output = dungeon(&[&["batch", &file], &flags[..]].concat()).exits(0);
        assert_eq!(parse(&output)[0]["min_health"], answer, "{text}");
    }
}

#[test]
fn a_text_past_a_limit_is_refused_in_two_gibibytes_of_address_space() {
    for writer in [
        "printf 'id,grid\\na,[[1]]\\nb'; tr '\\0' , </dev/zero | head -c 300M",
        "yes 1 | head -n 16777217",
    ] {
        let script = format!("({writer}) | (ulimit -v 2097152; \"$0\" batch -)");
        let mut shell = Command::new("sh");
        shell.env_remove("DUNGEON_SERVER");
        shell.stdout(Stdio::piped()).stderr(Stdio::piped());
        let ran = run(shell.args(["-c", &script, env!("CARGO_BIN_EXE_dungeon")]));
        let is_refused = matches!(ran.code, Some(1 | 2)) && ran.stdout.contains("LIMIT_EXCEEDED");
        assert!(is_refused, "{writer}: {ran:?}");
    }
}
