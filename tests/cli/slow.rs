//! Neither a slow link nor a queue is a silent server, and a silent server is still noticed.

use std::{io::Write, time::Duration};

use dungeon_solver::{
    client::{
        Address, AddressList, CallError, Rejection, Source, Target, Wanted,
        batch::{self, Job, Sink, inbox},
    },
    solver::{CellType, GridBuf},
    wire::pb,
};
use rustix::process::Signal;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    common::{Authority, Server, wait_for},
    mock::{self, Fault},
    proxy::Proxy,
    relay::{Mishap, Relay},
    support::*,
};

/// Well under the time that each transfer here takes.
const TIMEOUT: [&str; 2] = ["--timeout", "3s"];

/// Runs a command through a slow link, and holds it to one connection, so to one attempt.
fn through(link: Mishap, server: &Server, args: &[&str], grids: &[Grid]) -> String {
    let relay = Relay::start(Some(&server.address), &[link]);
    let args = [args, &["-", "--server", &relay.address], &TIMEOUT].concat();
    let output = piped(&args, &jsonl(grids)).quiet();
    assert_eq!(relay.connections(), 1);
    output
}

#[test]
fn an_upload_that_outlasts_the_keepalive_in_the_kernels_buffer_is_not_cut() {
    // With this window the server says nothing until the end.
    let server = Server::start(&["--stream-window", "16MiB"]);
    let grids = grids(1, 1400, 1400);
    let output = through(
        Mishap::SlowRequests(170_000),
        &server,
        &["solve", "--json"],
        &grids,
    );
    assert_eq!(parse(&output), [solution(&grids[0], false)]);
}

#[test]
fn a_slow_upload_in_bands_is_not_cut() {
    let authority = Authority::new("ours");
    let identity = authority.issue("server");
    let server = Server::start_with_tls(&identity, &["--max-message-bytes", "1MiB"]);
    let args = ["solve", "--json", "--ca-cert", &authority.cert];
    let grids = grids(1, 1000, 1000);
    let output = through(Mishap::SlowRequests(400_000), &server, &args, &grids);
    assert_eq!(parse(&output), [solution(&grids[0], false)]);
}

#[test]
fn a_slow_upload_in_a_batch_is_not_cut() {
    let server = Server::start(&[]);
    let grids = grids(1, 1000, 1000);
    let output = through(Mishap::SlowRequests(400_000), &server, &["batch"], &grids);
    assert_answers(&output, &grids, false);
}

#[test]
fn a_slow_download_is_not_cut() {
    let server = Server::start(&[]);
    let grids = [vec![vec![-100; 90_000]]];
    let link = Mishap::SlowReplies(80_000);
    assert_answers(
        &through(link, &server, &["batch", "--route"], &grids),
        &grids,
        true,
    );
    let output = through(link, &server, &["solve", "--json", "--route"], &grids);
    assert_eq!(parse(&output), [solution(&grids[0], true)]);
}

#[test]
fn a_frozen_server_is_noticed_however_long_the_timeout() {
    let server = Server::start(&[]);
    server.signal(Signal::STOP);
    dungeon(&["info", "--server", &server.address, "--timeout", "1h"]).fails(3, "keepalive");
}

#[test]
fn input_that_trickles_in_does_not_hide_a_frozen_server() {
    let server = Server::start(&[]);
    let args = batch_args(&server.address, "0s");
    let mut batch = Running::start(&[&args[..], &TIMEOUT].concat());
    batch.feed("[[1]]\n");
    batch.lines(1);
    server.signal(Signal::STOP);
    let mut input = batch.child.stdin.take().unwrap();
    wait_for("the batch to give up", || input.write_all(b"[[1]]\n").err());
    batch.finish().fails(3, "no answer in 3s");
}

#[test]
fn a_frozen_server_is_left_at_the_timeout_even_behind_a_proxy_that_answers_pings() {
    for is_proxied in [false, true] {
        let (first, second) = (Server::start(&[]), Server::start(&[]));
        let proxy = Proxy::start(&first.address, usize::MAX);
        let address = if is_proxied {
            &proxy.address
        } else {
            &first.address
        };
        let relay = Relay::start(Some(address), &[]);
        let args = ["batch", "-", "--retry-for=1h", "--server", &relay.address];
        let mut batch = Running::start(&[&args[..], &TIMEOUT].concat());
        batch.feed("[[1]]\n");
        batch.lines(1);
        first.signal(Signal::STOP);
        relay.point_at(Some(&second.address));
        batch.feed_and_close("[[-6]]\n");
        assert_eq!(batch.finish().quiet(), "{\"index\":1,\"min_health\":7}\n");
    }
}

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

fn in_process(connect: fn() -> tokio::io::DuplexStream, timeout: Duration) -> Target {
    Target::new(
        &AddressList(vec![Address::InProcess(connect)]),
        None,
        Default::default(),
        timeout,
    )
}

fn one_room() -> Source {
    Source::Memory(GridBuf::packed(1, 1, CellType::I8, vec![0]).unwrap().into())
}

#[tokio::test(start_paused = true)]
async fn a_server_that_answers_only_pings_gets_the_whole_timeout_and_no_more() {
    let target = in_process(|| mock::in_process(Fault::NeverAnswers), HOUR);
    let wanted = Wanted {
        route: false,
        table: false,
    };
    let start = Instant::now();
    let solved = timeout(2 * HOUR, target.solve(&one_room(), wanted, HOUR))
        .await
        .unwrap();
    assert!(
        matches!(solved, Err(CallError::Silence(HOUR))),
        "{solved:?}"
    );
    assert_eq!(start.elapsed().as_secs(), HOUR.as_secs());
}

#[derive(Default)]
struct Labels {
    answered: Vec<u32>,
    outages: Vec<String>,
}

impl Sink<u32> for Labels {
    fn put(&mut self, label: u32, outcome: Result<pb::Solution, Rejection>) -> std::io::Result<()> {
        outcome.unwrap();
        self.answered.push(label);
        Ok(())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }

    fn retrying(&mut self, error: &CallError) {
        self.outages.push(error.to_string());
    }

    fn name(&self, label: &u32) -> String {
        label.to_string()
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_our_own_input_is_not_the_servers_silence() {
    let target = in_process(|| mock::in_process(Fault::None), Duration::from_secs(1));
    let ((jobs, inbox), mut labels) = (inbox::channel(), Labels::default());
    tokio::spawn(async move {
        for label in 0..3 {
            jobs.send(Job::new(label, 0, Ok(one_room())), 1);
            sleep(HOUR).await;
        }
    });
    batch::run(&target, false, Duration::ZERO, inbox, &mut labels)
        .await
        .unwrap();
    assert_eq!(labels.answered, [0, 1, 2]);
    assert!(labels.outages.is_empty(), "{:?}", labels.outages);
}

/// Runs a batch of one grid, and gives its outcome and the whole seconds that it took.
async fn batch_of_one(target: &Target, retry_for: Duration) -> (Result<(), CallError>, u64) {
    let (jobs, inbox) = inbox::channel();
    jobs.send(Job::new(0, 0, Ok(one_room())), 1);
    drop(jobs);
    let start = Instant::now();
    let outcome = batch::run(target, false, retry_for, inbox, &mut Labels::default()).await;
    (outcome, start.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_queued_on_a_live_server_keeps_its_place() {
    const QUEUE: Fault = Fault::Queues(Duration::from_secs(50));
    for timeout in [SECOND, 30 * SECOND] {
        let target = in_process(|| mock::in_process(QUEUE), timeout);
        let (outcome, seconds) = batch_of_one(&target, 60 * SECOND).await;
        outcome.unwrap();
        // A call that was sent again would have joined the back of the queue.
        assert_eq!(seconds, 50);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_stays_queued_until_its_time_is_up_is_sent_once_more() {
    let target = in_process(|| mock::in_process(Fault::NeverAnswers), 30 * SECOND);
    let (outcome, seconds) = batch_of_one(&target, 60 * SECOND).await;
    assert!(outcome.unwrap_err().to_string().contains("no answer in"));
    assert_eq!(seconds, 60 + 30);
}
