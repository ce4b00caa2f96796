use crate::support::*;

#[test]
fn a_seed_gives_the_same_grids_for_good() {
    // SplitMix64 from 0 starts e220a839.., 6e789e6a.., 06c45d18..; this range keeps the top bytes.
    let args = ["generate", "--size", "1x3", "--min", "0", "--max", "255"];
    assert_eq!(
        dungeon(&args).quiet(),
        "{\"id\":0,\"grid\":[[226,110,6]]}\n"
    );
    let seeded = |seed| dungeon(&["generate", "--count", "3", "--seed", seed]).quiet();
    assert_ne!(seeded("1"), seeded("2"));
}

#[test]
fn cells_fill_their_range_and_no_more() {
    let output = dungeon(&["generate", "--size", "20x30", "--min", "-2", "--max", "1"]).quiet();
    let grid: Grid = serde_json::from_value(parse(&output)[0]["grid"].take()).unwrap();
    assert!(grid.len() == 20 && grid.iter().all(|row| row.len() == 30));
    let cells: std::collections::BTreeSet<i64> = grid.concat().into_iter().collect();
    assert_eq!(Vec::from_iter(cells), [-2, -1, 0, 1]);
}

#[test]
fn npy_holds_the_same_grids_in_every_cell_type() {
    let folder = Folder::new();
    for (min, max) in [
        ("-128", "127"),
        ("-129", "0"),
        ("0", "32768"),
        ("-2147483648", "2147483647"),
    ] {
        let [jsonl, npy] = ["jsonl", "npy"].map(|format| {
            let flags = ["--format", format, "--count", "5", "--size", "4x9"];
            let path = folder.generate(
                format,
                &[&flags[..], &["--min", min, "--max", max]].concat(),
            );
            let answers = parse(&dungeon(&["batch", &path, "--route"]).quiet());
            answers
                .iter()
                .map(|answer| answer["route"].clone())
                .collect::<Vec<_>>()
        });
        assert_eq!((npy.len(), npy), (5, jsonl));
    }
}

#[test]
fn impossible_grids_are_refused() {
    dungeon(&["generate", "--min", "2", "--max", "1"]).fails(2, "--min 2 is more than --max 1");
    dungeon(&["generate", "--size", "0x3"]).fails(2, "expected sides from 1");
}
