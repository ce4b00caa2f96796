//! Grids too large for one message.

use std::fs;

use crate::{
    common::Server,
    proxy::Proxy,
    relay::{Mishap, Relay},
    support::*,
};

fn server_with_small_messages(flags: &[&str]) -> Server {
    Server::start(&[&["--max-message-bytes", "1000"], flags].concat())
}

#[test]
fn solve_sends_bands_on_either_side_of_the_limit() {
    let server = server_with_small_messages(&[]);
    for (rows, cols) in [(1, 476), (2, 238), (2, 239), (477, 1), (3, 476), (61, 47)] {
        let grid = &grids(1, rows, cols)[0];
        let args = [
            "solve",
            "-",
            "--json",
            "--route",
            "--server",
            &server.address,
        ];
        assert_eq!(
            parse(&piped(&args, &format!("{grid:?}")).quiet()),
            [solution(grid, true)]
        );
    }
}

#[test]
fn what_bands_cannot_do_names_the_limit() {
    let server = server_with_small_messages(&["--max-route-rooms", "50"]);
    for (rows, cols, flag, limit) in [
        (1, 600, "--json", "--max-message-bytes"),
        (40, 40, "--table", "--max-message-bytes"),
        (40, 40, "--route", "--max-route-rooms"),
    ] {
        piped(
            &["solve", "-", flag, "--server", &server.address],
            &jsonl(&grids(1, rows, cols)),
        )
        .fails(1, limit);
    }
}

#[test]
fn a_batch_keeps_large_grids_in_order_across_cuts() {
    let server = server_with_small_messages(&[]);
    let relay = Relay::start(Some(&server.address), &[Mishap::CutRequests(9000); 3]);
    let grids = [
        grids(2, 50, 60),
        grids(30, 3, 3),
        grids(1, 70, 20),
        grids(9, 2, 2),
    ]
    .concat();
    let ran = piped(
        &["batch", "-", "--route", "--server", &relay.address],
        &jsonl(&grids),
    );
    assert_answers(&ran.exits(0), &grids, true);
    assert!(relay.connections() > 1);
}

#[test]
fn a_batch_needs_only_one_call_slot() {
    let server = server_with_small_messages(&["--max-calls", "1"]);
    let grids = [
        grids(1, 50, 60),
        grids(30, 3, 3),
        grids(2, 70, 20),
        grids(9, 2, 2),
    ]
    .concat();
    let ran = piped(&["batch", "-", "--server", &server.address], &jsonl(&grids));
    assert_answers(&ran.quiet(), &grids, false);
    assert_eq!(
        server
            .metric("dungeon_refusals_total{reason=\"OVERLOADED\"}")
            .unwrap_or(0.0),
        0.0
    );
}

#[test]
fn a_batch_gets_through_a_proxy_that_holds_back_headers() {
    let server = server_with_small_messages(&[]);
    let proxy = Proxy::start(&server.address, usize::MAX);
    let grids = [grids(1, 50, 60), grids(30, 3, 3), grids(2, 70, 20)].concat();
    let args = batch_args(&proxy.address, "0s");
    assert_answers(&piped(&args, &jsonl(&grids)).quiet(), &grids, false);
}

#[test]
fn a_large_grid_past_a_limit_is_its_lines_error() {
    let server = server_with_small_messages(&["--max-route-rooms", "50"]);
    let grids = [grids(1, 1, 600), grids(1, 40, 40), grids(1, 2, 2)].concat();
    let ran = piped(
        &["batch", "-", "--route", "--server", &server.address],
        &jsonl(&grids),
    );
    let output = parse(&ran.exits(1));
    assert_eq!(output[0]["error"]["reason"], "LIMIT_EXCEEDED");
    assert_eq!(output[1]["error"]["reason"], "LIMIT_EXCEEDED");
    assert_eq!(output[2]["route"], solution(&grids[2], true)["route"]);
}

#[test]
fn a_large_npy_file_is_solved_with_its_route() {
    let folder = Folder::new();
    let flags = [
        "--format",
        "npy",
        "--size",
        "3000x1500",
        "--min",
        "-70000",
        "--max",
        "60000",
    ];
    let path = folder.generate("large.npy", &flags);
    let bytes = fs::read(&path).unwrap();
    let cells = bytes[128..]
        .as_chunks()
        .0
        .iter()
        .map(|&cell| i32::from_le_bytes(cell).into());
    let grid: Grid = cells
        .collect::<Vec<i64>>()
        .chunks(1500)
        .map(Vec::from)
        .collect();
    let mut expected = solution(&grid, true);
    assert_eq!(
        parse(&dungeon(&["solve", &path, "--json", "--route"]).quiet())[0],
        expected
    );
    expected["index"] = 0.into();
    assert_eq!(
        parse(&dungeon(&["batch", &path, "--route"]).quiet()),
        [expected]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn an_input_that_does_not_fit_under_a_memory_cap_is_named() {
    let folder = Folder::new();
    let row = "1000,".repeat(4999) + "1\n";
    let csv = folder.file("huge.csv", row.repeat(8000));
    let json = folder.file(
        "huge.json",
        format!("[{}[1]]", format!("[{}],", row.trim()).repeat(8000)),
    );
    for (command, file) in [
        ("solve", &csv),
        ("solve", &json),
        ("batch", &csv),
        ("batch", &json),
    ] {
        for kib in [150_000, 230_000] {
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", &format!("ulimit -d {kib}; exec \"$@\" 2>&1"), "sh"]);
            let output = shell
                .args([env!("CARGO_BIN_EXE_dungeon"), command, file])
                .output()
                .unwrap();
            let said = String::from_utf8(output.stdout).unwrap();
            assert!(
                matches!(output.status.code(), Some(1 | 2)),
                "{command} {kib}: {said}"
            );
            assert!(
                said.contains(file) && said.contains("memory"),
                "{command} {kib}: {said}"
            );
        }
    }
}
