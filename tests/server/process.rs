//! The server as a process: its log, signals, descriptors and admin port.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
};

use dungeon_solver::wire::pb;
use rustix::process::{Pid, Signal, kill_process};
use tonic::transport::Channel;

use crate::{
    common::{Server, wait_for},
    connections::{PREFACE, assert_closed, raw},
    support::*,
};

/// Runs the server from a shell, after `setup`.
fn after(setup: &str, flags: &[&str]) -> Server {
    let server = Server::command();
    let mut shell = Command::new("/bin/sh");
    shell.envs(
        server
            .get_envs()
            .map(|(name, value)| (name, value.unwrap())),
    );
    shell
        .args(["-c", &format!("{setup}; exec \"$0\" \"$@\"")])
        .arg(server.get_program());
    Server::spawn(shell.args(flags))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_that_nobody_reads_blocks_no_call_probe_or_exit() {
    for (signals, code) in [(&[Signal::TERM][..], 0), (&[Signal::TERM, Signal::INT], 1)] {
        let (log, writer) = std::io::pipe().unwrap();
        let mut command = Server::command();
        command
            .arg(["--drain-delay=0s", "--drain-delay=1h"][code])
            .stdin(Stdio::null());
        command.env("RUST_LOG", "dungeon_solver=debug");
        let mut child = command
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(log).lines().map(Result::unwrap);
        let [first, second] = [(); 2].map(|()| lines.next().unwrap());
        let value = |field| {
            let both = format!("{first} {second} ");
            both.split_once(field)
                .unwrap()
                .1
                .split(' ')
                .next()
                .unwrap()
                .to_owned()
        };

        let channel = Channel::from_shared(format!("http://{}", value(" address="))).unwrap();
        let mut client = Client::new(channel.timeout(crate::common::PATIENCE).connect_lazy());
        // More lines than the pipe and the queue hold together.
        for _ in 0..6000 {
            let status = solve(&mut client, pb::Grid::default()).await.unwrap_err();
            assert_eq!(status.code(), tonic::Code::InvalidArgument);
        }
        let page = |path| crate::common::admin(&value("admin_address="), path);
        assert_eq!(page("/livez").0, 200);
        let (_, metrics) = page("/metrics");
        let dropped = metrics
            .lines()
            .find_map(|it| it.strip_prefix("dungeon_log_lines_dropped_total "));
        assert!(dropped.unwrap().parse::<u32>().unwrap() > 1000);

        drop(client);
        for &signal in signals {
            kill_process(Pid::from_child(&child), signal).unwrap();
            if signal == Signal::TERM && signals.len() == 2 {
                wait_for("the drain", || (page("/readyz").0 == 503).then_some(()));
            }
        }
        assert_eq!(
            wait_for("the exit", || child.try_wait().unwrap()).code(),
            Some(code as i32)
        );
    }
}

#[test]
fn a_log_that_is_read_gets_its_last_lines() {
    let mut server = Server::start(&[]);
    server.signal(Signal::TERM);
    assert!(server.wait().success());
    assert!(server.logs().ends_with("stopped\n"), "{}", server.logs());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_hangup_drains_unless_it_was_ignored_as_by_nohup() {
    let mut server = after("trap '' HUP", &["--drain-delay=1h"]);
    server.signal(Signal::HUP);
    assert_serves(&server).await;
    assert_eq!(server.admin("/readyz").0, 200);

    // The test itself may run under nohup.
    let mut command = Command::new("env");
    command.args(["--default-signal=HUP", env!("CARGO_BIN_EXE_dungeon-server")]);
    server = Server::spawn(command.args(["--listen=127.0.0.1:0", "--drain-delay=1s"]));
    server.signal(Signal::HUP);
    server.log_line("draining");
    server.signal(Signal::HUP);
    assert!(server.wait().success());
}

#[tokio::test]
async fn a_full_server_answers_its_probes_whatever_its_descriptor_limit() {
    for (limit, held) in [("-Sn", 100.0), ("-n", 36.0)] {
        let server = after(&format!("ulimit {limit} 100"), &["--max-connections=100"]);
        let _crowd: Vec<_> = (0..150).map(|_| raw(&server, PREFACE)).collect();
        server.wait_for_metric(OPEN_CONNECTIONS, |open| open == held);
        assert_eq!(server.admin("/livez").0, 200);
        assert_eq!(server.logs().contains("ulimit -n is too low"), held < 100.0);
        assert!(!server.logs().contains("cannot accept"));
    }
}

#[test]
fn idle_connections_to_the_admin_port_are_bounded_and_keep_no_probe_out() {
    let server = after("ulimit -n 100", &["--max-connections=10"]);
    let mut crowd: Vec<_> = (0..200)
        .map(|_| TcpStream::connect(server.admin_address()).unwrap())
        .collect();
    assert_eq!(server.admin("/livez").0, 200);
    assert!(!server.logs().contains("cannot accept"));

    let mut newest = crowd.pop().unwrap();
    let mut page = String::new();
    newest.write_all(b"GET /livez HTTP/1.1\r\n\r\n").unwrap();
    newest.read_to_string(&mut page).unwrap();
    assert!(page.ends_with("ok\n"));
    assert_closed(crowd.remove(0));
}

#[tokio::test]
async fn a_draining_server_removes_only_its_own_unix_socket() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("grpc.sock");
    let flags = ["--listen", &format!("unix:{}", path.display())];
    let mut old = Server::start(&flags);
    std::fs::remove_file(&path).unwrap();
    let mut new = Server::start(&flags);

    old.signal(Signal::TERM);
    assert!(old.wait().success());
    assert_serves(&new).await;
    new.signal(Signal::TERM);
    assert!(new.wait().success() && !path.exists());
}
