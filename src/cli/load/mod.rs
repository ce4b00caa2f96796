//! `dungeon load`: callers that each make one call after another, for a set time.

mod report;
mod sample;
mod workload;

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
    sample::{Rpc, Sample},
    workload::Form,
};
use super::{
    block_on, connection,
    console::{json_line, print, say},
    error::Error,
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
    let report = block_on(async { Ok(drive(&target, samples.into(), &args).await) })?;
    let printed = print(|out| {
        if args.json {
            json_line(out, &report)
        } else {
            report.write(out)
        }
    });
    match report.complaint() {
        Some(why) => Err(Error::Server(format!("{}: {why}", target.name))),
        None => printed,
    }
}

async fn drive(target: &Target, samples: Arc<[Sample]>, args: &Args) -> Report {
    let callers = usize::from(args.concurrency.get());
    let clients = connect(target, callers).await;
    let report = Arc::new(Mutex::new(Report::default()));
    let started = Instant::now();
    let mut tasks = JoinSet::new();
    for number in 0..callers {
        let client = clients[number % clients.len()].clone();
        let samples = samples.clone();
        let report = report.clone();
        tasks.spawn(async move {
            // The samples are dealt to the callers in turn.
            for turn in (number..).step_by(callers) {
                call(&client, &samples[turn % samples.len()], &report).await;
            }
        });
    }
    sleep(args.duration).await;
    // Calls still under way are cancelled with `tasks`, and count as nothing.
    let report = std::mem::take(&mut *report.lock());
    report.finish(started.elapsed())
}

/// Enough connections for the callers, and as many to each replica.
async fn connect(target: &Target, callers: usize) -> Vec<Client> {
    let left_out = |name: &str, error: &_| say(format_args!("leaving out {name}: {error}"));
    let replicas = target.reachable(left_out).await;
    let connections = callers
        .div_ceil(CALLERS_PER_CONNECTION)
        .next_multiple_of(replicas.len());
    replicas
        .into_iter()
        .cycle()
        .take(connections)
        .map(|replica| Client::new(target, replica))
        .collect()
}

/// Makes one call, and adds it to the report.
async fn call(client: &Client, sample: &Sample, report: &Mutex<Report>) {
    let started = Instant::now();
    // Other calls share the connection, so its progress says nothing about this one.
    let answers = match timeout(client.timeout, sample.send(client)).await {
        Ok(answers) => answers,
        Err(_) => {
            let silence = CallError::Silence(client.timeout);
            Err(Status::deadline_exceeded(silence.to_string()))
        }
    };
    match answers {
        Ok(answers) => {
            let latency = started.elapsed();
            let wrong = sample.count_wrong(&answers);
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
