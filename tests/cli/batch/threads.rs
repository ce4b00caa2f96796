//! Jobs that are read on several threads.

use std::{fs, process::Command};

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

use super::parquet_files::{GROUP_ROWS, damaged_from, parquet};
use crate::support::*;

/// A process inherits the cores of the thread that starts it.
fn on_one_core(mut command: Command) -> Ran {
    let pinned = std::thread::spawn(move || {
        let mut core = CpuSet::new();
        core.set(sched_getcpu());
        sched_setaffinity(None, &core).unwrap();
        run(&mut command)
    });
    pinned.join().unwrap()
}

fn healths(output: &str) -> Vec<Option<i64>> {
    parse(output)
        .iter()
        .map(|line| line["min_health"].as_i64())
        .collect()
}

fn expected(grids: &[Grid]) -> Vec<Option<i64>> {
    grids
        .iter()
        .map(|grid| solution(grid, false)["min_health"].as_i64())
        .collect()
}

#[test]
fn sections_and_files_keep_their_order_and_resume() {
    let folder = Folder::new();
    let large = grids(1500, 20, 20);
    let small = grids(200, 2, 2);
    fs::create_dir(folder.path("in")).unwrap();
    folder.file("in/a.parquet", parquet(&large));
    for (number, grid) in small.iter().enumerate() {
        folder.file(&format!("in/b{number:03}.json"), format!("{grid:?}"));
    }
    folder.file("in/c.jsonl", jsonl(&large[..100]));
    folder.file("in/d.parquet", parquet(&large[700..]));
    let (input, output) = (folder.path("in"), folder.path("out"));
    let args = ["batch", &input, "--output", &output, "--resume"];
    dungeon(&args).quiet();
    let lines = read(&output);
    assert_eq!(
        healths(&lines),
        expected(&[&large, &small, &large[..100], &large[700..]].concat())
    );
    assert!(
        parse(&lines)[..1500]
            .iter()
            .all(|line| line.get("id").is_none())
    );
    assert!(on_one_core(command(&["batch", &input])).quiet() == lines);

    folder.file("out", &lines[..lines.len() / 3]);
    dungeon(&args).quiet();
    assert!(read(&output) == lines);
}

#[test]
fn one_error_stands_for_all_the_sections_after_a_damaged_page() {
    let folder = Folder::new();
    let grids = grids(1500, 20, 20);
    let intact = 4 * GROUP_ROWS;
    let damaged = damaged_from(&grids, intact);
    let first = folder.file("a", damaged);
    let second = folder.file("b", CLASSIC);
    let lines = dungeon(&["batch", &first, &second]).exits(2);
    assert_eq!(
        healths(&lines),
        [expected(&grids[..intact]), vec![None, Some(7)]].concat()
    );
    assert_eq!(
        on_one_core(command(&["batch", &first, &second])).exits(2),
        lines
    );
}

#[test]
fn a_file_that_is_read_ahead_of_its_turn_is_not_read_far() {
    let folder = Folder::new();
    let [first, second] = ["a", "b"].map(|name| folder.file(name, "[[-1]]\n".repeat(400_000)));
    let later = fs::File::options().write(true).open(&second).unwrap();
    let mut batch = Running::start(&["batch", &first, &second]);
    batch.lines(200_000);
    // The other thread has had time to read it all. If it had, the job would not notice this.
    later.set_len(7).unwrap();
    let ran = batch.finish();
    assert!(
        ran.stderr
            .contains(&format!("cannot read {second}: it changed")),
        "{}",
        ran.stderr
    );
}
