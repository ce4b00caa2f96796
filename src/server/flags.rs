//! The flags of `dungeon-server`.

use std::{env, num::NonZeroUsize, time::Duration};

use bytesize::ByteSize;
use clap::{
    Arg, CommandFactory, FromArgMatches,
    builder::{TypedValueParser, ValueParser},
    value_parser,
};
use tracing::warn;

use super::{
    shutdown::Drain,
    telemetry::logs::LogFormat,
    tls::TlsFiles,
    transport::{Http2, ListenAddress},
};
use crate::{
    parse,
    service::Config,
    wire::{DEFAULT_ADDRESS, Limits, with_limits},
};

/// Serves the Dungeon Game over gRPC.
///
/// A SIZE is like 65536 or 16MiB, and a TIME like 500ms or 1m. RUST_LOG filters the log, and
/// OTEL_EXPORTER_OTLP_ENDPOINT turns on trace export.
#[derive(Debug, clap::Parser)]
#[command(name = "dungeon-server", version, mut_args = with_variable)]
pub struct Flags {
    /// Where to serve gRPC: HOST:PORT or unix:PATH. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
    pub(super) listen: ListenAddress,

    /// Where to serve /metrics, /livez and /readyz in plain HTTP [default: off]
    #[arg(long, value_name = "ADDRESS")]
    pub(super) admin_listen: Option<ListenAddress>,

    /// Threads for sockets, and as many for large grids [default: the CPUs allowed]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = value_parser!(u16).range(1..=1024).map(usize::from))]
    threads: Option<usize>,

    /// The form of the log on standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(super) log_format: LogFormat,

    /// Logs a unary call or an upload that takes longer than this
    #[arg(long, value_name = "TIME", default_value = "1s")]
    #[arg(value_parser = parse::duration)]
    pub(super) slow_call: Duration,

    /// Memory for messages and for solving them; at least twice --max-message-bytes
    #[arg(long, value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(Config::MEMORY_BUDGET))]
    #[arg(value_parser = parse::size::<1, { 1 << 40 }>, help_heading = "Admission")]
    pub(super) memory_budget: ByteSize,

    /// Calls open at once, health checks aside
    #[arg(long, value_name = "N", default_value = "512")]
    #[arg(value_parser = count(), help_heading = "Admission")]
    pub(super) max_calls: usize,

    /// Ends a call that holds memory while its client makes no progress [default: 60s]
    #[arg(long, value_name = "TIME")]
    #[arg(value_parser = parse::positive_duration, help_heading = "Admission")]
    stall_timeout: Option<Duration>,

    /// Connections open at once on the gRPC port
    #[arg(long, value_name = "N", default_value = "1024")]
    #[arg(value_parser = count(), help_heading = "Connections")]
    pub(super) max_connections: usize,

    #[command(flatten)]
    pub(super) http2: Http2,

    #[command(flatten)]
    pub(super) drain: Drain,

    #[command(flatten)]
    pub(super) tls: TlsFiles,

    #[command(flatten)]
    limits: LimitFlags,
}

macro_rules! limit_flags {
    ($(#[doc = $help:literal] $name:ident = $default:expr, at least $least:literal,)*) => {
        #[derive(Debug, clap::Args)]
        #[command(next_help_heading = "Limits")]
        struct LimitFlags {$(
            #[arg(long, help = $help.trim(), default_value_t = $default)]
            #[arg(value_name = unit(stringify!($name)))]
            #[arg(value_parser = limit::<$least>(stringify!($name)))]
            $name: u64,
        )*}

        impl LimitFlags {
            fn values(&self) -> Limits {
                Limits { $($name: self.$name,)* }
            }
        }
    };
}
with_limits!(limit_flags);

fn unit(limit: &str) -> &'static str {
    if limit.ends_with("_bytes") {
        "SIZE"
    } else {
        "N"
    }
}

/// A size can be no more than a message's prefix can declare.
fn limit<const LEAST: u64>(name: &str) -> ValueParser {
    match unit(name) {
        "SIZE" => parse::size::<LEAST, { u32::MAX as u64 }>
            .map(|size: ByteSize| size.0)
            .into(),
        _ => value_parser!(u64).range(LEAST..).into(),
    }
}

/// Every flag has a variable, such as `DUNGEON_MAX_CALLS` for `--max-calls`.
fn with_variable(flag: Arg) -> Arg {
    let name = format!("DUNGEON_{}", flag.get_id().as_str().to_uppercase());
    flag.env(&*name.leak())
}

fn count() -> impl TypedValueParser<Value = usize> {
    value_parser!(u32).range(1..).map(|count| count as usize)
}

impl Flags {
    /// The defaults, whatever the environment says. The one client is the process itself, which
    /// may be blocked or suspended for any length of time.
    pub(super) fn embedded() -> Self {
        let matches = Self::command()
            .mut_args(|flag| flag.env(None))
            .get_matches_from([""]);
        let mut flags = Self::from_arg_matches(&matches).expect("the defaults are valid");
        (flags.stall_timeout, flags.http2.keepalive_interval) = (Some(parse::YEAR), parse::YEAR);
        flags
    }

    pub(super) fn service(&self) -> Config {
        let defaults = Config::default();
        Config {
            limits: self.limits.values(),
            memory_budget: self.memory_budget.0,
            threads: self
                .threads
                .and_then(NonZeroUsize::new)
                .unwrap_or(defaults.threads),
            stall_timeout: self.stall_timeout.unwrap_or(defaults.stall_timeout),
            cites_flags: true,
        }
    }

    /// Kubernetes sets variables such as `DUNGEON_PORT` too, so only near misses get a warning.
    pub(super) fn warn_of_misspelt_variables() {
        let command = Self::command();
        let known = command
            .get_arguments()
            .filter_map(|flag| flag.get_env()?.to_str());
        let known: Vec<_> = known
            .filter_map(|name| name.strip_prefix("DUNGEON_"))
            .collect();
        for (variable, _) in env::vars_os() {
            let Some(name) = variable.to_str().and_then(|it| it.strip_prefix("DUNGEON_")) else {
                continue;
            };
            let likeness = |setting: &&str| {
                (strsim::jaro_winkler(&name.to_uppercase(), setting) * 100.0) as u32
            };
            let nearest = known
                .iter()
                .copied()
                .max_by_key(likeness)
                .filter(|it| likeness(it) >= 87);
            if let Some(nearest) = nearest.filter(|&nearest| nearest != name) {
                warn!(
                    ?variable,
                    "ignoring an unknown variable; did you mean DUNGEON_{nearest}?"
                );
            }
        }
    }

    /// Checks what no flag can check alone.
    pub(super) fn check(&self) -> Result<(), String> {
        let (budget, least) = (self.memory_budget.0, 2 * self.limits.max_message_bytes);
        if budget < least {
            return Err(format!(
                "--memory-budget is {budget} bytes; expected at least {least}, twice --max-message-bytes"
            ));
        }
        Ok(())
    }
}
