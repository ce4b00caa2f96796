//! The life of the `dungeon-server` process, from its flags to its exit code.

use std::{
    io,
    num::NonZeroUsize,
    panic::{AssertUnwindSafe, catch_unwind},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use tokio::runtime::{Builder, Runtime};
use tracing::{Level, info};

use super::{
    Flags, Server, admin,
    listener::{ListenAddress, Listener},
    resources, signals,
    telemetry::{
        exporter::Exporter,
        log_queue::LogQueue,
        logs::{self, LogFormat},
    },
    tls::Tls,
};
use crate::parse;

#[derive(Debug, thiserror::Error)]
enum Fatal {
    #[error("{0}")]
    BadSetting(String),
    #[error("cannot listen on {0}: {1}")]
    Bind(ListenAddress, io::Error),
    #[error("cannot start: {0}")]
    Start(#[from] io::Error),
    #[error("stopped by a second signal, without finishing the drain")]
    Interrupted,
    #[error("stopped by a bug, which the log describes")]
    Panic,
}

pub fn main() -> ExitCode {
    let flags = parse::command_line::<Flags>();
    let format = flags
        .as_ref()
        .map_or_else(|_| LogFormat::despite_bad_flags(), |it| it.log_format);
    let log = LogQueue::start();
    let outcome = match flags {
        Ok(flags) => {
            catch_unwind(AssertUnwindSafe(|| run(flags, &log))).unwrap_or(Err(Fatal::Panic))
        }
        Err(error) if format == LogFormat::Text || !error.use_stderr() => error.exit(),
        Err(error) => Err(Fatal::BadSetting(
            error.to_string().trim().replacen("error: ", "", 1),
        )),
    };
    let last_line = outcome
        .as_ref()
        .err()
        .map(|fatal| format.line(Level::ERROR, &fatal.to_string()));
    log.flush(last_line.unwrap_or_default());
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Fatal::BadSetting(_)) => ExitCode::from(2),
        Err(_) => ExitCode::FAILURE,
    }
}

fn run(flags: Flags, log: &Arc<LogQueue>) -> Result<(), Fatal> {
    flags.check().map_err(Fatal::BadSetting)?;
    logs::install(flags.log_format, log).map_err(Fatal::BadSetting)?;
    Flags::warn_of_misspelt_variables();
    let runtime = runtime(flags.service().threads)?;
    let outcome = runtime.block_on(serve(flags, log));
    // Whatever is still running has had its time.
    runtime.shutdown_background();
    outcome
}

fn runtime(threads: NonZeroUsize) -> io::Result<Runtime> {
    // With no other thread to steal from, the simpler scheduler is the faster.
    let is_alone = threads == NonZeroUsize::MIN;
    let mut runtime = if is_alone {
        Builder::new_current_thread()
    } else {
        Builder::new_multi_thread()
    };
    // A worker thread keeps its memory until it ends.
    runtime.thread_keep_alive(Duration::from_secs(2));
    runtime.worker_threads(threads.get()).enable_all().build()
}

async fn serve(mut flags: Flags, log: &LogQueue) -> Result<(), Fatal> {
    let traces = Exporter::from_environment();
    let bound = resources::memory_bound(&flags) as usize;
    flags.max_connections = resources::make_room_for_connections(flags.max_connections);

    let server = Server::new(&flags, traces.as_ref().map(Exporter::tracer));
    let not_serving = server.shutdown.not_serving.clone();
    let second_signal = signals::listen(not_serving.clone())?;
    let metrics = &server.telemetry.metrics;
    let tls = Tls::watch(&flags.tls, &metrics.registry).map_err(Fatal::BadSetting)?;
    metrics.gauge(
        "dungeon_memory_bound_bytes",
        "The most resident memory.",
        move || bound,
    );
    metrics
        .registry
        .register(Box::new(log.dropped.clone()))
        .expect("the names are distinct");
    tokio::spawn(resources::return_freed_memory(
        server.dungeon.clone(),
        flags.memory_budget,
    ));

    let listener = bind(&flags.listen).await?;
    if let Some(address) = &flags.admin_listen {
        tokio::spawn(admin::serve(
            bind(address).await?,
            metrics.registry.clone(),
            not_serving,
        ));
    }

    let serving = async {
        // In a task, so that accepting runs beside the connections that it starts.
        let served = tokio::spawn(server.serve(listener, tls)).await;
        if let Some(traces) = traces {
            traces.flush().await;
        }
        info!("stopped");
        served.map_err(|_| Fatal::Panic)
    };
    tokio::select! {
        outcome = serving => outcome,
        () = second_signal => Err(Fatal::Interrupted),
    }
}

async fn bind(address: &ListenAddress) -> Result<Listener, Fatal> {
    Listener::bind(address)
        .await
        .map_err(|error| Fatal::Bind(address.clone(), error))
}
