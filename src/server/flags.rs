//! The flags of `dungeon-server`.

use std::{env, num::NonZeroUsize, time::Duration};

use bytesize::ByteSize;
use clap::{Arg, CommandFactory, FromArgMatches, builder::TypedValueParser, value_parser};
use tracing::warn;

use super::{listener::ListenAddress, shutdown::Drain, telemetry::logs::LogFormat, tls::TlsFiles};
use crate::{
    parse,
    service::Config,
    wire::{DEFAULT_ADDRESS, Limits},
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

    /// Logs a call that takes longer than this. For a batch, only the server's own time counts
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
    pub(super) connections: ConnectionFlags,

    #[command(flatten)]
    pub(super) drain: Drain,

    #[command(flatten)]
    pub(super) tls: TlsFiles,

    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Connections")]
pub struct ConnectionFlags {
    /// Sends GOAWAY at this age; open calls go on [default: off]
    #[arg(long, value_name = "TIME")]
    #[arg(value_parser = parse::positive_duration)]
    pub max_connection_age: Option<Duration>,

    /// Ends the calls that are still open this long after that GOAWAY [default: off]
    #[arg(long, value_name = "TIME", requires = "max_connection_age")]
    #[arg(value_parser = parse::duration)]
    pub max_connection_age_grace: Option<Duration>,

    /// Time for the TLS handshake and the HTTP/2 preface together
    #[arg(long, value_name = "TIME", default_value = "10s")]
    #[arg(value_parser = parse::positive_duration)]
    pub handshake_timeout: Duration,

    /// How long a client may be silent before it is pinged
    #[arg(long, value_name = "TIME", default_value = "60s")]
    #[arg(value_parser = parse::positive_duration)]
    pub keepalive_interval: Duration,

    /// Closes a connection that stays silent this long after a ping
    #[arg(long, value_name = "TIME", default_value = "20s")]
    #[arg(value_parser = parse::positive_duration)]
    pub keepalive_timeout: Duration,

    /// What a call may send in one round trip; raise it for distant clients
    #[arg(long, value_name = "SIZE", default_value = "512KiB")]
    #[arg(value_parser = parse::size::<{ 64 << 10 }, { 16 << 20 }>)]
    pub stream_window: ByteSize,
}

impl ConnectionFlags {
    /// How long after a connection opens its calls are ended.
    pub fn lifetime(&self) -> Option<Duration> {
        Some(self.max_connection_age? + self.max_connection_age_grace?)
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
struct LimitFlags {
    /// Size of a request message, before and after decompression
    #[arg(long, value_name = "SIZE", default_value_t = Limits::DEFAULTS.max_message_bytes)]
    #[arg(value_parser = size::<1>())]
    max_message_bytes: u64,

    /// Items in one batch message
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULTS.max_items_per_message)]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    max_items_per_message: u64,

    /// Size of an item's id
    #[arg(long, value_name = "SIZE", default_value_t = Limits::DEFAULTS.max_id_bytes)]
    #[arg(value_parser = size::<0>())]
    max_id_bytes: u64,

    /// Width of a grid
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULTS.max_cols)]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    max_cols: u64,

    /// Grids in one stack
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULTS.max_stack_grids)]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    max_stack_grids: u64,

    /// Rooms on a route, which are rows + cols - 1
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULTS.max_route_rooms)]
    max_route_rooms: u64,

    /// Cells of a grid whose route is asked for
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULTS.max_route_cells)]
    max_route_cells: u64,

    /// Cells of a grid whose table is asked for
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULTS.max_table_cells)]
    max_table_cells: u64,

    /// Moves of all the routes of one stack
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULTS.max_stack_moves)]
    max_stack_moves: u64,
}

impl LimitFlags {
    fn values(&self) -> Limits {
        Limits {
            max_message_bytes: self.max_message_bytes,
            max_items_per_message: self.max_items_per_message,
            max_id_bytes: self.max_id_bytes,
            max_cols: self.max_cols,
            max_stack_grids: self.max_stack_grids,
            max_route_rooms: self.max_route_rooms,
            max_route_cells: self.max_route_cells,
            max_table_cells: self.max_table_cells,
            max_stack_moves: self.max_stack_moves,
        }
    }
}

/// A size can be no more than a message's prefix can declare.
fn size<const LEAST: u64>() -> impl TypedValueParser<Value = u64> {
    parse::size::<LEAST, { u32::MAX as u64 }>.map(|size: ByteSize| size.0)
}

/// Every flag has a variable, such as `DUNGEON_MAX_CALLS` for `--max-calls`.
fn with_variable(flag: Arg) -> Arg {
    let name = format!("DUNGEON_{}", flag.get_id().as_str().to_uppercase());
    // clap takes only names that last as long as the program.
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
        flags.stall_timeout = Some(parse::YEAR);
        flags.connections.keepalive_interval = parse::YEAR;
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
        let budget = self.memory_budget.0;
        let least = 2 * self.limits.max_message_bytes;
        if budget < least {
            return Err(format!(
                "--memory-budget is {budget} bytes; expected at least {least}, twice --max-message-bytes"
            ));
        }
        Ok(())
    }
}
