//! Scored Parquet, as a file and as a folder. `tests/peers/test_scored.py` reads it with real tools.

use std::{
    fs::{self, File},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use parquet::{
    basic::ColumnOrder,
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
};
use serde_json::{Value, json};

use super::parquet_files::{GROUP_ROWS, damaged_from, dataset, parquet};
use crate::{
    common::{Server, wait_for},
    relay::{Mishap, Relay},
    support::*,
};

/// The values of a column of integers or strings.
fn column(path: &str, name: &str) -> Value {
    let reader = SerializedFileReader::new(File::open(path).unwrap()).unwrap();
    let rows = reader.get_row_iter(None).unwrap().map(Result::unwrap);
    rows.map(|row| {
        let mut columns = row.get_column_iter();
        match columns.find(|(found, _)| *found == name).unwrap().1 {
            Field::Long(number) => json!(number),
            Field::Str(text) => json!(text),
            Field::Null => Value::Null,
            other => json!(other.to_string()),
        }
    })
    .collect()
}

fn column_names(path: &str) -> Vec<String> {
    let reader = SerializedFileReader::new(File::open(path).unwrap()).unwrap();
    let fields = reader.metadata().file_metadata().schema().get_fields();
    fields.iter().map(|field| field.name().into()).collect()
}

#[track_caller]
fn assert_scored(path: &str, grids: &[Grid]) {
    let answer = |grid| solution(grid, false)["min_health"].clone();
    let expected: Value = grids.iter().map(answer).collect();
    assert!(column(path, "min_health") == expected, "{path}");
}

/// Every file under a folder, hidden ones too.
fn files(folder: &str) -> Vec<String> {
    let walk = walkdir::WalkDir::new(folder).sort_by_file_name();
    let entries = walk.into_iter().map(Result::unwrap);
    entries
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.relative_path().to_str().unwrap().into())
        .collect()
}

/// It changes whenever a file is replaced.
fn inode(path: &str) -> u64 {
    fs::metadata(path).unwrap().ino()
}

fn batch_in(folder: &Folder, args: &str) -> Ran {
    let mut batch = command(&["batch"]);
    run(batch.args(args.split(' ')).current_dir(folder.path("")))
}

#[test]
fn a_table_comes_back_with_its_answers_and_its_errors() {
    let folder = Folder::new();
    let input = folder.file("in.parquet", dataset("faults.parquet"));
    let output = folder.path("out.parquet");
    batch_in(&folder, "in.parquet -o out.parquet --route").fails(1, "8 of 10 grids");
    assert_eq!(
        column_names(&output),
        ["id", "grid", "min_health", "moves", "error_reason", "error"]
    );
    for name in ["id", "grid"] {
        assert_eq!(column(&output, name), column(&input, name));
    }
    let row = |index: usize| {
        let added = ["min_health", "moves", "error_reason", "error"];
        Value::from_iter(added.map(|name| column(&output, name)[index].clone()))
    };
    let ragged = "row 2 has 1 cell; expected 2, as in row 1";
    assert_eq!(row(0), json!([2, "", null, null]));
    assert_eq!(row(4), json!([null, null, "RAGGED_GRID", "row 2 is null"]));
    assert_eq!(row(6), json!([null, null, "RAGGED_GRID", ragged]));
    assert_eq!(files(&folder.path("")), ["in.parquet", "out.parquet"]);
}

#[test]
fn ids_of_any_type_no_rows_and_a_pipe_are_no_obstacle() {
    let folder = Folder::new();
    for (name, answers) in [("ids.parquet", json!([3])), ("no-rows.parquet", json!([]))] {
        let stdin = File::open(folder.file("in", dataset(name))).unwrap();
        let output = folder.path(name);
        run(command(&["batch", "-", "-o", &output]).stdin(stdin)).quiet();
        assert_eq!(column(&output, "min_health"), answers);
    }
}

#[test]
fn floats_keep_their_statistics_in_an_order_that_older_readers_know() {
    let folder = Folder::new();
    folder.file("in", dataset("pyarrow-double.parquet"));
    batch_in(&folder, "in -o out.parquet").quiet();
    let output = File::open(folder.path("out.parquet")).unwrap();
    let reader = SerializedFileReader::new(output).unwrap();
    for order in reader.metadata().file_metadata().column_orders().unwrap() {
        assert!(matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_)));
    }
    let grids = reader.metadata().row_group(0).column(1);
    let greatest = grids.statistics().unwrap().max_bytes_opt().unwrap();
    assert_eq!(greatest, 9.0_f64.to_le_bytes());
}

#[test]
fn a_killed_or_failed_job_leaves_the_old_file() {
    let folder = Folder::new();
    let grids = grids(20_000, 3, 3);
    let input = folder.file("in.parquet", parquet(&grids));
    let output = folder.file("out.parquet", "yesterday");
    fs::set_permissions(&output, fs::Permissions::from_mode(0o600)).unwrap();
    let args = ["batch", &input, "-o", &output, "--overwrite"];
    dungeon(&args[..4]).fails(2, "exists; add --resume");

    let server = Server::start(&[]);
    // About two thirds of the answers, which is well past what fills the writer's buffer.
    let relay = Relay::start(Some(&server.address), &[Mishap::HoldReplies(120_000)]);
    let first = Running::spawn(command(&args).args(["--server", &relay.address]));
    wait_for("some row groups", || {
        let partial = fs::metadata(folder.path(".out.parquet.partial")).ok();
        partial.filter(|file| file.len() > 0)
    });
    dungeon(&args).fails(2, "another batch is writing");
    drop(first);
    assert_eq!(read(&output), "yesterday");

    let nowhere = format!("unix:{}", folder.path("no-server"));
    run(command(&args).args(["--server", &nowhere, "--retry-for", "0s"])).exits(3);
    folder.file("in.parquet", damaged_from(&grids, 4 * GROUP_ROWS));
    dungeon(&args).fails(2, "1 of 1 files could not be read whole");
    assert_eq!(read(&output), "yesterday");
    assert_eq!(files(&folder.path("")), ["in.parquet", "out.parquet"]);

    folder.file("in.parquet", parquet(&grids));
    run(command(&args).args(["--server", &server.address])).quiet();
    assert_scored(&output, &grids);
    assert_eq!(fs::metadata(&output).unwrap().mode() & 0o777, 0o600);
}

#[test]
fn many_small_parts_each_get_their_own_answers_and_leave_nothing_hidden() {
    let folder = Folder::new();
    let grids = grids(40, 5, 5);
    let mut names: Vec<_> = (0..20).map(|part| format!("{part:02}.parquet")).collect();
    for (name, grids) in names.iter().zip(grids.chunks(2)) {
        folder.file(&format!("in/{name}"), parquet(grids));
    }
    folder.file("out/.partial-5", "what a killed job left");
    batch_in(&folder, "in -o out/").quiet();
    for (name, grids) in names.iter().zip(grids.chunks(2)) {
        assert_scored(&folder.path(&format!("out/{name}")), grids);
    }
    names.push("_SUCCESS".into());
    assert_eq!(files(&folder.path("out")), names);
}

#[test]
fn repairing_one_part_costs_one_part() {
    let folder = Folder::new();
    let grids = grids(1500, 20, 20);
    folder.file("in/a.parquet", dataset("faults.parquet"));
    folder.file("in/day=1/b.parquet", damaged_from(&grids, 4 * GROUP_ROWS));
    folder.file("in/day=2/000000_0", parquet(&grids[..7]));
    folder.file("in/empty.parquet", "");
    let job = "in -o out/ --resume";
    let ran = batch_in(&folder, job);
    for complaint in ["b.parquet: the Parquet file is", "empty.parquet: "] {
        assert!(ran.stderr.contains(complaint), "{ran:?}");
    }
    ran.fails(2, "2 of 4 files could not be read whole; 8 of 17 grids");
    assert_eq!(files(&folder.path("out")), ["a.parquet", "day=2/000000_0"]);
    assert_scored(&folder.path("out/day=2/000000_0"), &grids[..7]);
    let kept = inode(&folder.path("out/a.parquet"));

    folder.file("in/day=1/b.parquet", parquet(&grids));
    fs::remove_file(folder.path("in/empty.parquet")).unwrap();
    batch_in(&folder, job).fails(1, "8 of 1517 grids");
    assert_scored(&folder.path("out/day=1/b.parquet"), &grids);
    assert_eq!(inode(&folder.path("out/a.parquet")), kept);
    assert!(Path::new(&folder.path("out/_SUCCESS")).exists());

    // Yesterday's mark must not vouch for a night that failed.
    folder.file("in/day=1/b.parquet", &parquet(&grids)[..9000]);
    batch_in(&folder, job).fails(2, "cut short");
    assert!(!Path::new(&folder.path("out/_SUCCESS")).exists());
    assert_scored(&folder.path("out/day=1/b.parquet"), &grids);
}

#[test]
fn a_part_is_redone_if_its_input_or_the_flags_change_and_removed_if_its_input_goes() {
    let folder = Folder::new();
    let [before, after] = [vec![vec![vec![-1]]], vec![vec![vec![-2]]]];
    for name in ["in/a.parquet", "in/b.parquet", "in/day=1/c.parquet"] {
        folder.file(name, parquet(&before));
    }
    batch_in(&folder, "in -o out/").quiet();
    batch_in(&folder, "in -o out/").fails(2, "exists; add --resume");

    folder.file("in/a.parquet", parquet(&after));
    folder.file("out/b.parquet", "PAR1");
    folder.file("out/notes.txt", "not ours");
    fs::remove_dir_all(folder.path("in/day=1")).unwrap();
    batch_in(&folder, "in -o out/ --resume").quiet();
    assert_scored(&folder.path("out/a.parquet"), &after);
    assert_scored(&folder.path("out/b.parquet"), &before);
    assert_eq!(
        files(&folder.path("out")),
        ["_SUCCESS", "a.parquet", "b.parquet", "notes.txt"]
    );
    assert!(!Path::new(&folder.path("out/day=1")).exists());

    batch_in(&folder, "in -o out/ --resume --route").quiet();
    assert_eq!(column(&folder.path("out/a.parquet"), "moves"), json!([""]));
}

#[test]
fn resuming_with_some_of_a_dataset_deletes_none_of_the_rest() {
    let folder = Folder::new();
    for name in ["in/a.parquet", "in/b.parquet", "in/day=1/c.parquet"] {
        folder.file(name, dataset("polars.parquet"));
    }
    batch_in(&folder, "in -o out/").quiet();
    let before = files(&folder.path("out"));
    for some in ["in/a.parquet", "in/day=1", "in --include a*"] {
        batch_in(&folder, &format!("{some} -o out/ --resume")).fails(2, "would be deleted");
        assert_eq!(files(&folder.path("out")), before, "{some}");
    }
    batch_in(&folder, "in/a.parquet -o out/ --overwrite").quiet();
    assert_eq!(files(&folder.path("out")), ["_SUCCESS", "a.parquet"]);
}

#[test]
fn resuming_replaces_no_file_of_another_kind() {
    let folder = Folder::new();
    folder.file("in", dataset("polars.parquet"));
    for content in [
        "{\"index\":0,\"min_health\":7}\n",
        "PARE, which is encrypted, PARE",
    ] {
        let output = folder.file("out.parquet", content);
        batch_in(&folder, "in -o out.parquet --resume").fails(2, "did not write it");
        assert_eq!(read(&output), content);
    }
}

#[test]
fn a_record_that_was_left_beside_a_scored_file_is_not_taken_for_its_own() {
    let folder = Folder::new();
    folder.file("in", dataset("polars.parquet"));
    batch_in(&folder, "in -o out.parquet").quiet();
    batch_in(&folder, "in -o lines").quiet();
    fs::rename(
        folder.path("lines.resume"),
        folder.path("out.parquet.resume"),
    )
    .unwrap();
    batch_in(&folder, "in -o out.parquet --resume").quiet();
    assert_eq!(
        column(&folder.path("out.parquet"), "min_health"),
        json!([5, 18, 11])
    );
}

#[test]
fn a_wrong_usage_changes_nothing() {
    let folder = Folder::new();
    for name in ["in/a.parquet", "raw/a.parquet", "other/z.parquet"] {
        folder.file(name, dataset("polars.parquet"));
    }
    folder.file("in/stats.csv", "levels\n3\n");
    batch_in(&folder, "in/a.parquet -o scored.parquet").quiet();
    batch_in(&folder, "raw -o months/january/").quiet();
    let before = files(&folder.path(""));
    for (args, complaint) in [
        (
            "scored.parquet -o x.parquet",
            "already has a column `min_health`",
        ),
        ("in -o out/", "leave it out with --include"),
        ("in/stats.csv -o x.parquet", "is not Parquet"),
        ("raw -o x.parquet", "name a folder with a final /"),
        ("raw -o other", "name it other/"),
        ("raw in/a.parquet -o out/", "would both be written to"),
        ("raw -o raw/out/", "is in the input"),
        ("- -o out/", "has no name"),
        ("raw/a.parquet -o raw/ --overwrite", "is the input"),
        ("raw/a.parquet -o raw/a.parquet --overwrite", "is the input"),
        ("in/a.parquet -o raw/ --resume", "did not write it"),
        ("raw -o other/ --overwrite", "z.parquet was not scored"),
        ("raw -o months/ --resume", "a.parquet was not scored"),
        ("raw -o x.CSV", "add --flat"),
        ("raw -o x.jsonl.gz", "pipe the lines to gzip"),
    ] {
        batch_in(&folder, args).fails(2, complaint);
        assert_eq!(files(&folder.path("")), before, "{args}");
    }
}

#[test]
fn a_column_that_cannot_be_copied_is_refused() {
    let folder = Folder::new();
    folder.file("in", dataset("encrypted-id.parquet"));
    batch_in(&folder, "in -o out.parquet").fails(2, "is encrypted");
    assert_eq!(files(&folder.path("")), ["in"]);
}

#[test]
fn a_terminal_gets_a_bar_and_a_summary() {
    let folder = Folder::new();
    let input = folder.file("in", parquet(&grids(2000, 2, 2)));
    let batch = command(&["batch", &input, "-o", &folder.path("out.parquet")]);
    let shown = on_terminal(batch, |run, terminal| run.stderr(terminal));
    assert!(shown.contains("% ") && shown.contains(" left"), "{shown}");
    assert!(shown.contains("2,000 solved, 0 bad, in "), "{shown}");
}
