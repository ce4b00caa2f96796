//! What an object holds: a grid, its id, and the keys that can change what the grid means.

use serde_json::value::RawValue;

use crate::formats::error::{ErrorAtOffset, Parsed, quote};
use crate::formats::{Columns, Id, pasted, warnings};
use crate::solver::{Grid, GridBuf};

#[derive(Default)]
pub struct Members<'a> {
    pub id: Id,
    pub grid: Option<Parsed<GridBuf>>,
    /// What pandas writes with `orient="split"`. `data` is an offset.
    columns: Option<&'a RawValue>,
    index: Option<&'a RawValue>,
    data: Option<usize>,
    rows: usize,
    cols: usize,
    /// A value such as `"sparse"`, and its offset.
    layout: Option<(usize, &'a str)>,
}

impl<'a> Members<'a> {
    pub fn note(&mut self, key: &str, at: usize, value: &'a RawValue) {
        let text = value.get();
        match key {
            "columns" => self.columns = Some(value),
            "index" => self.index = Some(value),
            "data" => self.data = Some(at),
            "rows" | "height" => self.rows = text.parse().unwrap_or(0),
            "cols" | "width" => self.cols = text.parse().unwrap_or(0),
            "format" | "layout" | "order"
                if text == "\"F\"" || warnings::names_layout(text.as_bytes()) =>
            {
                self.layout = Some((at, text));
            }
            _ => {}
        }
    }

    /// Where the cells start, if this is pandas' table. A label such as `Total` or `id` may stand
    /// over something other than cells, so only plain numbering is accepted.
    pub fn split_data(&self) -> Option<Parsed<usize>> {
        let (columns, at) = (self.columns?, self.data?);
        let is_numbering = |labels: &&RawValue| {
            let labels: Vec<&RawValue> = serde_json::from_str(labels.get()).unwrap_or_default();
            let labels: Vec<_> = labels
                .iter()
                .map(|label| label.get().trim_matches('"'))
                .collect();
            pasted::is_series(&labels) || labels.iter().all(|label| label.parse::<i64>().is_ok())
        };
        let odd = [columns]
            .into_iter()
            .chain(self.index)
            .find(|labels| !is_numbering(labels));
        Some(odd.map_or(Ok(at), |labels| {
            let message = format!(
                "the labels {} may name more than cells",
                quote(labels.get())
            );
            Err(ErrorAtOffset::ambiguous(
                at,
                message,
                "write orient=\"values\" if they do not",
            ))
        }))
    }

    pub fn warning(&self, grid: Grid<'_>, columns: &Columns) -> Option<ErrorAtOffset> {
        let Self {
            rows, cols, layout, ..
        } = *self;
        if warnings::is_reshaped(grid, rows, cols) {
            return Some(warnings::other_layout(
                0,
                &format!("the size {rows} x {cols}"),
            ));
        } else if layout.is_none() && self.id.is_none() && columns.needs_id() {
            let message = format!(
                "there is no id under {} (--id-column)",
                quote(columns.id_name())
            );
            return Some(ErrorAtOffset::malformed(0, message));
        }
        layout.map(|(at, word)| warnings::other_layout(at, &quote(word)))
    }
}
