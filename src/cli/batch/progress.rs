//! The progress bar and the closing figures, which only a terminal gets.

use std::{
    fmt::Display,
    io::{self, IsTerminal},
    time::Duration,
};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use super::JobInput;
use crate::cli::{console::say, input::Input};

pub struct Progress {
    /// Counts bytes of input, since the number of grids is not known beforehand.
    bar: ProgressBar,
    /// The grids of this run, without those that a resumed job kept.
    grids: u64,
    bytes_read: u64,
}

impl Progress {
    pub fn new(inputs: &[JobInput]) -> Self {
        let reads_stdin = inputs.iter().any(|it| matches!(it.input, Input::Stdin));
        let is_typed = reads_stdin && io::stdin().is_terminal();
        let input_bytes: Option<u64> = inputs.iter().map(|it| Some(it.stamp?.length)).sum();
        let bar = if is_typed || !io::stderr().is_terminal() {
            ProgressBar::hidden()
        } else if let Some(bytes) = input_bytes {
            ProgressBar::new(bytes).with_style(style("{wide_bar} {percent}%  {msg}  {eta} left"))
        } else {
            ProgressBar::no_length().with_style(style("{spinner} {msg}"))
        };
        bar.enable_steady_tick(Duration::from_millis(200));
        Self {
            bar: bar.with_finish(ProgressFinish::AndClear),
            grids: 0,
            bytes_read: 0,
        }
    }

    pub fn count_grid(&mut self, bytes_read: u64) {
        if self.grids == 0 {
            // What a resumed job skipped says nothing of the time left.
            self.bar.set_position(bytes_read);
            self.bar.reset_eta();
        }
        self.grids += 1;
        self.bytes_read = bytes_read.max(self.bytes_read);
    }

    pub fn update(&self) {
        if !self.bar.is_hidden() {
            let grids = HumanCount(self.grids);
            self.bar.set_position(self.bytes_read);
            self.bar
                .set_message(format!("{grids} grids, {}/s", self.rate()));
        }
    }

    /// Keeps the bar off the lines that `write` writes to the terminal.
    pub fn suspend<T>(&self, write: impl FnOnce() -> T) -> T {
        self.bar.suspend(write)
    }

    pub fn say(&self, message: impl Display) {
        self.suspend(|| say(message));
    }

    pub fn finish(self, grids: u64, bad_grids: u64) {
        self.bar.finish_and_clear();
        if io::stderr().is_terminal() {
            say(format_args!(
                "{} solved, {} bad, in {:.1?} at {} grids/s",
                HumanCount(grids - bad_grids),
                HumanCount(bad_grids),
                self.bar.elapsed(),
                self.rate()
            ));
        }
    }

    fn rate(&self) -> HumanCount {
        HumanCount((self.grids as f64 / self.bar.elapsed().as_secs_f64()) as u64)
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}
