//! Folders, flat output, and inputs that change under a job.

use std::{fs, io::Write, os::unix::fs::symlink, path::Path, process::Stdio};

use super::parquet_files::{DATASETS, dataset};
use crate::support::*;

const ANSWERS: &str = r#"{"index":0,"id":"crypt","min_health":5}
{"index":1,"id":"tower","min_health":18}
{"index":2,"id":"moat","min_health":11}
"#;

#[test]
fn each_kind_of_dataset_is_solved_and_resumed() {
    for name in "spark spark-legacy polars.parquet members.jsonl.gz numpy.npz duckdb.csv".split(' ')
    {
        let input = format!("{DATASETS}/{name}");
        let folder = Folder::new();
        let output = folder.path("out.jsonl");
        let args = ["batch", &input, "--output", &output, "--resume"];
        dungeon(&args).quiet();
        // One of Spark's parts has a single grid, which keeps its own id.
        assert_eq!(read(&output), ANSWERS, "{name}");
        folder.file("out.jsonl", &ANSWERS[..50]);
        dungeon(&args).quiet();
        assert_eq!(read(&output), ANSWERS, "{name}");
    }
}

#[test]
fn a_folder_is_refused_if_it_is_not_known_which_files_count() {
    for staged in ["_temporary/0/a.json", "_tmp.-ext-10000/a", "day=1/_bonus/a"] {
        let folder = Folder::new();
        folder.file("in/a.json", "[[-1]]");
        folder.file(&format!("in/{staged}"), "[[-9]]");
        dungeon(&["batch", &folder.path("in"), "--include", "*.json"]).fails(2, "staging area");
    }
}

#[test]
fn include_chooses_a_folders_files_and_some_file_must_be_left() {
    let folder = Folder::new();
    let input = folder.path("");
    folder.file("_SUCCESS", "");
    dungeon(&["batch", &input]).fails(2, "it holds no file to read");
    dungeon(&["batch", &input, "--include", "[a"]).fails(2, "--include");

    folder.file("day=1/a.parquet", dataset("polars.parquet"));
    folder.file("stats.csv", "3");
    folder.file("z.json", "[[0]]");
    let only_parquet = ["batch", &input, "--include", "*.parquet"];
    assert_eq!(dungeon(&only_parquet).quiet(), ANSWERS);
    let both = run(command(&only_parquet).args(["--include", "?.json"])).quiet();
    assert_eq!(both.lines().count(), 4);
    dungeon(&["batch", &input, "--include", "*.npy"]).fails(2, "matches --include");

    // The folder of a day may be on a disk that is not mounted.
    symlink("nowhere", folder.path("day=2")).unwrap();
    dungeon(&only_parquet).fails(2, "day=2");
}

#[test]
fn a_file_that_is_not_read_whole_is_counted_apart_from_bad_grids() {
    let folder = Folder::new();
    folder.file("in/a", &dataset("polars.parquet")[..200]);
    folder.file("in/b.jsonl", "[[-1]]\n[[1],[]]\n");
    folder.file("in/c", dataset("other-names.parquet"));
    folder.file("in/d", dataset("mixed.npz"));
    let (input, output) = (folder.path("in"), folder.path("out"));
    // The second run keeps every line.
    for _ in 0..2 {
        let ran = dungeon(&["batch", &input, "--output", &output, "--resume"]);
        for complaint in ["in/a: the Parquet file is cut short", "use --include"] {
            assert!(ran.stderr.contains(complaint), "{ran:?}");
        }
        ran.fails(2, "3 of 4 files could not be read whole; 1 of 5 grids");
        assert_eq!(read(&output).lines().count(), 8);
    }
}

#[test]
fn an_empty_part_or_another_table_beside_the_data_is_an_unread_file() {
    for (name, content) in [("b.parquet", ""), ("stats.csv", "biome,levels\nice,399\n")] {
        let folder = Folder::new();
        folder.file("a.parquet", dataset("polars.parquet"));
        folder.file(name, content);
        let ran = dungeon(&["batch", &folder.path("")]);
        let summary = "1 of 2 files could not be read whole; 3 grids were solved";
        assert!(ran.stderr.contains(summary), "{ran:?}");
        assert!(ran.exits(2).starts_with(ANSWERS));
    }
}

#[test]
fn any_folder_or_file_of_a_table_with_a_log_is_refused() {
    for (log, kind) in [
        ("_delta_log/0.json", "Delta"),
        ("_spark_metadata/0", "Spark"),
        ("metadata/00001-a.metadata.json", "Iceberg"),
    ] {
        let folder = Folder::new();
        for name in [
            "lake/table/data/day=1/a.json",
            &format!("lake/table/{log}"),
            "links/a.json",
        ] {
            folder.file(name, "[[-1]]");
        }
        symlink("../lake/table/data", folder.path("links/data")).unwrap();
        for input in [
            "lake",
            "lake/table",
            "lake/table/data",
            "lake/table/data/day=1",
            "lake/table/data/day=1/a.json",
            "links",
        ] {
            let ran = dungeon(&["batch", &folder.path(input)]);
            assert!(ran.stderr.contains("solve_table"), "{input}: {ran:?}");
            ran.fails(2, &format!("part of the {kind}"));
        }
    }
}

#[test]
fn a_partition_gives_its_id_to_the_grids_that_have_none() {
    let folder = Folder::new();
    let add = |partition: &str, content: &str| {
        fs::create_dir_all(folder.path(partition)).unwrap();
        folder.file(&format!("{partition}/part"), content);
    };
    let ids = |args: &[&str]| {
        let lines = run(command(&["batch"]).args(args).current_dir(folder.path(""))).quiet();
        parse(&lines)
            .iter()
            .map(|line| line["id"].to_string())
            .collect::<Vec<_>>()
            .join(" ")
    };
    add("in/id=7/name=a%2Fb", "[[-1]]\n[[-2]]");
    add("in/id=8/name=007", r#"{"id":"own","grid":[[0]]}"#);
    add(
        "in/id=__HIVE_DEFAULT_PARTITION__/name=1",
        "grid\n\"[[-1]]\"",
    );
    assert_eq!(ids(&["in"]), r#"7 7 "own" null"#);
    assert_eq!(
        ids(&["in", "--id-column", "name"]),
        r#""a/b" "a/b" "007" "1""#
    );
    add("other/my%20id=NULL", "[[0]]");
    add("other/my%20id=5", "[[0]]");
    assert_eq!(ids(&["other", "--id-column", "my id"]), "5 null");
    assert_eq!(ids(&["in/id=7/name=a%2Fb"]), "null null");
    assert_eq!(ids(&["in/id=7", "--output", "out"]), "");
    assert_eq!(parse(&read(&folder.path("out")))[1]["id"], 7);

    fs::rename(folder.path("in/id=7"), folder.path("in/id=9")).unwrap();
    dungeon(&[
        "batch",
        &folder.path("in/id=9"),
        "--output",
        &folder.path("out"),
        "--resume",
    ])
    .fails(2, "differs from the one it was begun with");
}

#[test]
fn an_input_folder_may_not_link_to_the_folder_of_the_output() {
    let folder = Folder::new();
    for name in ["in", "work/answers"] {
        fs::create_dir_all(folder.path(name)).unwrap();
    }
    symlink("../work", folder.path("in/more")).unwrap();
    let output = folder.path("work/answers/out");
    dungeon(&["batch", &folder.path("in"), "-o", &output]).fails(2, "is in the input");
    assert!(!Path::new(&output).exists());
}

#[test]
fn the_closing_line_says_which_answers_are_unverified_after_a_resume_too() {
    let folder = Folder::new();
    let whole = fs::read(format!("{DATASETS}/pandas.jsonl.gz")).unwrap();
    let first = folder.file("a", CLASSIC);
    let cut = folder.file("b", &whole[..whole.len() - 8]);
    let args = [
        "batch",
        &first,
        &cut,
        "--output",
        &folder.path("out"),
        "--resume",
    ];
    for _ in 0..2 {
        dungeon(&args).fails(
            2,
            &format!("the answers at index 1 to 3 ({cut}) are unverified"),
        );
    }
}

#[test]
fn a_folder_is_read_in_order_of_path_and_names_its_lone_grids() {
    let folder = Folder::new();
    for name in ["in/b/_day=1", "in/_temporary", "in/.git"] {
        fs::create_dir_all(folder.path(name)).unwrap();
    }
    for (name, content) in [
        ("in/c.csv", "-3"),
        ("in/b/_day=1/two.jsonl", "[[-1]]\n[[-2]]"),
        ("in/a.json", r#"{"id":7,"grid":[[0]]}"#),
        ("in/_intro.json", "[[-4]]"),
        ("in/_SUCCESS", ""),
        ("in/.git/config", "[[-9]]"),
    ] {
        folder.file(name, content);
    }
    symlink("c.csv", folder.path("in/d")).unwrap();
    symlink("nowhere", folder.path("in/.#lock")).unwrap();
    let (input, output) = (folder.path("in"), folder.path("out"));
    let args = ["batch", &input, "--output", &output, "--resume"];
    dungeon(&args).quiet();
    assert_eq!(
        read(&output),
        r#"{"index":0,"id":"_intro.json","min_health":5}
{"index":1,"id":7,"min_health":1}
{"index":2,"min_health":2}
{"index":3,"min_health":3}
{"index":4,"id":"c.csv","min_health":4}
{"index":5,"id":"d","min_health":4}
"#
    );

    fs::rename(folder.path("in/d"), folder.path("in/e")).unwrap();
    dungeon(&args).fails(2, "input 5 (e) differs");
    dungeon(&["batch", &input, "-o", &folder.path("in/b/out")]).fails(2, "is in the input");
    symlink("/dev/null", folder.path("in/f")).unwrap();
    dungeon(&["batch", &input]).fails(2, "in/f: it is not a plain file");
    symlink("..", folder.path("in/b/loop")).unwrap();
    dungeon(&["batch", &input]).fails(2, "b/loop");
}

#[test]
fn flat_lines_all_have_the_same_keys_and_resume() {
    let folder = Folder::new();
    folder.file("in", "{\"id\":\"a\",\"grid\":[[-1,0]]}\n[[1],[]]\n[[0]]\n");
    let batch = |flags: &[&str]| {
        run(command(&["batch", "in"])
            .args(flags)
            .current_dir(folder.path("")))
    };
    let lines = r#"{"index":0,"id":"a","file":"in","min_health":2,"moves":"R","error_reason":"","error":""}
{"index":1,"id":null,"file":"in","min_health":null,"moves":null,"error_reason":"RAGGED_GRID","error":"line 2, column 6: row 2 has 0 cells; expected 1, as in row 1"}
{"index":2,"id":null,"file":"in","min_health":1,"moves":"","error_reason":"","error":""}
"#;
    assert!(!batch(&["--flat"]).exits(1).contains("moves"));
    batch(&["--flat", "--route", "-o", "out"]).exits(1);
    assert_eq!(read(&folder.path("out")), lines);

    folder.file("out", &lines[..lines.len() - 9]);
    batch(&["--route", "-o", "out", "--resume"]).fails(2, "begun with --flat");
    batch(&["--flat", "--route", "-o", "out", "--resume"]).fails(1, "1 of 3 grids");
    assert_eq!(read(&folder.path("out")), lines);
}

#[test]
fn an_input_that_is_cut_or_rewritten_under_the_job_ends_it() {
    let changes: [fn(&mut fs::File); 2] = [
        |file| file.set_len(700_000).unwrap(),
        |file| file.write_all(b"[[-2]]").unwrap(),
    ];
    for (change, is_redirected) in changes.into_iter().zip([false, true]) {
        let folder = Folder::new();
        let input = folder.file("in.jsonl", "[[-1]]\n".repeat(500_000));
        let mut file = fs::File::options().write(true).open(&input).unwrap();
        // A coarse clock could give the rewrite the same time.
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        let (argument, name) = if is_redirected {
            ("-", "<stdin>")
        } else {
            (&*input, &*input)
        };
        let stdin = Stdio::from(fs::File::open(&input).unwrap());
        // Until its output is read, the job cannot get far into the input.
        let mut batch = Running::spawn(command(&["batch", argument]).stdin(stdin));
        batch.lines(1);
        change(&mut file);
        let ran = batch.finish();
        assert!(
            ran.stderr
                .contains(&format!("cannot read {name}: it changed")),
            "{}",
            ran.stderr
        );
        assert!(
            ran.exits(2)
                .lines()
                .all(|line| line.ends_with("\"min_health\":2}"))
        );
    }
}

#[test]
fn an_input_that_changes_before_its_turn_ends_the_job() {
    let folder = Folder::new();
    let later = folder.file("later.jsonl", "[[1]]\n[[2]]\n");
    let mut batch = Running::start(&["batch", "-", &later]);
    batch.feed("[[1]]\n");
    batch.lines(1);
    folder.file("later.jsonl", "[[1]]\n");
    batch
        .finish()
        .fails(2, &format!("cannot read {later}: it changed"));
}
