//! `dungeon load`: callers that each make one call after another, for a set time.

mod report;
mod sample;

use std::{
    num::{NonZeroU16, NonZeroU32},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tonic::Status;

use self::{
    report::Report,
    sample::{Form, Rpc, Sample},
};
use super::{
    block_on, connection,
    error::{Error, json_line, print, say},
    random,
};
use crate::client::{CallError, Client, Target, pushback};

/// Well under the 100 streams that servers and proxies commonly allow a connection.
const CALLERS_PER_CONNECTION: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// Which call to make
    #[arg(long, default_value = "solve")]
    call: Rpc,
    /// How solve and batch calls write their grids
    #[arg(long, default_value = "packed")]
    form: Form,
    /// The grids in each batch or stack call [default: as many as fill about 1 MiB, up to 1000]
    #[arg(long, value_name = "N")]
    grids_per_call: Option<NonZeroU32>,
    /// Mix shapes: draw each side from this size up to --size
    #[arg(long, value_name = "ROWSxCOLS")]
    min_size: Option<random::Size>,
    /// Ask for routes too
    #[arg(long)]
    route: bool,
    /// The calls under way at once
    #[arg(long, value_name = "N", default_value = "16")]
    concurrency: NonZeroU16,
    /// How long to keep calling
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = crate::parse::positive_duration)]
    duration: Duration,
    /// Print the report as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    grids: random::Args,
    #[command(flatten)]
    connection: connection::Args,
}

pub fn run(args: Args) -> Result<(), Error> {
    args.check()?;
    let target = args.connection.or_default_address()?;
    let samples = args.samples(random::RandomCells::new(&args.grids)?);
    let report = block_on(async { Ok(drive(&target, samples.leak(), &args).await) })?;
    let printed = print(|out| {
        if args.json {
            json_line(out, &report)
        } else {
            report.write(out)
        }
    });
    report.complaint().map_or(printed, |why| {
        Err(Error::Server(format!("{}: {why}", target.name)))
    })
}

async fn drive(target: &Target, samples: &'static [Sample], args: &Args) -> Report {
    let left_out = |name: &str, error: &_| say(format_args!("leaving out {name}: {error}"));
    let replicas = target.reachable(left_out).await;
    let callers = usize::from(args.concurrency.get());
    let connections = callers
        .div_ceil(CALLERS_PER_CONNECTION)
        .next_multiple_of(replicas.len());
    let clients: Vec<_> = replicas
        .into_iter()
        .cycle()
        .take(connections)
        .map(|it| Client::new(target, it))
        .collect();
    let report = Arc::new(Mutex::new(Report::default()));
    let (started, mut tasks) = (Instant::now(), JoinSet::new());
    for (caller, client) in (0..callers).zip(clients.into_iter().cycle()) {
        // The samples are dealt to the callers in turn.
        let hand = (caller..)
            .step_by(callers)
            .map(|nth| &samples[nth % samples.len()]);
        tasks.spawn(keep_calling(client, hand, report.clone()));
    }
    sleep(args.duration).await;
    // Calls still under way are cancelled with `tasks`, and count as nothing.
    let report = std::mem::take(&mut *report.lock());
    report.finish(started.elapsed())
}

async fn keep_calling(
    client: Client,
    samples: impl Iterator<Item = &Sample>,
    report: Arc<Mutex<Report>>,
) {
    for sample in samples {
        let started = Instant::now();
        // Other calls share the connection, so its progress says nothing about this one.
        let answers = timeout(client.timeout, sample.call(&client)).await;
        let silence = |_| Status::deadline_exceeded(CallError::Silence(client.timeout).to_string());
        match answers.map_err(silence).flatten() {
            Ok(answers) => {
                let (latency, wrong) = (started.elapsed(), sample.count_wrong(&answers));
                report.lock().answered(sample.grids(), wrong, latency);
            }
            Err(status) => {
                // Without a pause, callers would spin on a server that is down.
                let pause = || Duration::from_millis(fastrand::u64(20..100));
                let delay = pushback(&status).unwrap_or_else(pause);
                report.lock().unanswered(status);
                sleep(delay).await;
            }
        }
    }
}
