use std::{fs::File, time::Duration};

use crate::{
    common::Server,
    mock::{Fault, Mock},
    support::*,
};

#[test]
fn prints_what_was_asked_for() {
    let solve = |flags: &[&str]| run(command(&["solve", CLASSIC]).args(flags)).quiet();
    assert_eq!(solve(&[]), "7\n");
    assert_eq!(solve(&["--route"]), "7\nroute: RRDD\nhealth: 5 2 5 6 1\n");
    assert_eq!(solve(&["--table"]), "7\ntable:\n7 5 2\n6 11 5\n1 1 6\n");
    assert_eq!(solve(&["--json"]), "{\"min_health\":7}\n");
    assert_eq!(
        solve(&["--json", "--route", "--table"]).trim_end(),
        r#"{"min_health":7,"route":{"moves":"RRDD","health":[5,2,5,6,1]},"table":[[7,5,2],[6,11,5],[1,1,6]]}"#
    );
    assert_eq!(
        dungeon(&["solve", "[[-4]]", "--route"]).quiet(),
        "5\nroute:\nhealth: 1\n"
    );
}

#[test]
fn takes_a_file_standard_input_or_the_grid_itself() {
    let folder = Folder::new();
    assert_eq!(
        dungeon(&["solve", &folder.file("grid", CLASSIC)]).quiet(),
        "7\n"
    );
    assert_eq!(piped(&["solve", "-"], CLASSIC).quiet(), "7\n");
    for grid in [
        "-2 -3 3\n-5 -10 1\n10 30 -5",
        "-6",
        "-2,-4",
        "dungeon = [[-2, -4]]",
        "[[-2, -4]]\nOutput: 7",
    ] {
        assert_eq!(dungeon(&["solve", grid]).quiet(), "7\n", "{grid}");
        assert_eq!(
            dungeon(&["solve", "--json", grid]).quiet(),
            "{\"min_health\":7}\n"
        );
    }
}

#[test]
fn a_missing_file_or_mistyped_flag_is_not_taken_for_a_grid() {
    for name in ["grid2", "2.csv", "my grid (1).npy", "10/20"] {
        dungeon(&["solve", name]).fails(2, &format!("cannot read {name}"));
    }
    dungeon(&["solve", "--rout"]).fails(2, "unknown option --rout");
    dungeon(&["solve", "."]).fails(2, "cannot read .");
}

#[test]
fn a_bad_grid_is_exit_code_1_and_names_its_place() {
    let folder = Folder::new();
    let ragged = folder.file("ragged.json", "\n[[1,2],[3]]");
    dungeon(&["solve", &ragged]).fails(1, &format!("{ragged}: line 2"));
    piped(&["solve", "-"], "").fails(1, "<stdin>: ");

    let server = Server::start(&["--max-cols", "2"]);
    dungeon(&["solve", CLASSIC, "--server", &server.address]).fails(1, "--max-cols");
}

#[test]
fn several_grids_point_to_batch() {
    piped(&["solve", "-"], "[[1]]\n[[2]]\n").fails(2, "dungeon batch");
}

#[test]
fn a_reply_may_be_as_large_as_the_server_allows() {
    let server = Server::start(&["--max-table-cells", "3000000"]);
    let low = i32::MIN.to_string();
    let folder = Folder::new();
    let grid = folder.generate(
        "grid.npy",
        &[
            "--format", "npy", "--size", "1500", "--min", &low, "--max", &low,
        ],
    );
    dungeon(&["solve", &grid, "--table"]).fails(1, "--max-table-cells");
    let output = dungeon(&["solve", &grid, "--table", "--server", &server.address]).quiet();
    assert_eq!(
        output.lines().next().unwrap(),
        (2999 * (1u64 << 31) + 1).to_string()
    );
    assert_eq!(output.lines().count(), 1502);
}

#[test]
fn a_refusal_is_retried_after_its_pushback() {
    let mock = Mock::start(Fault::Busy(1, "400"));
    assert_eq!(
        dungeon(&["solve", CLASSIC, "--server", &mock.address]).quiet(),
        "7\n"
    );
    let calls = mock.call_times();
    assert!(calls.len() == 2 && calls[1] - calls[0] >= Duration::from_millis(400));
}

#[test]
fn a_pushback_that_says_never_or_not_soon_is_not_retried() {
    for pushback in ["-1", "3600000"] {
        let mock = Mock::start(Fault::Busy(1, pushback));
        dungeon(&["solve", CLASSIC, "--server", &mock.address]).fails(3, "UNAVAILABLE: busy");
        assert_eq!(mock.call_times().len(), 1);
    }
}

#[test]
fn an_answer_that_lacks_its_route_is_the_servers_failure() {
    let mock = Mock::start(Fault::None);
    dungeon(&[
        "solve",
        CLASSIC,
        "--explain",
        "--timeout",
        "2s",
        "--server",
        &mock.address,
    ])
    .fails(3, "does not fit the grid");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_exit_code_2() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    run(command(&["solve", CLASSIC]).stdout(full))
        .fails(2, "cannot write standard output: No space");
}
