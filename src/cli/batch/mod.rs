//! `dungeon batch`: other threads read grids while this one has them solved.
//!
//! A job chooses its [`destination`] and lists its [`inputs`]. Then [`json_lines`] or [`scored`]
//! prepares the output, [`solving`] fills it, and the [`summary`] gives the exit code.

mod destination;
mod input_folder;
mod inputs;
mod json_lines;
mod logged_table;
mod partial_file;
mod partition;
mod progress;
mod read_ahead;
mod reading;
mod resume;
mod scored;
mod solving;
mod summary;

use std::{path::PathBuf, time::Duration};

use glob::Pattern;

use self::{
    destination::{Destination, IfExists},
    inputs::JobInput,
    solving::Solver,
};
use super::{
    connection,
    error::Error,
    input::{self, Input},
};
use crate::formats;

#[derive(clap::Args)]
pub struct Args {
    /// Files of grids, folders of such files, or - for standard input
    #[arg(required = true, value_name = "INPUT", value_hint = clap::ValueHint::AnyPath)]
    inputs: Vec<Input>,
    /// In a folder, read only the files whose names match, such as '*.parquet'; may be repeated
    #[arg(long, value_name = "GLOB")]
    include: Vec<Pattern>,
    /// Also give each route
    #[arg(long)]
    route: bool,
    /// Give every line of JSON the same keys, none nested, as data frames need
    #[arg(long)]
    flat: bool,
    /// Give up after this long without an answer from the server
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = crate::parse::duration)]
    retry_for: Duration,
    /// Write here. NAME.parquet gets the Parquet input with its answers added, FOLDER/ gets such a
    /// file for each input, and another name gets JSON Lines
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Keep what is already done in the output, or start it if there is none
    #[arg(long, requires = "output", conflicts_with = "overwrite")]
    resume: bool,
    /// Replace the output if it exists
    #[arg(long, requires = "output")]
    overwrite: bool,
    #[command(flatten)]
    reading: input::Args,
    #[command(flatten)]
    connection: connection::Args,
}

/// All that decides a job's output.
struct Spec {
    inputs: Vec<JobInput>,
    include: Vec<Pattern>,
    options: formats::Options,
    route: bool,
    flat: bool,
}

pub fn run(args: Args) -> Result<(), Error> {
    let solver = Solver::new(args.connection.or_embedded()?, args.retry_for, args.route);
    let if_exists = if args.resume {
        IfExists::Resume
    } else if args.overwrite {
        IfExists::Overwrite
    } else {
        IfExists::Refuse
    };
    let destination = Destination::choose(args.output.as_deref(), if_exists)?;
    if let Destination::ScoredFile(path) = destination {
        scored::check_one_file(&args.inputs, path)?;
    }

    let options = args.reading.options();
    let search = input_folder::Search::new(&args.include, args.output.as_deref());
    let spec = Spec {
        inputs: inputs::list(args.inputs, &search, options.columns.id_name())?,
        include: args.include,
        options,
        route: args.route,
        flat: args.flat,
    };
    let summary = match destination {
        Destination::JsonLines(path) => json_lines::run(spec, path, if_exists, &solver)?,
        Destination::ScoredFile(path) => scored::to_file(spec, path, if_exists, &solver)?,
        Destination::ScoredFolder(path) => scored::to_folder(spec, path, if_exists, &solver)?,
    };
    summary.report()
}
