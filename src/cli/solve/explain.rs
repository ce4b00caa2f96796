//! `--explain`: the route and its health as text. Colour only repeats what the marks say.

use std::{
    fmt::{self, Write},
    io,
};

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};

use super::Journey;
use crate::{
    client::{CallResult, Source},
    solver::Grid,
};

/// The longest side of a grid that is still printed.
const LONGEST_SIDE: usize = 50;
const ROUTE: Style = AnsiColor::Green.on_default().bold();
const LOWEST: Style = AnsiColor::Red.on_default().bold();

/// The explanation, coloured if standard output is a terminal and `NO_COLOR` is not set.
pub fn explain(source: &Source, journey: &Journey) -> CallResult<String> {
    let (rows, cols) = source.shape();
    let cells = if rows.max(cols) <= LONGEST_SIDE {
        Some(source.read(0..rows)?)
    } else {
        None
    };
    let grid = cells.as_ref().map(|packed| packed.as_grid());
    let mut text = String::new();
    write(&mut text, grid, journey).expect("a string takes anything");
    Ok(match AutoStream::choice(&io::stdout()) {
        ColorChoice::Never => anstream::adapter::strip_str(&text).to_string(),
        _ => text,
    })
}

fn write(out: &mut String, grid: Option<Grid<'_>>, journey: &Journey) -> fmt::Result {
    writeln!(out)?;
    match grid {
        Some(grid) => write_grid(out, grid, journey)?,
        None => writeln!(out, "The grid is too large to print; --picture draws it.")?,
    }
    writeln!(out)?;
    write_steps(out, journey)?;
    let lowest = journey.describe_lowest();
    writeln!(
        out,
        "\nThe knight sets out with {}. {lowest}",
        journey.min_health
    )
}

fn write_grid(out: &mut String, grid: Grid<'_>, journey: &Journey) -> fmt::Result {
    let width = |col| widest((0..grid.rows()).map(|row| grid.cell(row, col)));
    let widths: Vec<usize> = (0..grid.cols()).map(width).collect();
    for row in 0..grid.rows() {
        for (col, &width) in widths.iter().enumerate() {
            let cell = grid.cell(row, col);
            match journey.step_at(row, col) {
                Some(step) if Some(step) == journey.lowest => {
                    write!(out, " {LOWEST}[{cell:>width$}]{LOWEST:#}")?;
                }
                Some(_) => write!(out, " {ROUTE}[{cell:>width$}]{ROUTE:#}")?,
                None => write!(out, "  {cell:>width$} ")?,
            }
        }
        out.truncate(out.trim_end_matches(' ').len());
        writeln!(out)?;
    }
    Ok(())
}

fn write_steps(out: &mut String, journey: &Journey) -> fmt::Result {
    let steps = &journey.steps;
    let signed_cells = (0..steps.len()).map(|step| format!("{:+}", journey.cell(step)));
    let healths = steps.iter().map(|step| step.health);
    let width = widest(signed_cells)
        .max(widest(healths))
        .max("health".len());
    writeln!(
        out,
        "move      row  column  {:>width$}  {:>width$}",
        "room", "health"
    )?;
    for (index, step) in steps.iter().enumerate() {
        let name = match index {
            0 => "enter",
            _ if steps[index - 1].row == step.row => "right",
            _ => "down",
        };
        let cell = journey.cell(index);
        write!(out, "{name:<5}  {:>6}  {:>6}", step.row + 1, step.col + 1)?;
        write!(out, "  {cell:>+width$}  {:>width$}", step.health)?;
        if Some(index) == journey.lowest {
            write!(out, "  {LOWEST}<- lowest{LOWEST:#}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn widest(numbers: impl Iterator<Item = impl ToString>) -> usize {
    numbers
        .map(|number| number.to_string().len())
        .max()
        .unwrap_or(0)
}
