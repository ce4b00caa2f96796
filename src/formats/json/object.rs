//! An object that holds a grid, and perhaps its id.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::nesting;
use super::parser::{BY_COLUMN, Parser};
use crate::formats::columns::{Choice, Columns, Role};
use crate::formats::error::{ErrorAtOffset, Parsed, quote};
use crate::formats::{Id, pasted};
use crate::solver::GridBuf;

/// How many keys are kept for a message.
const MAX_KEYS: usize = 100;

/// As much of an object as could be made out.
#[derive(Default)]
pub struct Object<'a> {
    grid: Choice<Parsed<GridBuf>>,
    /// With its offset.
    id: Choice<(usize, &'a RawValue)>,
    /// What pandas writes with `orient="split"`: the labels, and the offset of the cells.
    columns: Option<&'a RawValue>,
    index: Option<&'a RawValue>,
    data: Option<usize>,
    /// Whether it lacks a key that it needs, or has a whole column under it.
    pub lacks_key: bool,
}

impl<'a> Object<'a> {
    pub fn read(&mut self, parser: &mut Parser<'a, '_>, columns: &Columns) -> Parsed<GridBuf> {
        let members = parser.members(|parser, key| self.member(parser, &key, columns));
        let grid = self.grid.best.take().transpose()?;
        members?;
        let about_keys = |role, is_tied| {
            let keys = keys(parser.text);
            let error = match is_tied {
                true => columns.several(role, &keys),
                false => columns.missing(role, &keys),
            };
            ErrorAtOffset::new(error.reason, 0, error.message)
        };
        if self.grid.is_tied {
            return Err(about_keys(Role::Grid, true));
        } else if self.id.is_tied {
            return Err(about_keys(Role::Id, true));
        }
        match self.id.best {
            Some((at, id)) if !is_id(id) => {
                let what = "a string or a number as the id";
                return Err(ErrorAtOffset::expected(what, at, id.get().as_bytes()));
            }
            None if columns.needs_id() => {
                self.lacks_key = true;
                return Err(about_keys(Role::Id, false));
            }
            _ => {}
        }
        match (grid, self.columns.and(self.data)) {
            (Some(grid), _) => Ok(grid),
            (None, Some(data)) if columns.grid.is_none() => self.split_table(parser, data),
            (None, _) => {
                self.lacks_key = true;
                let error = about_keys(Role::Grid, false);
                let keys = keys(parser.text);
                let keys: Vec<_> = keys.iter().map(String::as_str).collect();
                if keys.is_empty() || !is_numbering(&keys) {
                    return Err(error);
                }
                Err(error.hint("if these are a grid's columns in pandas, write orient=\"split\""))
            }
        }
    }

    pub fn id(&self) -> Id {
        let (_, id) = self.id.best?;
        (is_id(id) && !self.id.is_tied).then(|| id.to_owned())
    }

    fn member(&mut self, parser: &mut Parser<'a, '_>, key: &str, columns: &Columns) -> Parsed<()> {
        let start = parser.at;
        if self.grid.prefers(columns.rank(Role::Grid, key)) {
            self.lacks_key = false;
            let grid = self.grid.best.insert(parser.grid_member());
            if grid.is_err() {
                self.lacks_key = parser.text[start..].starts_with(BY_COLUMN);
                // Step over the bad grid, since the id or a better key may come after it.
                let length = nesting::measure(&parser.text[start..]).and_then(Result::ok);
                parser.at = length.map_or(parser.text.len(), |length| start + length);
            }
            return Ok(());
        }
        let value = parser.any_value()?;
        if self.id.prefers(columns.rank(Role::Id, key)) {
            self.id.best = Some((start, value));
        }
        match key {
            "columns" => self.columns = Some(value),
            "index" => self.index = Some(value),
            "data" => self.data = Some(start),
            _ => {}
        }
        Ok(())
    }

    /// A label such as `Total` or `id` may stand over something other than cells, so only plain
    /// numbering is accepted.
    fn split_table(&self, parser: &mut Parser<'a, '_>, data: usize) -> Parsed<GridBuf> {
        let is_plain = |labels: &&RawValue| {
            let labels: Vec<&RawValue> = serde_json::from_str(labels.get()).unwrap_or_default();
            let labels: Vec<_> = labels.iter().map(|it| it.get().trim_matches('"')).collect();
            is_numbering(&labels)
        };
        let mut labels = self.columns.into_iter().chain(self.index);
        if let Some(odd) = labels.find(|labels| !is_plain(labels)) {
            let message = format!("the labels {} may name more than cells", quote(odd.get()));
            let advice = "pass --grid-column data if they do not";
            return Err(ErrorAtOffset::ambiguous(data, message, advice));
        }
        let end = std::mem::replace(&mut parser.at, data);
        let grid = parser.grid();
        parser.at = end;
        grid
    }
}

fn is_numbering(labels: &[&str]) -> bool {
    pasted::is_series(labels) || labels.iter().all(|label| label.parse::<i64>().is_ok())
}

fn is_id(value: &RawValue) -> bool {
    matches!(
        value.get().as_bytes(),
        [b'"' | b'-' | b'0'..=b'9', ..] | b"null"
    )
}

/// The first keys of the object that starts `text`, as far as it is valid. They are gathered only
/// for a message, so that a good object costs nothing for them.
fn keys(text: &[u8]) -> Vec<String> {
    let mut keys = Vec::new();
    let _ = Parser::new(text, &mut Default::default()).members(|parser, key: Cow<'_, str>| {
        if keys.len() < MAX_KEYS {
            keys.push(key.into_owned());
        }
        parser.any_value().map(drop)
    });
    keys
}
