//! Ordinary files that invite a wrong answer. Each lists the outcomes that it may have.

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
        // Only `solve` shows a reader's warnings.
        let may_warn = text("accept").contains("warning");
        let command = if may_warn { "solve" } else { text("command") };
        let ran = dungeon(&[command, &folder.file("case", content.concat())]);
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
            Some(0) if is_right => "answer",
            Some(0) if ran.stderr.starts_with("warning: ") => "warning",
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
fn a_doubt_is_a_warning_that_leaves_the_answer_and_the_exit_code_alone() {
    let ran = piped(&["solve", "-"], "1 1 -8\n");
    let doubt = "warning: <stdin>: line 1, column 1: `1 1` may be the grid's size";
    assert!(ran.stderr.starts_with(doubt), "{ran:?}");
    assert_eq!(ran.exits(0), "7\n");
}
