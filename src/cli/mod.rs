//! The commands of `dungeon`, and their output.

mod batch;
mod blocking;
mod connection;
mod console;
mod error;
mod generate;
mod input;
mod load;
mod random;
mod signals;
mod solve;
mod status;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, Parser};

use self::{console::print, error::Error};

const EXIT_CODES: &str = "Exit codes:
  0  every grid was solved
  1  every input was read, but some grid was bad
  2  wrong usage, or a file could not be read whole or written
  3  the server could not be reached, or failed";

/// The Dungeon Game: the least starting health that takes a knight across a grid
#[derive(Parser)]
#[command(name = "dungeon", version, after_help = EXIT_CODES, max_term_width = 100)]
enum Command {
    /// Solve one grid
    Solve(solve::Args),
    /// Solve many grids, into lines of JSON or scored Parquet
    Batch(batch::Args),
    /// Print a server's state; the exit code is 3 unless it is SERVING
    Health(connection::Args),
    /// Print a server's version, kernel and limits
    Info(connection::Args),
    /// Write random grids, the same ones for the same seed
    Generate(generate::Args),
    /// Drive a server, check every answer, and report rate and latency
    Load(load::Args),
    /// Write a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let command = crate::parse::command_line().unwrap_or_else(|error| error.exit());
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => error.report(),
    }
}

fn run(command: Command) -> Result<(), Error> {
    signals::stop_if_first_process()?;
    match command {
        Command::Solve(args) => solve::run(args),
        Command::Batch(args) => batch::run(args),
        Command::Health(args) => status::health(args),
        Command::Info(args) => status::info(args),
        Command::Generate(args) => generate::run(args),
        Command::Load(args) => load::run(args),
        Command::Completions { shell } => completions(shell),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<(), Error> {
    // clap_complete panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "dungeon", &mut script);
    print(|out| out.write_all(&script))
}

/// Runs a future on this thread, which may block: connections live on the runtime's workers.
fn block_on<T>(future: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(future);
    runtime.shutdown_background();
    outcome
}
