//! The two forms of a line of output.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    cli::batch::{
        Spec,
        solving::{Label, Outcome},
    },
    formats::placed,
    wire::pb,
};

#[derive(Serialize)]
struct Line<'a> {
    index: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min_health: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<&'a pb::Route>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<LineError<'a>>,
}

#[derive(Serialize)]
struct LineError<'a> {
    reason: &'a str,
    message: &'a str,
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<u64>,
}

/// A line of `--flat`. Data frames take a column's type from the first lines, so every key is
/// always there, and the error's two are strings even when there is none.
#[derive(Serialize)]
struct FlatLine<'a> {
    index: u64,
    id: Option<&'a RawValue>,
    file: &'a str,
    min_health: Option<i64>,
    /// It is left out without `--route`, and null for an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    moves: Option<Option<&'a str>>,
    error_reason: &'a str,
    error: String,
}

pub fn write(
    buffer: &mut Vec<u8>,
    spec: &Spec,
    index: u64,
    label: &Label,
    outcome: &Outcome,
) -> serde_json::Result<()> {
    let id = label.id.as_deref();
    let file = &spec.inputs[label.input].name;
    let solution = outcome.as_ref().ok();
    let min_health = solution.map(|solution| solution.min_health);
    let route = solution.and_then(|solution| solution.route.as_ref());
    let error = outcome.as_ref().err();
    if spec.flat {
        let message = error.map(|error| placed(label.line, label.column, &error.message));
        let line = FlatLine {
            index,
            id,
            file,
            min_health,
            moves: spec.route.then_some(route.map(|route| &*route.moves)),
            error_reason: error.map_or("", |error| &error.reason),
            error: message.unwrap_or_default(),
        };
        serde_json::to_writer(&mut *buffer, &line)?;
    } else {
        let line = Line {
            index,
            id,
            min_health,
            route,
            error: error.map(|error| LineError {
                reason: &error.reason,
                message: &error.message,
                file,
                line: (label.line > 0).then_some(label.line),
                column: label.column,
            }),
        };
        serde_json::to_writer(&mut *buffer, &line)?;
    }
    buffer.push(b'\n');
    Ok(())
}
