//! The progress bar and the closing summary, which only a terminal gets.

use std::{
    fmt::Display,
    io::{self, IsTerminal},
    time::Duration,
};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use super::{LineCount, Output, Part};
use crate::cli::{error::say, input::Input};

pub struct Progress {
    /// Counts bytes of input, since the number of grids is not known beforehand.
    bar: ProgressBar,
    /// Whether the results go to a terminal too, where the bar must make way for them.
    in_the_way: bool,
    grids: u64,
    bytes_read: u64,
}

impl Progress {
    pub fn new(parts: &[Part], output: &Output) -> Self {
        let reads_stdin = parts.iter().any(|part| matches!(part.input, Input::Stdin));
        let typed = reads_stdin && io::stdin().is_terminal();
        let input_bytes: Option<u64> = parts.iter().map(|part| Some(part.stamp?.length)).sum();
        let (bar, template) = match input_bytes {
            _ if typed || !io::stderr().is_terminal() => (ProgressBar::hidden(), ""),
            Some(bytes) => (
                ProgressBar::new(bytes),
                "{wide_bar} {percent}%  {msg}  {eta} left",
            ),
            None => (ProgressBar::no_length(), "{spinner} {msg}"),
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(200));
        let in_the_way = output.file.is_terminal();
        Self {
            bar,
            in_the_way,
            grids: 0,
            bytes_read: 0,
        }
    }

    pub fn count(&mut self, bytes_read: u64) {
        if self.grids == 0 {
            // What a resumed job skipped says nothing of the time left.
            self.bar.set_position(bytes_read);
            self.bar.reset_eta();
        }
        self.grids += 1;
        self.bytes_read = bytes_read.max(self.bytes_read);
    }

    /// Brings the bar up to date, and keeps it off the lines that `write` writes.
    pub fn around<T>(&self, write: impl FnOnce() -> T) -> T {
        if self.bar.is_hidden() {
            return write();
        }
        self.bar.set_position(self.bytes_read);
        self.bar.set_message(format!(
            "{} grids, {}/s",
            HumanCount(self.grids),
            self.rate()
        ));
        if self.in_the_way {
            self.bar.suspend(write)
        } else {
            write()
        }
    }

    pub fn say(&self, message: impl Display) {
        self.bar.suspend(|| say(message));
    }

    pub fn finish(self, LineCount { lines, errors }: LineCount) {
        self.bar.finish_and_clear();
        if io::stderr().is_terminal() {
            let (solved, bad) = (HumanCount(lines - errors), HumanCount(errors));
            let (elapsed, rate) = (self.bar.elapsed(), self.rate());
            say(format_args!(
                "{solved} solved, {bad} bad, in {elapsed:.1?} at {rate} grids/s"
            ));
        }
    }

    fn rate(&self) -> HumanCount {
        HumanCount((self.grids as f64 / self.bar.elapsed().as_secs_f64()) as u64)
    }
}
