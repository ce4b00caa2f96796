//! The log on standard error.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    env,
    io::{self, IsTerminal, Write},
    panic,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::json;
use tracing::{Level, error, field, level_filters::LevelFilter};
use tracing_subscriber::{
    EnvFilter,
    fmt::{
        format::Writer,
        time::{FormatTime, SystemTime},
    },
};

use super::log_queue::LogQueue;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    /// The format that was asked for, when the other flags cannot be read.
    pub fn despite_bad_flags() -> Self {
        let words: Vec<_> = env::args_os()
            .map(|word| word.to_string_lossy().into_owned())
            .collect();
        let line = words.join("=") + "=";
        let flag = line
            .rsplit_once("=--log-format=")
            .map(|(_, rest)| rest.starts_with("json="));
        let variable = || env::var_os("DUNGEON_LOG_FORMAT").is_some_and(|format| format == "json");
        if flag.unwrap_or_else(variable) {
            Self::Json
        } else {
            Self::Text
        }
    }

    /// A line that is written whatever `RUST_LOG` says.
    pub fn line(self, level: Level, message: &str) -> String {
        let mut timestamp = String::new();
        let _ = SystemTime.format_time(&mut Writer::new(&mut timestamp));
        match self {
            Self::Text if level == Level::ERROR => format!("error: {message}\n"),
            Self::Text => format!("warning: {message}\n"),
            Self::Json => {
                let level = level.as_str();
                format!(
                    "{}\n",
                    json!({"timestamp": timestamp, "level": level, "message": message})
                )
            }
        }
    }
}

pub fn install(format: LogFormat, queue: &Arc<LogQueue>) -> Result<(), String> {
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .from_env();
    let filter = filter.map_err(|error| format!("RUST_LOG: {error}"))?;
    // A word that is no level is taken for the name of a module, and hides all the others.
    let directives = filter.to_string();
    let covers_us = |directive: &str| {
        let target = directive.split(['=', '[', ':']).next().unwrap_or_default();
        target.parse::<LevelFilter>().is_ok() || env!("CARGO_CRATE_NAME").starts_with(target)
    };
    if !directives.split(',').any(covers_us) {
        let message = format!(
            "RUST_LOG={:?} hides the server's own log; expected a level such as info or debug",
            env::var("RUST_LOG").unwrap_or_default()
        );
        let _ = (&**queue).write(format.line(Level::WARN, &message).as_bytes());
    }
    let colour =
        io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(queue.clone())
        .with_ansi(colour)
        // They would go straight to standard error, which can block.
        .log_internal_errors(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
    panic::set_hook(Box::new(|panic| {
        let trace =
            Some(Backtrace::capture()).filter(|it| it.status() == BacktraceStatus::Captured);
        error!(
            panic = panic.to_string(),
            backtrace = trace.map(field::display),
            "panicked"
        );
    }));
    Ok(())
}

/// Limits how often something that callers can cause is logged.
pub struct Throttle {
    per_second: u32,
    second: Mutex<Second>,
}

struct Second {
    start: Instant,
    lines: u32,
}

impl Second {
    fn from_now() -> Self {
        Self {
            start: Instant::now(),
            lines: 0,
        }
    }
}

impl Throttle {
    pub fn per_second(per_second: u32) -> Self {
        Self {
            per_second,
            second: Mutex::new(Second::from_now()),
        }
    }

    pub fn admits(&self) -> bool {
        let mut second = self.second.lock();
        if second.start.elapsed() >= Duration::from_secs(1) {
            *second = Second::from_now();
        }
        second.lines += 1;
        second.lines <= self.per_second
    }
}
