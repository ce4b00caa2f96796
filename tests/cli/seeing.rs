//! `--explain` and `--picture`.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::*;

#[test]
fn explain_marks_the_route_and_the_lowest_health() {
    let expected = "7

 [-2] [ -3] [ 3]
  -5   -10  [ 1]
  10    30  [-5]

move      row  column    room  health
enter       1       1      -2       5
right       1       2      -3       2
right       1       3      +3       5
down        2       3      +1       6
down        3       3      -5       1  <- lowest

The knight sets out with 7. Health is lowest, at 1, after row 3, column 3.
";
    assert_eq!(dungeon(&["solve", CLASSIC, "--explain"]).quiet(), expected);
    let gains = dungeon(&["solve", "[[5,-1]]", "--explain"]).quiet();
    assert!(
        gains.ends_with("at 1, before the first room.\n") && !gains.contains("<-"),
        "{gains}"
    );
    let wide = piped(&["solve", "-", "--explain"], &jsonl(&grids(1, 2, 60))).quiet();
    assert!(
        wide.contains("too large to print") && wide.matches("right").count() == 59,
        "{wide}"
    );
}

#[test]
fn explain_is_coloured_on_a_terminal_unless_no_color_is_set() {
    let coloured = |no_color: &str| {
        let mut explain = command(&["solve", CLASSIC, "--explain"]);
        explain.env("NO_COLOR", no_color);
        let shown = on_terminal(explain, |run, terminal| run.stdout(terminal));
        assert!(shown.contains("<- lowest"), "{shown}");
        shown.contains('\x1b')
    };
    assert!(coloured("") && !coloured("1"));
}

#[test]
fn the_picture_in_the_docs_is_what_the_program_draws() {
    let folder = Folder::new();
    let flags = [
        "--size", "8x14", "--min", "-20", "--max", "12", "--seed", "16",
    ];
    let grid = folder.generate("grid.jsonl", &flags);
    let svg = folder.path("route.svg");
    dungeon(&["solve", &grid, "--picture", &svg]).quiet();
    assert!(read(&svg) == read(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/route.svg")));
}

#[test]
fn a_picture_of_any_shape_is_small_and_has_its_tiles_and_route() {
    let folder = Folder::new();
    let svg = folder.path("route.svg");
    for (rows, cols) in [(1, 1), (3, 3), (200, 200), (1, 5000), (777, 2), (450, 301)] {
        let grid = &grids(1, rows, cols)[0];
        let least = piped(&["solve", "-", "--picture", &svg], &format!("{grid:?}")).quiet();
        assert_eq!(least, format!("{}\n", solution(grid, false)["min_health"]));

        let text = read(&svg);
        assert!(text.len() < 1 << 20 && !text.contains("NaN") && text.contains(least.trim()));
        assert_eq!(text.contains("averaged"), rows.max(cols) > 200);
        assert_eq!(
            text.matches("h1v1h-1z").count(),
            rows.min(200) * cols.min(200)
        );
        let picture = roxmltree::Document::parse(&text).unwrap();
        let route = picture
            .descendants()
            .find(|node| node.attribute("id") == Some("route"));
        let points = route
            .unwrap()
            .attribute("points")
            .unwrap()
            .split_whitespace()
            .count();
        assert!(points == rows + cols - 1 || (rows.max(cols) > 600 && points > 600));
    }
}

#[test]
fn a_picture_never_replaces_its_input_or_another_kind_of_file() {
    let folder = Folder::new();
    let input = folder.file("grid.svg", CLASSIC);
    dungeon(&["solve", &input, "--picture", &input]).fails(2, "is the input");
    dungeon(&["solve", &input, "--picture", &folder.path("a.png")]).fails(2, "must end in .svg");
    dungeon(&["solve", &input, "--picture", &folder.path("no/a.svg")]).fails(2, "cannot write");
    assert_eq!(read(&input), CLASSIC);
}

/// The tiles of each colour in a grid's picture, and the picture's words.
fn colours(grid: &Grid) -> (BTreeMap<String, BTreeSet<String>>, Vec<String>) {
    let folder = Folder::new();
    piped(
        &["solve", "-", "--picture", &folder.path("a.svg")],
        &format!("{grid:?}"),
    )
    .quiet();
    let text = read(&folder.path("a.svg"));
    let picture = roxmltree::Document::parse(&text).unwrap();
    let paths = picture.descendants().filter_map(|node| {
        let tiles = node
            .attribute("d")?
            .split_terminator('z')
            .map(String::from)
            .collect();
        Some((node.attribute("fill")?.into(), tiles))
    });
    let words = picture
        .descendants()
        .filter(|node| node.has_tag_name("text"));
    (
        paths.collect(),
        words
            .filter_map(|node| node.text())
            .map(String::from)
            .collect(),
    )
}

const GREY: &str = "#5c6370";

#[test]
fn walls_are_grey_and_leave_the_other_rooms_their_colours() {
    let mut level = grids(1, 10, 10).remove(0);
    level[0][0] = -1000;
    let (plain, words) = colours(&level);
    assert!(plain.len() > 12 && !plain.contains_key(GREY) && !words.concat().contains('■'));

    let kinds: [fn(i64) -> i64; 5] = [
        |_| -1_000_000_000,
        |_| i32::MIN.into(),
        |_| -32_768,
        |cell| cell - (1 << 30),
        |cell| if cell < 0 { -1_000_000 } else { -1_000_000_000 },
    ];
    for (wall, count) in kinds.into_iter().flat_map(|wall| [(wall, 1), (wall, 70)]) {
        let mut walled = level.clone();
        let mut expected = plain.clone();
        for (row, col) in (10..10 + count).map(|room| (room / 10, room % 10)) {
            walled[row][col] = wall(level[row][col]);
            let tile = format!("M{col} {row}h1v1h-1");
            expected
                .values_mut()
                .for_each(|tiles| _ = tiles.remove(&tile));
            expected.entry(GREY.into()).or_default().insert(tile);
        }
        expected.retain(|_, tiles| !tiles.is_empty());
        let (found, words) = colours(&walled);
        assert_eq!(found, expected, "{count} walls such as {}", wall(0));
        let highest = walled
            .concat()
            .into_iter()
            .filter(|&cell| cell < -1000)
            .max()
            .unwrap();
        assert!(
            [&format!("■ {highest} or less"), "-1000", "+1000"]
                .iter()
                .all(|&word| words.contains(&word.into()))
        );
    }
}

#[test]
fn a_wall_in_every_tile_does_not_swamp_the_means() {
    let cell = |row, col| match (row % 2, col % 2) {
        _ if row < 100 => -1_000_000_000,
        (0, 0) => -1_000_000_000,
        _ if col < 200 => -9,
        _ => 9,
    };
    let grid = (0..400)
        .map(|row| (0..400).map(|col| cell(row, col)).collect())
        .collect();
    let found: Vec<_> = colours(&grid)
        .0
        .into_iter()
        .map(|(fill, it)| (fill, it.len()))
        .collect();
    let expected = [("#4a95d6", 15_000), (GREY, 10_000), ("#e25e4e", 15_000)];
    assert_eq!(
        found,
        expected.map(|(fill, tiles)| (fill.to_string(), tiles))
    );
}

#[test]
fn large_losses_among_others_of_their_kind_are_not_walls() {
    for grid in [
        vec![-1, -100, -400, -1000],
        vec![0, -1000],
        vec![-5, -1000, 900],
        vec![0],
    ] {
        assert!(
            !colours(&vec![grid.clone()]).0.contains_key(GREY),
            "{grid:?}"
        );
    }
}
