//! A batch gives each grid exactly one line, in order, whatever befalls its server.

use std::{
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use crate::{
    common::{Server, wait_for},
    mock::{Fault, Mock},
    proxy::Proxy,
    relay::{Mishap::*, Relay},
    support::*,
};

fn sevens(count: usize) -> String {
    (0..count)
        .map(|index| format!("{{\"index\":{index},\"min_health\":7}}\n"))
        .collect()
}

#[test]
fn connections_cut_in_the_middle_of_messages_lose_nothing() {
    let server = Server::start(&[]);
    let cuts = [
        CutRequests(30),
        CutRequests(50_001),
        CutReplies(40_003),
        CutReplies(200_007),
    ];
    let relay = Relay::start(Some(&server.address), &cuts);
    let grids = grids(10_000, 8, 8);
    let ran = piped(
        &["batch", "-", "--route", "--server", &relay.address],
        &jsonl(&grids),
    );
    assert_answers(&ran.exits(0), &grids, true);
    assert_eq!(relay.connections(), cuts.len() + 1);
}

#[test]
fn a_job_that_outlives_its_connections_loses_nothing() {
    let server = Server::start(&[
        "--max-connection-age=300ms",
        "--max-connection-age-grace=100ms",
    ]);
    let relay = Relay::start(Some(&server.address), &[]);
    let mut batch = Running::start(&["batch", "-", "--server", &relay.address]);
    let mut fed = 0;
    let mut output = String::new();
    // The age alone would let the stream go on. Only a cut makes the job leave its connection.
    wait_for("three cuts", || {
        batch.feed(
            &(fed..fed + 500)
                .map(|n| format!("[[-{n}]]\n"))
                .collect::<String>(),
        );
        fed += 500;
        output += &batch.lines(if fed == 500 { 1 } else { 500 });
        (relay.connections() > 3).then_some(())
    });
    let lines = parse(&(output + &batch.finish().exits(0)));
    assert_eq!(lines.len(), fed);
    assert!(
        lines
            .iter()
            .enumerate()
            .all(|(n, it)| it["index"] == n && it["min_health"] == n + 1)
    );
}

#[test]
fn bad_lines_keep_their_places_across_cuts() {
    let server = Server::start(&["--max-items-per-message", "50"]);
    let relay = Relay::start(Some(&server.address), &[CutReplies(3000); 5]);
    let line = |n: usize| {
        if n % 7 < 3 {
            "[[]]\n".into()
        } else {
            format!("[[-{n}]]\n")
        }
    };
    let input: String = (0..5000).map(line).collect();
    let output = parse(&piped(&["batch", "-", "--server", &relay.address], &input).exits(1));
    assert_eq!((output.len(), relay.connections()), (5000, 6));
    for (n, line) in output.iter().enumerate() {
        let number = if n % 7 < 3 {
            &line["error"]["line"]
        } else {
            &line["min_health"]
        };
        assert!(line["index"] == n && *number == n + 1, "{line}");
    }
}

#[test]
fn a_server_that_is_killed_or_drained_may_come_back_with_lower_limits() {
    for signal in [Signal::KILL, Signal::TERM] {
        let mut old = Server::start(&["--drain-timeout", "500ms"]);
        let relay = Relay::start(Some(&old.address), &[]);
        let grids = [grids(3000, 6, 6), grids(3, 40, 40), grids(3000, 6, 6)].concat();
        let input = jsonl(&grids);
        let (start, rest) = input.split_at(20_000);

        let mut batch = Running::start(&["batch", "-", "--server", &relay.address]);
        batch.feed(start);
        let first = batch.lines(50);
        relay.point_at(None);
        old.signal(signal);
        old.wait();
        batch.feed_and_close(rest);
        let finishing = thread::spawn(|| batch.finish());
        wait_for("retries", || (relay.connections() > 3).then_some(()));
        let new = Server::start(&[
            "--max-message-bytes",
            "2000",
            "--max-items-per-message",
            "9",
        ]);
        relay.point_at(Some(&new.address));

        let ran = finishing.join().unwrap();
        assert_eq!(
            ran.stderr.matches("retrying after").count(),
            1,
            "{}",
            ran.stderr
        );
        assert_answers(&(first + &ran.exits(0)), &grids, false);
    }
}

#[test]
fn a_call_ended_for_our_own_blocked_output_is_retried_with_no_time_to_retry() {
    let server = Server::start(&["--stall-timeout", "1s"]);
    let grids = [grids(1, 1, 1), vec![vec![vec![127; 20_000]]; 50]].concat();
    let input = jsonl(&grids);
    let (start, rest) = input.split_at(1000);
    let mut batch = Running::start(&[
        "batch",
        "-",
        "--route",
        "--retry-for",
        "0s",
        "--server",
        &server.address,
    ]);
    batch.feed(start);
    let first = batch.lines(1);
    // The work piles up first, so that far more is answered than the pipe and the window hold.
    server.signal(Signal::STOP);
    batch.feed(rest);
    server.signal(Signal::CONT);
    server.log_line("STALLED");
    assert_answers(&(first + &batch.finish().exits(0)), &grids, true);
}

fn batch_with_one_retry(relay: &Relay) -> Running {
    Running::start(&batch_args(&relay.address, "0s"))
}

#[test]
fn an_idle_call_that_the_server_ends_does_not_use_up_the_one_retry() {
    let mock = Mock::start(Fault::EndsIdleCalls);
    // Every other connection breaks at once.
    let mishaps = [CutRequests(u64::MAX), CutRequests(0)].repeat(3);
    let relay = Relay::start(Some(&mock.address), &mishaps);
    let mut batch = batch_with_one_retry(&relay);
    let mut output = String::new();
    for closed in [1, 3, 5] {
        batch.feed("[[1]]\n");
        output += &batch.lines(1);
        wait_for("the batch to hang up", || {
            (relay.closed() == closed).then_some(())
        });
    }
    assert_eq!(output + &batch.finish().quiet(), sevens(3));
}

#[test]
fn a_batch_whose_idle_connection_is_told_to_go_away_carries_on() {
    let mut old = Server::start(&["--drain-timeout", "500ms"]);
    let new = Server::start(&[]);
    let relay = Relay::start(Some(&old.address), &[]);
    let mut batch = batch_with_one_retry(&relay);
    batch.feed("[[-6]]\n");
    let first = batch.lines(1);
    relay.point_at(Some(&new.address));
    old.signal(Signal::TERM);
    old.wait();
    batch.feed("[[-6]]\n");
    assert_eq!(first + &batch.finish().quiet(), sevens(2));
}

#[test]
fn messages_are_made_smaller_until_a_proxy_takes_them() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server.address, 20_000);
    let grids = [grids(3000, 8, 8), grids(2, 300, 300), grids(10, 8, 8)].concat();
    let ran = piped(
        &["batch", "-", "--route", "--server", &proxy.address],
        &jsonl(&grids),
    );
    assert_answers(&ran.exits(0), &grids, true);
    let ran = piped(
        &["solve", "-", "--json", "--server", &proxy.address],
        &jsonl(&grids[3000..3001]),
    );
    assert_eq!(parse(&ran.quiet()), [solution(&grids[3000], false)]);
}

#[test]
fn a_link_that_breaks_every_connection_early_still_gets_the_job_done() {
    let server = Server::start(&[]);
    let relay = Relay::start(Some(&server.address), &[CutRequests(60_000); 1000]);
    let grids = grids(3000, 8, 8);
    let ran = piped(&["batch", "-", "--server", &relay.address], &jsonl(&grids));
    assert_answers(&ran.exits(0), &grids, false);
}

#[test]
fn a_grid_that_no_message_gets_through_is_named_after_those_before_it_are_answered() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server.address, 20_000);
    let grids = [grids(50, 8, 8), grids(1, 2, 15_000), grids(5, 8, 8)].concat();
    let args = batch_args(&proxy.address, "3s");
    let ran = piped(&args, &jsonl(&grids));
    assert!(
        ran.stderr.contains("stuck on") && ran.stderr.contains("2 x 15000 cells"),
        "{ran:?}"
    );
    assert_answers(&ran.exits(3), &grids[..50], false);
}

#[test]
fn only_what_is_unanswered_is_sent_again() {
    let mock = Mock::start(Fault::EndsEarly(100));
    let ran = piped(
        &["batch", "-", "--server", &mock.address],
        &"[[1]]\n".repeat(950),
    );
    assert_eq!(ran.exits(0), sevens(950));
    assert_eq!(mock.call_times().len(), 10);
}

#[test]
fn a_busy_server_is_left_alone_for_its_pushback() {
    let mock = Mock::start(Fault::Busy(2, "300"));
    assert_eq!(
        piped(&["batch", "-", "--server", &mock.address], CLASSIC).exits(0),
        sevens(1)
    );
    let calls = mock.call_times();
    assert!(calls.len() == 3 && calls[2] - calls[0] >= Duration::from_millis(600));
}

#[test]
fn tiny_replies_read_late_do_not_cost_the_connection() {
    let mock = Mock::start(Fault::TinyFrames(30_000));
    let mut batch = Running::start(&["batch", "-", "--server", &mock.address]);
    batch.feed_and_close(&"[[1]]\n".repeat(30_000));
    wait_for("the replies to pile up", || {
        (mock.results_sent() == 30_000).then_some(())
    });
    assert_eq!(batch.finish().quiet(), sevens(30_000));
    assert_eq!(mock.call_times().len(), 1);
}

#[test]
fn it_gives_up_without_progress_and_keeps_what_it_has() {
    let server = Server::start(&[]);
    let relay = Relay::start(Some(&server.address), &[]);
    let mut batch = Running::start(&batch_args(&relay.address, "1s"));
    batch.feed("[[-6]]\n");
    assert_eq!(batch.lines(1), sevens(1));
    relay.point_at(None);
    drop(server);
    let started = Instant::now();
    batch.feed("[[-6]]\n");
    batch.finish().fails(3, &relay.address);
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert!(
        relay.connections() < 12,
        "{} connections are no backoff",
        relay.connections()
    );
}

#[test]
fn a_server_that_never_answers_or_answers_out_of_turn_makes_no_progress() {
    for (fault, timeout, complaint) in [
        (Fault::NeverAnswers, "200ms", "no answer in 200ms"),
        (Fault::Miscounts, "30s", "out of turn"),
        (Fault::EndsEarly(0), "30s", "ended the batch early"),
    ] {
        let mock = Mock::start(fault);
        let limits = ["--retry-for", "500ms", "--timeout", timeout];
        piped(
            &[&["batch", "-", "--server", &mock.address], &limits[..]].concat(),
            CLASSIC,
        )
        .fails(3, complaint);
    }
}

#[test]
fn a_connection_that_goes_silent_is_replaced() {
    let server = Server::start(&[]);
    let relay = Relay::start(Some(&server.address), &[HoldReplies(5000)]);
    let grids = grids(5000, 2, 2);
    let ran = piped(
        &["batch", "-", "--timeout", "1s", "--server", &relay.address],
        &jsonl(&grids),
    );
    assert_answers(&ran.exits(0), &grids, false);
    assert!(relay.connections() > 1);
}
