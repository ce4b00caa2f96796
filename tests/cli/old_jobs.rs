//! Jobs that released programs left half done. They must resume for good: never edit the fixtures.

use std::fs;

use serde_json::Value;

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fixtures");

struct Resumed {
    ran: Ran,
    /// The output before and after.
    stored: String,
    output: String,
    record: Value,
    /// What this release writes when it starts afresh.
    fresh: String,
}

/// Resumes a copy of a fixture's output. `args` name its input and the job's flags.
fn resume(fixture: &str, args: &str) -> Resumed {
    let fixture = format!("{FIXTURES}/{fixture}");
    let mut names = fs::read_dir(&fixture).unwrap().map(|it| it.unwrap());
    let name = names.find_map(|file| {
        let name = file.file_name().into_string().unwrap();
        name.strip_suffix(".resume").map(String::from)
    });
    let name = name.unwrap();
    let folder = Folder::new();
    let copy = |name: &str| folder.file(name, read(&format!("{fixture}/{name}")));
    let output = copy(&name);
    let record = copy(&format!("{name}.resume"));
    let batch = |more: &[&str]| {
        let mut batch = command(&["batch"]);
        run(batch.args(args.split(' ')).args(more).current_dir(&fixture))
    };
    Resumed {
        stored: read(&output),
        ran: batch(&["--output", &output, "--resume"]),
        output: read(&output),
        record: parse(&read(&record)).remove(0),
        fresh: batch(&[]).stdout,
    }
}

impl Resumed {
    /// The stored output's whole lines, and then the rest as this release writes them.
    #[track_caller]
    fn assert_carried_on(self, code: i32) {
        let kept = &self.stored[..=self.stored.rfind('\n').unwrap()];
        let rest = self.fresh.split_inclusive('\n').skip(kept.lines().count());
        let rest: String = rest.collect();
        self.ran.exits(code);
        assert_ne!(rest, "");
        assert_eq!(self.output, format!("{kept}{rest}"));
        assert_eq!(self.record["version"], 4);
    }

    #[track_caller]
    fn assert_redone_from(self, line: u64) {
        let notice = format!("from line {line} of the output on; solving from there");
        assert!(self.ran.stderr.contains(&notice), "{:?}", self.ran);
        assert_eq!(self.output, self.fresh);
    }

    #[track_caller]
    fn assert_refused_at(self, line: u64, cause: &str) {
        let complaint = format!("does not give the answer on its line {line}: {cause}");
        self.ran.fails(2, &complaint);
        assert_eq!(self.output, self.stored);
        assert_ne!(self.record["version"], 4);
    }
}

#[test]
fn a_job_carries_on_if_its_lines_are_still_right() {
    for (fixture, args, code) in [
        ("resume-v1", "in.jsonl --route --format json", 1),
        // Its line has no id, and the next one has.
        ("resume-v1-csv", "in", 0),
        ("resume-v2/mixed", "in --route", 1),
        ("resume-v2/flat", "in --flat", 1),
        ("resume-v3/mixed", "in --route", 1),
        ("resume-v3/flat", "in --flat", 1),
        ("resume-v3/reworded", "in --id-column id", 2),
        ("resume-v3/limit", "in", 1),
        ("resume-v3/own-ids", "id=42/in", 1),
        // Its JSON Lines have the name of a Parquet file.
        ("resume-v3/named", "in", 0),
    ] {
        println!("{fixture}");
        resume(fixture, args).assert_carried_on(code);
    }
}

#[test]
fn a_reworded_error_is_kept_and_reported_again() {
    let resumed = resume("resume-v2/unverified", "in");
    assert_eq!(resumed.output, resumed.stored);
    resumed.ran.fails(2, "index 0 to 2 (in) are unverified");
}

#[test]
fn a_job_may_take_the_flag_that_its_input_now_needs() {
    let refused = resume("resume-v3/header", "in");
    assert!(refused.ran.stderr.contains("--header-row"));
    refused.assert_refused_at(1, "its grid is now refused");
    resume("resume-v3/header", "in --header-row").assert_carried_on(0);
}

#[test]
fn a_job_is_redone_from_a_line_that_lacks_what_is_now_read() {
    for (fixture, args, line) in [
        ("resume-v1-gzip", "in", 1),
        ("resume-v1-line-breaks", "in", 1),
        ("resume-v2/corner", "in --flat", 1),
        ("resume-v2/padded", "in", 4),
        ("resume-v3/key-case", "in", 2),
        ("resume-v2/range", "in", 1),
        ("resume-v2/partition", "in", 1),
        ("resume-v2/dates", "in --id-column date", 1),
    ] {
        println!("{fixture}");
        resume(fixture, args).assert_redone_from(line);
    }
}

#[test]
fn an_empty_part_that_was_passed_over_gets_its_error_line() {
    let resumed = resume("resume-v3/empty-part", "in");
    assert_eq!(resumed.ran.code, Some(2));
    assert_eq!(resumed.record["version"], 4);
    resumed.assert_redone_from(2);
}

#[test]
fn no_answer_is_cut_off_that_would_not_be_given_again() {
    // A bracket is missing in the second record, which now ends the file.
    resume("resume-v3/bracket", "in").assert_refused_at(3, "its grid is no longer found");
}

#[test]
fn a_job_is_refused_at_an_answer_that_was_wrong() {
    for (fixture, args, line, cause) in [
        ("resume-v1-cut-lines", "in", 2, "its grid is now refused"),
        ("resume-v1-labels", "in", 1, ""),
        ("resume-v2/null-id", "in", 1, ""),
        ("resume-v2/replaced", "in", 1, "it is 1, and would now be 5"),
        (
            "resume-v3/lfs",
            "in",
            2,
            "its grid is now refused (in/b.csv",
        ),
        ("resume-v3/arrays", "in", 3, "its grid is no longer found"),
        (
            "resume-v3/partition",
            "id=42/in",
            1,
            "its grid no longer has the id 42",
        ),
    ] {
        println!("{fixture}");
        resume(fixture, args).assert_refused_at(line, cause);
    }
}
