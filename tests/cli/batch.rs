mod datasets;
mod misread;
mod parquet_files;
mod pipes;
mod scored;
mod threads;

use std::fs::File;

use serde_json::json;

use crate::{common::Server, support::*};

#[test]
fn gives_exact_lines_with_ids_as_written_and_an_index_across_files() {
    let folder = Folder::new();
    let first = folder.file(
        "a.jsonl",
        format!("{{\"id\":\"a\",\"grid\":{CLASSIC}}}\n[[0]]\n"),
    );
    let second = r#"{"id":123456789012345678901234567890,"dungeon":[[-70000]]}"#;
    assert_eq!(
        piped(&["batch", &first, "-", "--route"], second).quiet(),
        r#"{"index":0,"id":"a","min_health":7,"route":{"moves":"RRDD","health":[5,2,5,6,1]}}
{"index":1,"min_health":1,"route":{"moves":"","health":[1]}}
{"index":2,"id":123456789012345678901234567890,"min_health":70001,"route":{"moves":"","health":[1]}}
"#
    );
}

#[test]
fn a_bad_line_or_one_past_a_limit_fails_alone() {
    let server = Server::start(&["--max-cols", "3", "--max-id-bytes", "4"]);
    let folder = Folder::new();
    let lines = [
        r#"{"id":7,"grid":[[1,2],[3]]}"#,
        r#"{"id":"longer than the server's limit","grid":[[-1]]}"#,
        "[[1,2,3,4]]",
        "[[-2]]",
        r#"{"grid":[[1,"#,
    ];
    let input = folder.file("in.jsonl", lines.join("\n"));
    let ran = dungeon(&["batch", &input, "--server", &server.address]);
    assert!(ran.stderr.contains("3 of 5 grids"), "{ran:?}");
    let output = parse(&ran.exits(1));
    assert_eq!(output.len(), 5);
    assert_eq!(output[0]["id"], 7);
    assert_eq!(
        output[1],
        json!({"index":1,"id":"longer than the server's limit","min_health":2})
    );
    assert_eq!(output[3], json!({"index": 3, "min_health": 3}));
    assert_eq!(output[0]["error"]["reason"], "RAGGED_GRID");
    assert_eq!(output[2]["error"]["reason"], "LIMIT_EXCEEDED");
    for index in [0, 2, 4] {
        let error = &output[index]["error"];
        assert_eq!(
            (&error["file"], &error["line"]),
            (&json!(input), &json!(index + 1))
        );
        assert!(error["message"].is_string() && output[index].get("min_health").is_none());
    }
}

#[test]
fn messages_are_packed_to_the_servers_limits() {
    let grids = grids(3000, 4, 5);
    for limit in [
        ["--max-items-per-message", "7"],
        ["--max-message-bytes", "500"],
    ] {
        let server = Server::start(&limit);
        let args = ["batch", "-", "--route", "--server", &server.address];
        assert_answers(&piped(&args, &jsonl(&grids)).quiet(), &grids, true);
    }
}

#[test]
fn each_answer_appears_before_the_next_line_is_written() {
    let mut batch = Running::start(&["batch", "-"]);
    for index in 0..3 {
        batch.feed(&format!("[[{}]]\n", -index));
        assert_eq!(
            parse(&batch.lines(1)),
            [json!({"index": index, "min_health": index + 1})]
        );
    }
    batch.feed("[[]]\n");
    assert_eq!(parse(&batch.lines(1))[0]["error"]["reason"], "EMPTY_GRID");
    assert_eq!(batch.finish().exits(1), "");
}

#[test]
fn a_text_with_no_grids_gives_no_lines() {
    for content in ["", "\n", "id,grid\n"] {
        assert_eq!(piped(&["batch", "-"], content).quiet(), "");
    }
}

#[test]
fn a_missing_input_is_found_before_any_work() {
    let folder = Folder::new();
    let good = folder.file("good.json", CLASSIC);
    let missing = folder.path("missing.json");
    dungeon(&["batch", &good, &missing]).fails(2, &format!("cannot read {missing}"));
    dungeon(&["batch", "-", "-"]).fails(2, "only once");
}

#[test]
fn a_dash_is_not_taken_for_the_name_of_an_output_file() {
    let folder = Folder::new();
    let input = folder.file("in.json", CLASSIC);
    run(command(&["batch", &input, "--output", "-"]).current_dir(folder.path("")))
        .fails(2, "--output needs a file");
    assert!(File::open(folder.path("-")).is_err());
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let mut batch = Running::start(&["batch", "-"]);
    batch.feed("[[1]]\n");
    batch.lines(1);
    batch.stdout = None;
    batch.feed("[[1]]\n");
    batch.finish().quiet();
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_clear_error() {
    piped(&["batch", "-", "--output", "/dev/full"], CLASSIC)
        .fails(2, "cannot write /dev/full: No space left");
}

#[test]
#[cfg(target_os = "linux")]
fn memory_does_not_grow_with_the_input_whether_lines_are_good_or_bad() {
    use std::{io::Write, thread};
    for grid in ["[[1]]", "[[1],[]]"] {
        let line = format!("{{\"id\":\"{}\",\"grid\":{grid}}}\n", "x".repeat(100_000));
        let mut batch = Running::start(&["batch", "-"]);
        let mut stdin = batch.child.stdin.take().unwrap();
        thread::spawn(move || while stdin.write_all(line.as_bytes()).is_ok() {});
        // 200 MB pass through, and the writer is always ahead of us.
        (0..2000).for_each(|_| assert!(batch.lines(1).len() > 100_000));
        let status = read(&format!("/proc/{}/status", batch.child.id()));
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        let peak_mib = peak.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10;
        assert!(peak_mib < 100, "{peak_mib} MiB for {grid}");
    }
}

#[test]
fn a_terminal_gets_a_bar_and_a_summary() {
    let folder = Folder::new();
    let input = folder.generate("in.jsonl", &["--count", "2000", "--size", "2"]);
    let shown = on_terminal(command(&["batch", &input]), |run, terminal| {
        run.stderr(terminal)
    });
    assert!(shown.contains("% ") && shown.contains(" left"), "{shown}");
    assert!(shown.contains("2,000 solved, 0 bad, in "), "{shown}");
}

#[test]
fn an_input_is_never_written_to() {
    let folder = Folder::new();
    let input = folder.file("in.resume", CLASSIC);
    let link = folder.path("link");
    std::fs::hard_link(&input, &link).unwrap();
    for output in [&input, &link, &folder.path("in")] {
        dungeon(&["batch", &input, "--output", output, "--overwrite"]).fails(2, "is the input");
    }
    let stdin = File::open(&input).unwrap();
    run(command(&["batch", "-", "-o", &input, "--overwrite"]).stdin(stdin))
        .fails(2, "is the input");
    let appending = File::options().append(true).open(&input).unwrap();
    run(command(&["batch", &input]).stdout(appending)).fails(2, "is the input");
    assert_eq!(read(&input), CLASSIC);
}
