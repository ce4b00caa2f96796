//! What a field, or a line of fields, looks like.

use crate::formats::number;

/// What programs write for a missing number. It is a bad cell, and not a label.
const MISSING: &[&str] = &[
    "nan", "inf", "infinity", "na", "n/a", "nv", "null", "none", "true", "false",
];
/// The last word in the name of an index column, such as `level_id` or `Row #`.
const INDEX_WORDS: &[&str] = &["id", "idx", "index", "no", "nr", "row"];
/// These name the place of a cell, and not columns of cells.
const COORDINATES: &[&[&str]] = &[&["x", "y"], &["x", "y", "z"], &["i", "j"], &["i", "j", "k"]];
pub const MARKS: [&str; 4] = ["(K)", "(P)", "(k)", "(p)"];

pub fn is_one_of(names: &[&str], field: &str) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(field))
}

/// Whether a field is a name. `4O`, `$5`, `NaN` and `#DIV/0!` were meant as numbers.
pub fn is_label(field: &str) -> bool {
    let core = field.trim_start_matches(|c: char| !c.is_alphanumeric());
    let is_error = field.starts_with('#') && field.ends_with(['!', '?']);
    core.starts_with(char::is_alphabetic)
        && !is_one_of(MISSING, core.trim_end_matches('>'))
        && !is_error
}

/// Whether a column's name is like `id`, or is missing.
pub fn is_index_name(name: &str) -> bool {
    let last_word = name
        .rsplit(|c: char| !c.is_alphanumeric())
        .find(|word| !word.is_empty());
    matches!(name, "" | "#")
        || name.starts_with("Unnamed: 0")
        || last_word.is_some_and(|word| is_one_of(INDEX_WORDS, word))
}

/// The first of `fields`, if they are numbers that go up by one from it.
pub fn counts_from(fields: &[&str]) -> Option<u32> {
    let value = |field: &str| u32::try_from(number::parse(field.as_bytes()).ok()?).ok();
    let first = value(fields.first()?)?;
    let counts = (first..)
        .zip(fields)
        .all(|(number, field)| value(field) == Some(number));
    counts.then_some(first)
}

/// Whether fields count from 0 or from 1, as programs number rows and columns.
pub fn is_numbering(fields: &[&str]) -> bool {
    counts_from(fields).is_some_and(|first| first <= 1)
}

/// Whether fields number some rows or columns: from 0, or from anywhere if there are several.
pub fn is_count(fields: &[&str]) -> bool {
    counts_from(fields).is_some_and(|first| first == 0 || fields.len() > 1)
}

pub fn is_coordinates(names: &[&str]) -> bool {
    COORDINATES.iter().any(|axes| {
        axes.len() == names.len()
            && axes
                .iter()
                .zip(names)
                .all(|(axis, name)| axis.eq_ignore_ascii_case(name))
    })
}

/// Whether two or more names go up in step, as `a b c`, `c0 c1`, `Col A, Col B` and `[,1] [,2]` do.
pub fn is_series(names: &[&str]) -> bool {
    let steps = |pair: &[&str]| follows(&pair[0].to_lowercase(), &pair[1].to_lowercase());
    names.len() > 1 && names.windows(2).all(steps) && is_counter(names[0]) && !is_coordinates(names)
}

/// A name's stem, the digits or letters that may count, and the punctuation after them.
fn parts(name: &str) -> (&str, &str, &str) {
    let body = name.trim_end_matches(|c: char| !c.is_alphanumeric());
    let stem = if body.ends_with(|c: char| c.is_ascii_digit()) {
        body.trim_end_matches(|c: char| c.is_ascii_digit())
    } else {
        body.trim_end_matches(char::is_alphabetic)
    };
    (stem, &body[stem.len()..], &name[body.len()..])
}

/// Whether a name can start a series. `-1`, `$1` and `(1)` are cells, and `no` is a word.
fn is_counter(name: &str) -> bool {
    match parts(name) {
        (_, letters, _) if letters.starts_with(char::is_alphabetic) => letters.chars().count() == 1,
        ("", _, tail) => matches!(tail, ":" | ")"),
        (stem, ..) => is_label(stem) || stem.starts_with('['),
    }
}

fn follows(name: &str, next: &str) -> bool {
    // A spreadsheet goes on from `Z` to `AA`.
    let place = |counter: &str| {
        let add = |place: u64, letter: char| {
            place
                .checked_mul(26)?
                .checked_add(u64::from(letter).checked_sub(0x60)?)
        };
        counter
            .parse()
            .ok()
            .or_else(|| counter.chars().try_fold(0, add))
    };
    let (stem, counter, tail) = parts(name);
    let (next_stem, next_counter, next_tail) = parts(next);
    let is_digits = |counter: &str| counter.starts_with(|c: char| c.is_ascii_digit());
    (stem, tail, is_digits(counter)) == (next_stem, next_tail, is_digits(next_counter))
        && place(counter).is_some_and(|place_now| place_now.checked_add(1) == place(next_counter))
}

/// What the start of a line holds, whatever its separator.
#[derive(Default)]
pub struct Tally {
    pub numbers: usize,
    /// The numbers that are negative.
    pub losses: usize,
    /// The most numbers in a row.
    pub run: usize,
    /// Labels of two letters or more. A single letter may be a mark for a wall.
    pub words: usize,
}

impl Tally {
    pub fn of(line: &str) -> Self {
        let mut tally = Self::default();
        let mut run = 0;
        let pieces = line.split([' ', '\t', '\n', ';', ',', '|', '"', '\'', '*', '`']);
        let pieces = pieces
            .map(without_marks)
            .filter(|piece| !piece.is_empty() && !MARKS.contains(piece));
        for piece in pieces.take(256) {
            run = if number::is_number(piece) { run + 1 } else { 0 };
            tally.numbers += usize::from(run > 0);
            tally.losses += usize::from(run > 0 && piece.starts_with('-'));
            tally.run = tally.run.max(run);
            let mut letters = piece.split(|c: char| !c.is_alphabetic());
            tally.words += usize::from(is_label(piece) && letters.any(|it| it.chars().count() > 1));
        }
        tally
    }

    /// How much the line looks like a row. Numbers alone beat as many beside a label.
    pub fn score(&self) -> usize {
        (2 * self.run).saturating_sub(usize::from(self.words > 0))
    }

    /// One number alone may be a title, such as a year, but not if it is negative.
    pub fn is_row_of_numbers(&self) -> bool {
        self.run > 1 && self.numbers > self.words || self.losses > 0 && self.words == 0
    }
}

/// A cell without the `(K)` or `(P)` beside it.
pub fn without_marks(mut field: &str) -> &str {
    if field.contains('(') {
        for mark in MARKS {
            let unmarked = field
                .strip_suffix(mark)
                .or_else(|| field.strip_prefix(mark));
            field = unmarked
                .filter(|rest| !rest.is_empty())
                .map_or(field, str::trim_ascii);
        }
    }
    field
}
