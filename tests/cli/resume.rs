use std::{fs, path::Path};

use crate::{
    common::{Server, wait_for},
    relay::{Mishap, Relay},
    support::*,
};

/// A finished job of three grids, the second of them bad: its input, its output, and its lines.
fn finished_job(folder: &Folder) -> (String, String, String) {
    let input = folder.file("in.jsonl", "[[-1]]\n[[]]\n[[-3]]\n");
    let output = folder.path("out.jsonl");
    assert_eq!(
        dungeon(&["batch", &input, "--output", &output]).exits(1),
        ""
    );
    let lines = read(&output);
    assert_eq!(lines, dungeon(&["batch", &input]).exits(1));
    (input, output, lines)
}

#[test]
fn a_killed_job_carries_on_and_no_second_job_joins_a_running_one() {
    let server = Server::start(&[]);
    let folder = Folder::new();
    let grids = grids(20_000, 3, 3);
    let input = folder.file("in.jsonl", jsonl(&grids));
    let output = folder.path("out.jsonl");
    let args = ["batch", &input, "--output", &output, "--resume"];
    let relay = Relay::start(Some(&server.address), &[Mishap::HoldReplies(100_000)]);
    let first = Running::spawn(command(&args).args(["--server", &relay.address]));
    wait_for("some output", || {
        fs::metadata(&output).ok().filter(|file| file.len() > 0)
    });
    dungeon(&args).fails(2, "another batch is writing");
    dungeon(&["batch", &input, "--output", &output, "--overwrite"]).fails(2, "another batch");
    drop(first);

    assert!(read(&output).lines().count() < grids.len());
    assert_eq!(dungeon(&args).quiet(), "");
    assert_answers(&read(&output), &grids, false);
}

#[test]
fn it_carries_on_from_any_byte_and_remembers_a_bad_grid() {
    let folder = Folder::new();
    let (input, output, lines) = finished_job(&folder);
    let ends = lines
        .match_indices('\n')
        .flat_map(|(end, _)| [end - 1, end, end + 1]);
    for length in ends.chain([0, 1, 40]) {
        fs::write(&output, &lines[..length]).unwrap();
        dungeon(&["batch", &input, "--output", &output, "--resume"]).fails(1, "1 of 3 grids");
        assert_eq!(read(&output), lines, "from byte {length}");
    }
}

#[test]
fn a_job_killed_before_its_first_line_begins_again() {
    let folder = Folder::new();
    let (input, output, lines) = finished_job(&folder);
    let record = read(&format!("{output}.resume"));
    for half_written in ["", r#"{"version":1,"ro"#] {
        folder.file("out.jsonl", "");
        folder.file("out.jsonl.resume", half_written);
        dungeon(&["batch", &input, "--output", &output, "--resume"]).exits(1);
        assert_eq!(
            (&read(&output), &read(&format!("{output}.resume"))),
            (&lines, &record)
        );
    }
}

#[test]
fn another_input_or_other_options_are_refused() {
    let folder = Folder::new();
    let (input, output, lines) = finished_job(&folder);
    let half = &lines[..40];
    folder.file("out.jsonl", half);
    let edited = folder.file("edited.jsonl", read(&input).replace("-3", "-4"));
    for (args, complaint) in [
        (&[&*edited][..], "input 1 differs"),
        (&[&input, &input], "begun with 1 inputs"),
        (&[&input, "--route"], "begun without --route"),
        (&[&input, "--format", "json"], "begun without --format"),
        (&[&input, "--header-row"], "neither --header-row"),
        (&[&input, "--include", "*"], "begun without --include"),
        (&[&input, "--no-index-column"], "neither --index-column"),
        (&[&input, "--flat"], "begun without --flat"),
        (
            &[&input, "--grid-column", "x"],
            "begun without --grid-column",
        ),
        (&[&input, "--id-column", "x"], "begun without --id-column"),
        (&["-"], "every input named as a file"),
    ] {
        run(command(&["batch", "--output", &output, "--resume"]).args(args)).fails(2, complaint);
        assert_eq!(read(&output), half);
    }
}

#[test]
fn an_output_or_record_that_is_not_ours_is_left_alone() {
    let folder = Folder::new();
    let (input, output, lines) = finished_job(&folder);
    let resume = || dungeon(&["batch", &input, "--output", &output, "--resume"]);
    folder.file("out.jsonl", lines.replace("\"index\":1", "\"index\":2"));
    resume().fails(2, "line 2 is not the answer with index 1");
    folder.file(
        "out.jsonl",
        lines.clone() + "{\"index\":3,\"min_health\":1}\n",
    );
    resume().fails(2, "more lines than the input has grids");

    folder.file("out.jsonl", "precious");
    let record = folder.file("out.jsonl.resume", r#"{"version":5}"#);
    resume().fails(2, "version 5");
    folder.file("out.jsonl.resume", "{");
    resume().fails(2, "is damaged");
    fs::remove_file(&record).unwrap();
    resume().fails(2, &format!("cannot read {record}"));
    assert_eq!(read(&output), "precious");
}

#[test]
fn an_existing_output_is_replaced_only_with_overwrite() {
    let folder = Folder::new();
    let (input, output, lines) = finished_job(&folder);
    dungeon(&["batch", &input, "--output", &output]).fails(2, "--overwrite");
    assert_eq!(read(&output), lines);

    piped(&["batch", "-", "--output", &output, "--overwrite"], CLASSIC).quiet();
    assert_eq!(read(&output), "{\"index\":0,\"min_health\":7}\n");
    assert!(
        !Path::new(&format!("{output}.resume")).exists(),
        "the old record would now lie"
    );
}

#[test]
fn the_old_output_survives_if_the_record_cannot_be_made() {
    let folder = Folder::new();
    let input = folder.file("in.json", CLASSIC);
    let output = folder.file("out", "yesterday");
    fs::create_dir(folder.path("out.resume")).unwrap();
    for input in [&*input, "-"] {
        dungeon(&["batch", input, "--output", &output, "--overwrite"]).fails(2, "out.resume");
        assert_eq!(read(&output), "yesterday");
    }
}

#[test]
fn after_a_power_cut_it_carries_on_from_the_last_good_line() {
    let folder = Folder::new();
    let (input, output, lines) = finished_job(&folder);
    let resume = || dungeon(&["batch", &input, "--output", &output, "--resume"]);
    let second = lines.find('\n').unwrap() + 1;
    for hole in [
        0..9,
        second..second + 9,
        second + 9..lines.len() - 9,
        9..lines.len(),
    ] {
        let mut damaged = lines.clone().into_bytes();
        damaged[hole].fill(0);
        folder.file("out.jsonl", damaged);
        resume().fails(1, "1 of 3 grids");
        assert_eq!(read(&output), lines);
    }
    // A hole far too large to hold, or even to read.
    fs::File::options()
        .write(true)
        .open(&output)
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    resume().fails(1, "1 of 3 grids");
    assert_eq!(fs::metadata(&output).unwrap().len(), lines.len() as u64);
}
