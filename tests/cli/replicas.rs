//! Several servers behind one `--server`.

use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::{
    common::{Authority, Server, wait_for},
    mock::{Fault, Mock},
    relay::Relay,
    support::*,
};

const SOLVED: &str = "dungeon_grids_total";
const SEVEN: &str = "{\"index\":0,\"min_health\":7}\n";

fn frozen(flags: &[&str]) -> Server {
    let server = Server::start(flags);
    server.signal(Signal::STOP);
    server
}

#[test]
fn every_command_passes_over_replicas_that_are_gone_or_hang() {
    let gone = Relay::start(None, &[]);
    let frozen = frozen(&[]);
    let good = Server::start(&[]);
    let absent = Folder::new().path("absent");
    let list = format!(
        "unix:{absent},{},{},{}",
        gone.address, frozen.address, good.address
    );
    let output = |args: &[&str]| piped(&[args, &["--server", &list]].concat(), CLASSIC).quiet();
    assert_eq!(output(&["solve", "-"]), "7\n");
    assert_eq!(output(&["batch", "-", "--retry-for", "0s"]), SEVEN);
    assert_eq!(output(&["health"]), "SERVING\n");
    assert!(output(&["info"]).starts_with("version: "));
}

#[test]
fn a_replica_that_tells_its_limits_and_then_refuses_or_hangs_is_left() {
    let good = Server::start(&[]);
    for fault in [Fault::Busy(usize::MAX, "3600000"), Fault::NeverAnswers] {
        let bad = Mock::start(fault);
        let flags = [
            "--server",
            &format!("{},{}", bad.address, good.address),
            "--timeout",
            "3s",
        ];
        let output = |args: &[&str]| piped(&[args, &flags].concat(), CLASSIC).quiet();
        assert_eq!(output(&["solve", "-"]), "7\n");
        assert_eq!(output(&["batch", "-", "--retry-for", "0s"]), SEVEN);
    }
}

#[test]
fn a_batch_moves_on_when_its_replica_freezes() {
    let servers = [Server::start(&[]), Server::start(&[])];
    let list = format!("ipv4:{},{}", servers[0].address, servers[1].address);
    let grids = grids(2000, 3, 3);
    let input = jsonl(&grids);
    let (start, rest) = input.split_at(1000);
    let mut batch = Running::start(&batch_args(&list, "0s"));
    batch.feed(start);
    let first = batch.lines(1);
    let in_use = servers
        .iter()
        .find(|server| server.metric(SOLVED) > Some(0.0));
    in_use.unwrap().signal(Signal::STOP);
    batch.feed_and_close(rest);
    assert_answers(&(first + &batch.finish().quiet()), &grids, false);
}

#[test]
fn when_every_replica_fails_each_is_named_with_its_cause() {
    let folder = Folder::new();
    let frozen = frozen(&[]);
    let absent = format!("unix:{}", folder.path("absent"));
    let list = format!("{absent},{}", frozen.address);
    let ran = dungeon(&["info", "--server", &list, "--timeout", "2s"]);
    assert!(
        ran.stderr
            .contains(&format!("{absent}: UNAVAILABLE: No such file")),
        "{ran:?}"
    );
    ran.fails(3, &format!("{}: no answer in 2s", frozen.address));
}

#[test]
fn health_is_that_of_the_healthiest_replica() {
    let draining = Server::start(&["--drain-delay", "5m"]);
    let good = Server::start(&[]);
    draining.signal(Signal::TERM);
    wait_for("the drain", || {
        (draining.admin("/readyz").0 == 503).then_some(())
    });
    let health = |other| {
        dungeon(&[
            "health",
            "--server",
            &format!("{},{other}", draining.address),
        ])
    };
    assert_eq!(health(&good.address).quiet(), "SERVING\n");
    assert_eq!(
        health(&Relay::start(None, &[]).address).exits(3),
        "NOT_SERVING\n"
    );
}

#[test]
fn load_is_spread_over_the_replicas_that_can_be_reached() {
    let gone = Relay::start(None, &[]);
    let servers = [Server::start(&[]), Server::start(&[])];
    let list = format!(
        "{},{},{}",
        gone.address, servers[0].address, servers[1].address
    );
    let mut load = Running::start(&[
        "load",
        "--concurrency",
        "2",
        "--duration",
        "5m",
        "--server",
        &list,
    ]);
    for server in &servers {
        server.wait_for_metric(SOLVED, |grids| grids > 0.0);
    }
    load.child.kill().unwrap();
    assert!(
        load.finish()
            .stderr
            .contains(&format!("leaving out {}", gone.address))
    );
}

#[test]
fn tls_for_one_replica_is_tls_for_all() {
    let authority = Authority::new("ours");
    let plain = Server::start(&[]);
    let gone = Relay::start(None, &[]);
    let health = |scheme: &str| {
        let list = format!("https://{},{scheme}{}", gone.address, plain.address);
        run(command(&["health", "--server", &list]).env("SSL_CERT_FILE", &authority.cert))
    };
    health("").fails(3, "every replica failed");
    health("http://").fails(2, "has no TLS");
}

#[test]
#[ignore = "needs Linux user namespaces, to give a name several addresses"]
fn every_address_of_a_name_counts_and_tls_checks_the_name() {
    let authority = Authority::new("ours");
    let identity = authority.issue("server");
    let tls = identity.server_flags();
    let frozen = frozen(&tls);
    let at = |host| frozen.address.replace("127.0.0.1", host);
    let _good = Server::start(&[&tls[..], &["--listen", &at("127.0.0.2")]].concat());

    let folder = Folder::new();
    let hosts = folder.file(
        "hosts",
        "127.0.0.1 localhost other\n127.0.0.2 localhost other\n",
    );
    let solve = |host| {
        let script = r#"mount --bind "$0" /etc/hosts && RESOLV_MULTI=on exec "$@""#;
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", script, &hosts]);
        unshare.args([
            env!("CARGO_BIN_EXE_dungeon"),
            "solve",
            CLASSIC,
            "--timeout",
            "3s",
        ]);
        unshare.args([
            "--ca-cert",
            &authority.cert,
            "--server",
            &format!("dns:///{}", at(host)),
        ]);
        run(unshare.stdout(Stdio::piped()).stderr(Stdio::piped()))
    };
    // The certificate names localhost, but neither `other` nor 127.0.0.2.
    assert_eq!(solve("localhost").quiet(), "7\n");
    solve("other").fails(3, "certificate not valid for name \"other\"");
}
