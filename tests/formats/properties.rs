use std::io::{self, Read};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

type Rows = Vec<Vec<i32>>;

fn grids() -> impl Strategy<Value = Rows> {
    let cell = || {
        let any_length = (any::<i32>(), 0..32).prop_map(|(cell, shift)| cell >> shift);
        prop_oneof![
            -3..4,
            -1000..1001,
            any_length,
            select(&[i32::MIN, i32::MAX][..])
        ]
    };
    (1..6_usize, 1..6_usize).prop_flat_map(move |(rows, cols)| vec(vec(cell(), cols), rows))
}

/// What stands before the grid, before a row, between cells, after a row, between rows and after.
type Style = [&'static str; 6];

const STYLES: &[Style] = &[
    ["[", "[", ",", "]", ",", "]"],
    ["{\"id\": 1, \"grid\": [", "[", ", ", "]", ", ", "]}\n"],
    ["[{\n\"grid\": [\n", "[\n", " ,\n", "\n]", ",", "]}]"],
    ["d2 = [\n", "  [", ", ", ",]", ", # 1\n", "]"],
    ["[", "[", "  ", "]", "\n ", "]\n"],
    ["d = new int[][]{", "{", ",", "}", ",", "};"],
    ["vec![", "vec![", ", ", "]", ", ", "]"],
    ["", "", ",", "", "\r\n", "\r\n"],
    ["", "\"", "\";\"", "\"", "\n", ""],
    ["", "", "\t", "", "\n", "\n"],
    ["Level one\n\n", " ", "   ", "", "\n", "\n"],
    ["", "| ", " | ", " |", "\n+---+\n", ""],
];

fn written<T: ToString>(
    rows: &[Vec<T>],
    [head, open, comma, close, between, tail]: Style,
) -> String {
    let row = |row: &Vec<T>| row.iter().map(T::to_string).collect::<Vec<_>>().join(comma);
    let rows: Vec<_> = rows
        .iter()
        .map(|cells| format!("{open}{}{close}", row(cells)))
        .collect();
    format!("{head}{}{tail}", rows.join(between))
}

/// An entry as JSON, with its tokens parted by spaces. It may be a bad one.
fn json_entries() -> impl Strategy<Value = String> {
    let grid = || grids().prop_map(|rows| written(&rows, ["[ ", "[ ", " , ", " ]", " , ", " ]"]));
    let forms = [
        "G",
        r#"{ "grid" : G }"#,
        r#"{ "id" : "a" , "grid" : G }"#,
        r#"{ "grid" : G , "previous" : { "grid" : H } , "id" : 7 }"#,
        r#"{ "history" : [ H , { "id" : 1 , "dungeon" : H } ] , "dungeon" : G }"#,
        r#"{ "id" : "]" , "grid" : [ G , H ] }"#,
        r#"{ "id" : "b" , "other" : H }"#,
    ];
    let fill = |(form, g, h): (&str, String, String)| form.replace('G', &g).replace('H', &h);
    (select(forms.to_vec()), grid(), grid()).prop_map(fill)
}

/// Breaks lines between tokens: at random, and around some values, since a
/// value on a line of its own is what looks most like JSON Lines.
fn with_line_breaks(tokens: &str, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut text = String::new();
    let mut wrapped = Vec::new();
    let odds = random.u8(1..);
    for token in tokens.split(' ') {
        if matches!(token, "[" | "{") {
            wrapped.push(random.u8(..3) == 0);
            text += if wrapped.ends_with(&[true]) { "\n" } else { "" };
        }
        text += token;
        let closes_wrapped = matches!(token, "]" | "}") && wrapped.pop().unwrap();
        text += if closes_wrapped || random.u8(..odds) == 0 {
            "\n"
        } else {
            ""
        };
    }
    text
}

/// Gives at most a few bytes at a time.
struct Trickle(Cursor<Vec<u8>>, u64);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(self.1).read(buffer)
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(174),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_grid_is_read_exactly_or_else_an_option_settles_it(rows in grids(), style in select(STYLES)) {
        let text = written(&rows, style);
        let mut found = read(&text);
        let mut options = Options::default();
        // Each edge may need its flag.
        for _ in 0..2 {
            let [Err(error)] = &found[..] else { break };
            if error.message.contains("--no-header-row") {
                options.header_row = Some(false);
            } else if error.message.contains("--no-index-column") {
                options.index_column = Some(false);
            }
            found = outcomes(reader(&text, options.clone()));
        }
        prop_assert_eq!(found, [Ok(grid(&rows))], "{}", text);
    }

    #[test]
    fn a_spoilt_cell_is_always_refused(
        rows in grids().prop_filter("alone on a line, a word is a header", |rows| rows[0].len() > 1),
        style in select(STYLES),
        (row, col) in any::<(Index, Index)>(),
        spoilt in select(&["x", "4O", "1.5", "NaN", "-", "--1", "1-2", "1e", "9999999999", "..."][..]),
    ) {
        let mut cells: Vec<Vec<_>> =
            rows.iter().map(|row| row.iter().map(i32::to_string).collect()).collect();
        cells[row.index(rows.len())][col.index(rows[0].len())] = spoilt.into();
        let text = written(&cells, style);
        let found = read(&text);
        prop_assert!(matches!(found[..], [Err(_)]), "{}: {:?}", text, found);
    }

    #[test]
    fn a_bracketed_grid_that_is_cut_short_is_refused(
        rows in grids(), style in select(&STYLES[..7]), cut: Index,
    ) {
        let text = written(&rows, style);
        let first = style[0].len() + style[1].len();
        let last = text.len() - style[5].len();
        let text = &text[..first + cut.index(last - first + 1)];
        let found = read(text);
        prop_assert!(!found.is_empty() && found.iter().all(Result::is_err), "{}: {:?}", text, found);
    }

    #[test]
    fn a_number_is_exact_wherever_its_point_stands(cell: i32, zeros in 0..4_usize, point: Index) {
        let digits = format!("{}{}", cell.unsigned_abs(), "0".repeat(zeros));
        let (whole, fraction) = digits.split_at(point.index(digits.len() + 1));
        let exponent = fraction.len() as i64 - zeros as i64;
        let sign = if cell < 0 { "-" } else { "" };
        let found = read(format!("{sign}{whole}.{fraction}e{exponent}"));
        prop_assert_eq!(found, [Ok(grid(&[[cell]]))]);
        let longer = format!("{sign}{whole}.{fraction}1e{exponent}");
        prop_assert!(read(longer)[0].is_err());
    }

    #[test]
    fn valid_json_means_the_same_wherever_its_line_breaks_fall(
        entries in vec(json_entries(), 1..4), in_array: bool, seed: u64,
    ) {
        let values = if in_array { vec![format!("[ {} ]", entries.join(" , "))] } else { entries };
        let meaning = |lines: Vec<String>| -> Vec<_> {
            let entries = reader(lines.join("\n"), Options::default()).map(Result::unwrap);
            let id = |entry: &Entry| entry.id.as_ref().map(ToString::to_string);
            entries.map(|entry| (id(&entry), outcome(entry).map_err(|it| it.reason))).collect()
        };
        let broken: Vec<_> = values.iter().map(|value| with_line_breaks(value, seed)).collect();
        prop_assert_eq!(meaning(broken.clone()), meaning(values), "{}", broken.join("\n"));
    }

    #[test]
    fn how_the_bytes_arrive_changes_nothing(
        parts in vec((grids(), select(STYLES), select(&["\n", "\r\n", "\r", "", "\"", "["][..])), 1..4),
        step in 1..9_u64,
    ) {
        let text: String = parts.iter().map(|(rows, style, end)| written(rows, *style) + end).collect();
        let trickle = Trickle(Cursor::new(text.clone().into()), step);
        prop_assert_eq!(outcomes(Reader::new(trickle, Options::default())), read(text));
    }

    #[test]
    fn npy_of_any_type_and_order_is_read_exactly(
        descr in select(&["|i1", "|u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f4", ">f8"][..]),
        fortran: bool,
        shape in [0..4_usize, 1..5_usize, 1..5_usize],
        random in vec(any::<i32>(), 48),
    ) {
        let bits = match &descr[1..] { "i1" | "u1" => 8, "i2" | "u2" => 16, "f4" => 24, _ => 32 };
        let cell = |grid: usize, row: usize, col: usize| {
            let cell = random[grid * 16 + row * 4 + col] >> (32 - bits);
            if descr.contains('u') { cell & (u32::MAX >> (32 - bits)) as i32 & i32::MAX } else { cell }
        };
        let bytes = npy::stack(descr, fortran, shape, |grid, row, col| cell(grid, row, col).into());
        let expected = (0..shape[0]).map(|index| {
            let row = |row| (0..shape[2]).map(|col| cell(index, row, col)).collect();
            Ok(grid(&(0..shape[1]).map(row).collect::<Rows>()))
        });
        prop_assert_eq!(npy::read_both_ways(&bytes), expected.collect::<Vec<_>>());
    }
}
