//! What a field, or a run of fields, looks like.

/// What stands in for a number, and so is a bad cell and not a label.
const MISSING: &[&str] = &[
    "nan", "inf", "infinity", "na", "n/a", "nv", "null", "none", "true", "false",
];
const INDEX_WORDS: &[&str] = &["id", "idx", "index", "no", "nr", "row"];

pub fn is_one_of(names: &[&str], field: &str) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(field))
}

/// Whether a field was meant as a number, as `4O`, `$5`, `NaN` and `#DIV/0!` were.
pub fn is_value(field: &str) -> bool {
    let core = field.trim_start_matches(|c: char| !c.is_alphanumeric());
    // R labels its matrices `[,1]` and `[1,]`.
    core.starts_with(char::is_numeric) && !field.starts_with("[,") && !field.ends_with(",]")
        || is_one_of(MISSING, core.trim_end_matches('>'))
        || field.starts_with('#') && field.ends_with(['!', '?'])
}

pub fn is_label(field: &str) -> bool {
    field.contains(char::is_alphanumeric) && !is_value(field)
}

pub fn has_word(text: &str) -> bool {
    text.split(' ')
        .any(|word| word.len() > 3 && word.chars().all(char::is_alphabetic))
}

/// How many of a line's fields are labels, and how many are values.
pub fn count_labels_and_values(fields: &[&str]) -> (usize, usize) {
    let count = |test: fn(&str) -> bool| fields.iter().filter(|field| test(field)).count();
    (count(is_label), count(is_value))
}

pub fn counts_from(first: usize, fields: &[&str]) -> bool {
    !fields.is_empty()
        && (first..)
            .zip(fields)
            .all(|(number, field)| *field == number.to_string())
}

pub fn counts(fields: &[&str]) -> bool {
    counts_from(0, fields) || counts_from(1, fields)
}

/// Whether a column's name is like `id`, `Row #` or `(index)`, or is missing.
pub fn is_index_name(name: &str) -> bool {
    let mut words = name
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    matches!(name, "" | "#")
        || name.starts_with("Unnamed: 0")
        || is_label(name) && words.all(|word| is_one_of(INDEX_WORDS, word))
}

/// Whether two or more names go up in step, as `a b c`, `c1 c2`, `Col A, Col B` and `7 8 9` do.
pub fn is_series(names: &[&str]) -> bool {
    fn ordinal(name: &str) -> Option<(&str, u64)> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        if let Ok(number) = name[stem.len()..].parse::<u32>() {
            return Some((stem, number.into()));
        }
        let (at, letter) = name.char_indices().next_back()?;
        (!name[..at].ends_with(char::is_alphabetic)).then(|| (&name[..at], letter.into()))
    }
    let follows = |pair: &[&str]| {
        ordinal(pair[0]).is_some_and(|(stem, place)| ordinal(pair[1]) == Some((stem, place + 1)))
    };
    names.len() > 1 && names.windows(2).all(follows)
}

/// Whether fields count up from any start, as the labels of a slice of a table do.
pub fn is_run(fields: &[&str]) -> bool {
    is_series(fields) && fields[0].parse::<u32>().is_ok()
}
