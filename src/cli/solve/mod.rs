//! `dungeon solve`: one grid, and as much about it as was asked.

mod explain;
mod heat_map;
mod journey;
mod picture;
mod svg;

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Serialize;

use self::journey::Journey;
use super::{
    block_on, connection,
    console::{json_line, print},
    error::{Error, cannot},
    input::{self, Input},
};
use crate::{
    client::{Source, Wanted},
    formats,
    wire::pb,
};

/// Long enough to ride out a quick restart, and short enough that a wrong address is soon reported.
const RETRY_FOR: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// A file, - for standard input, or the grid itself: '[[-2,-3,3],[-5,-10,1],[10,30,-5]]'
    #[arg(allow_hyphen_values = true, value_hint = clap::ValueHint::FilePath)]
    input: OsString,
    /// Also print the route, and the health on leaving each of its rooms
    #[arg(long)]
    route: bool,
    /// Also print the health needed on entering each room
    #[arg(long)]
    table: bool,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    /// Show the grid with its route, the health after each room, and where it is lowest
    #[arg(long, conflicts_with = "json")]
    explain: bool,
    /// Draw the grid as a heat map, with its route and the health along it
    #[arg(long, value_name = "FILE.svg")]
    picture: Option<PathBuf>,
    #[command(flatten)]
    reading: input::Args,
    #[command(flatten)]
    connection: connection::Args,
}

pub fn run(args: Args) -> Result<(), Error> {
    let input = interpret(args.input)?;
    let target = args.connection.or_embedded()?;
    if let Some(path) = &args.picture {
        check_picture(path, &input)?;
    }
    let source = read_one(&input, args.reading.options())?;
    let failed = |failure| match Error::from_client(&target, failure) {
        Error::BadGrid(message) => Error::BadGrid(format!("{input}: {message}")),
        other => other,
    };

    let wanted = Wanted {
        route: args.route || args.explain || args.picture.is_some(),
        table: args.table,
    };
    let solving = target.solve(&source, wanted, RETRY_FOR.min(target.timeout));
    let mut solution = block_on(async { solving.await.map_err(failed) })?;

    let mut explanation = String::new();
    if let Some(route) = &solution.route {
        let journey = Journey::new(solution.min_health, route);
        if let Some(path) = &args.picture {
            let svg = picture::draw(&source, &journey).map_err(failed)?;
            fs::write(path, svg).map_err(cannot("write", path.display()))?;
        }
        if args.explain {
            explanation = explain::explain(&source, &journey).map_err(failed)?;
        }
    }
    if !args.route {
        solution.route = None;
    }
    print(|out| {
        if args.json {
            write_json(out, &solution)?;
        } else {
            write_text(out, &solution)?;
        }
        out.write_all(explanation.as_bytes())
    })
}

/// Tells a grid from a file. An existing file wins; a missing one must not be read as a bad grid.
fn interpret(argument: OsString) -> Result<Input, Error> {
    let text = match argument.to_str() {
        Some(text) if text != "-" && !Path::new(text).exists() => text,
        _ => return Ok(argument.into()),
    };
    let starts_with_letter = |text: &str| text.starts_with(char::is_alphabetic);
    let has_rows = text.contains(['[', '{', '(', '\n']);
    let is_option = text.starts_with('-') && starts_with_letter(text.trim_start_matches('-'));
    if is_option && !has_rows {
        return Err(Error::Usage(format!(
            "unknown option {text}; see dungeon solve --help"
        )));
    }
    let has_extension = text.rsplit_once('.').is_some_and(|(_, extension)| {
        starts_with_letter(extension) && extension.chars().all(char::is_alphanumeric)
    });
    let is_path = text.contains('/') || starts_with_letter(text);
    if has_extension || (is_path && !has_rows) {
        Ok(argument.into())
    } else {
        Ok(Input::Text(text.into()))
    }
}

fn check_picture(path: &Path, input: &Input) -> Result<(), Error> {
    let name = path.display();
    let extension = path.extension().unwrap_or_default();
    if !extension.eq_ignore_ascii_case("svg") {
        return Err(Error::Usage(format!("--picture {name} must end in .svg")));
    }
    if let Ok(existing) = fs::metadata(path) {
        input.protect_from((&existing).into(), name)?;
    }
    Ok(())
}

fn read_one(input: &Input, options: formats::Options) -> Result<Source, Error> {
    let mut reader = input.open(formats::Options {
        one_grid: true,
        ..options
    })?;
    let mut next = || reader.next().transpose().map_err(cannot("read", input));
    let bad = |error| Error::BadGrid(format!("{input}: {error}"));
    let first = next()?.ok_or_else(|| Error::BadGrid(format!("{input}: there is no grid")))?;
    let cells = first.grid.map_err(bad)?;
    if let Some(second) = next()? {
        second.grid.map_err(bad)?;
        return Err(Error::Usage(format!(
            "{input} holds several grids; use dungeon batch"
        )));
    }
    Ok(input.source(cells))
}

fn write_text(out: &mut impl Write, solution: &pb::Solution) -> io::Result<()> {
    writeln!(out, "{}", solution.min_health)?;
    if let Some(route) = &solution.route {
        // A grid of one room has no moves, and its line should not end in a space.
        let line = format!("route: {}", route.moves);
        writeln!(out, "{}", line.trim_end())?;
        writeln!(out, "health: {}", spaced(&route.health))?;
    }
    if let Some(table) = &solution.table {
        writeln!(out, "table:")?;
        for row in table_rows(table) {
            writeln!(out, "{}", spaced(row))?;
        }
    }
    Ok(())
}

fn spaced(numbers: &[i64]) -> String {
    let words: Vec<_> = numbers.iter().map(i64::to_string).collect();
    words.join(" ")
}

fn write_json(out: &mut impl Write, solution: &pb::Solution) -> io::Result<()> {
    #[derive(Serialize)]
    struct Answer<'a> {
        min_health: i64,
        #[serde(skip_serializing_if = "Option::is_none")]
        route: Option<&'a pb::Route>,
        #[serde(skip_serializing_if = "Option::is_none")]
        table: Option<Vec<&'a [i64]>>,
    }
    let answer = Answer {
        min_health: solution.min_health,
        route: solution.route.as_ref(),
        table: solution
            .table
            .as_ref()
            .map(|table| table_rows(table).collect()),
    };
    json_line(out, &answer)
}

fn table_rows(table: &pb::Table) -> impl Iterator<Item = &[i64]> {
    table.needs.chunks(table.cols as usize)
}
