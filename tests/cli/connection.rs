use rustix::process::Signal;

use crate::{
    common::{Authority, Server, wait_for},
    mock::{Fault, Mock},
    relay::Relay,
    support::*,
};

fn assert_serving(args: &[&str]) {
    assert_eq!(run(command(&["health"]).args(args)).quiet(), "SERVING\n");
}

#[test]
fn info_gives_the_version_the_kernel_and_every_limit() {
    let server = Server::start(&["--max-cols", "77"]);
    let info = run(command(&["info"]).env("DUNGEON_SERVER", &server.address)).quiet();
    let version = env!("CARGO_PKG_VERSION");
    let kernel = dungeon_solver::solver::kernel_name();
    assert!(
        info.starts_with(&format!("version: {version}\nkernel: {kernel}\n")),
        "{info}"
    );
    assert!(info.contains("\nmax_cols: 77\n"));
    assert_eq!(info.lines().count(), 11);
}

#[test]
fn health_fails_while_the_server_drains() {
    let server = Server::start(&["--drain-delay", "5m"]);
    assert_serving(&["--server", &server.address]);
    server.signal(Signal::TERM);
    let health = || Some(dungeon(&["health", "--server", &server.address]));
    let unwell = wait_for("the drain", || health().filter(|ran| ran.code != Some(0)));
    assert_eq!(unwell.exits(3), "NOT_SERVING\n");
}

#[test]
fn every_form_of_address_is_reached() {
    let server = Server::start(&[]);
    assert_serving(&["--server", &format!("http://{}/", server.address)]);
    assert_serving(&[
        "--server",
        &server.address.replace("127.0.0.1", "localhost"),
    ]);
    for scheme in ["dns:///", "dns:", "ipv4:"] {
        assert_serving(&["--server", &format!("{scheme}{}", server.address)]);
    }
    // IPv6 notation that also works where the loopback has no IPv6 address.
    assert_serving(&[
        "--server",
        &server.address.replace("127.0.0.1", "[::ffff:127.0.0.1]"),
    ]);

    let folder = Folder::new();
    let socket = folder.path("sock,et");
    let _server = Server::start(&["--listen", &format!("unix:{socket}")]);
    assert_serving(&["--server", &format!("unix:{socket}")]);
    assert_serving(&["--server", &format!("unix://{socket}")]);
}

#[test]
fn bad_flags_are_refused_before_any_work() {
    let addresses = [
        "",
        "localhost",
        ":1",
        "::1:1",
        "localhost:99999",
        "http://localhost:x",
        "unix:",
    ];
    let more = [
        "ftp://localhost:1",
        "me@localhost:1",
        "localhost:1,",
        "dns://localhost/localhost:1",
    ];
    for address in addresses.into_iter().chain(more) {
        dungeon(&["solve", CLASSIC, "--server", address]).fails(2, "expected HOST:PORT");
    }
    for (flag, value, complaint) in [
        ("--metadata", "token", "KEY=VALUE"),
        ("--metadata", "a b=c", "header name"),
        ("--metadata", "grpc-timeout=1S", "reserved"),
        ("--metadata", "token=a\nb", "printable"),
        ("--timeout", "5", "with its unit"),
        ("--timeout", "0s", "more than 0s"),
        ("--timeout", "9999999999y", "at most a year"),
        ("--cert", "a.crt", "--key"),
        ("--ca-cert", "ca.crt", "need --server"),
    ] {
        dungeon(&["solve", CLASSIC, flag, value]).fails(2, complaint);
    }
}

#[test]
fn a_named_server_that_is_not_there_is_never_replaced_by_the_embedded_one() {
    let folder = Folder::new();
    let address = format!("unix:{}", folder.path("absent"));
    for args in [
        &["solve", CLASSIC, "--timeout", "1s"][..],
        &["health"],
        &["info"],
    ] {
        run(command(args).env("DUNGEON_SERVER", &address)).fails(3, "No such file");
    }
}

#[test]
fn solve_rides_out_a_short_absence() {
    let server = Server::start(&[]);
    let relay = Relay::start(None, &[]);
    let solve = Running::start(&["solve", CLASSIC, "--server", &relay.address]);
    wait_for("an attempt", || (relay.connections() > 0).then_some(()));
    relay.point_at(Some(&server.address));
    assert_eq!(solve.finish().quiet(), "7\n");
}

#[test]
fn solve_waits_out_an_overloaded_server_for_its_timeout_and_no_longer() {
    let solve = |timeout| {
        let mock = Mock::start(Fault::Busy(4, "1000"));
        dungeon(&[
            "solve",
            CLASSIC,
            "--server",
            &mock.address,
            "--timeout",
            timeout,
        ])
    };
    assert_eq!(solve("1m").quiet(), "7\n");
    solve("1500ms").fails(3, "UNAVAILABLE: busy");
}

#[test]
fn a_frozen_server_runs_into_the_timeout() {
    let server = Server::start(&[]);
    server.signal(Signal::STOP);
    for args in [&["solve", CLASSIC][..], &["health"], &["info"]] {
        run(command(args).args(["--server", &server.address, "--timeout", "200ms"]))
            .fails(3, "no answer in 200ms");
    }
}

#[test]
fn metadata_goes_with_every_call() {
    let mock = Mock::start(Fault::None);
    for command in ["solve", "batch"] {
        let flags = ["--metadata", "X-Team=a=b", "--metadata", "x-team=c"];
        piped(
            &[&[command, "-", "--server", &mock.address], &flags[..]].concat(),
            CLASSIC,
        )
        .quiet();
        let (_, metadata) = mock.calls.lock().unwrap().pop().unwrap();
        assert_eq!(
            metadata.get_all("x-team").iter().collect::<Vec<_>>(),
            ["a=b", "c"]
        );
    }
}

#[test]
fn a_denial_is_final_and_its_text_stays_text() {
    let mock = Mock::start(Fault::Denies);
    for command in ["solve", "batch"] {
        piped(&[command, "-", "--server", &mock.address], CLASSIC)
            .fails(3, r"PERMISSION_DENIED: go \u{1b}[2Jaway");
    }
    assert_eq!(mock.call_times().len(), 2);
}

#[test]
fn tls_checks_the_servers_certificate() {
    let (ours, strangers) = (Authority::new("ours"), Authority::new("strangers"));
    let identity = ours.issue("server");
    let server = Server::start_with_tls(&identity, &[]);
    let url = format!("https://{}", server.address);
    assert_serving(&["--server", &url, "--ca-cert", &ours.cert]);
    assert_serving(&["--server", &server.address, "--ca-cert", &ours.cert]);
    let system = run(command(&["health", "--server", &url]).env("SSL_CERT_FILE", &ours.cert));
    assert_eq!(system.quiet(), "SERVING\n");

    dungeon(&["health", "--server", &url, "--ca-cert", &strangers.cert]).fails(3, "certificate");
    dungeon(&["health", "--server", &server.address]).fails(3, &server.address);
    dungeon(&["health", "--server", &url, "--ca-cert", &identity.key]).fails(2, "no certificate");
    dungeon(&[
        "health",
        "--server",
        &url.replace("https", "http"),
        "--ca-cert",
        &ours.cert,
    ])
    .fails(2, "has no TLS");
}

#[test]
fn mutual_tls_needs_a_certificate_that_the_server_trusts() {
    let (ours, strangers) = (Authority::new("ours"), Authority::new("strangers"));
    let (identity, friend, stranger) =
        (ours.issue("server"), ours.issue("a"), strangers.issue("b"));
    let server = Server::start_with_tls(&identity, &["--tls-client-ca", &ours.cert]);
    let health = |flags: &[&str]| {
        run(command(&[
            "health",
            "--server",
            &server.address,
            "--ca-cert",
            &ours.cert,
        ])
        .args(flags))
    };
    assert_eq!(
        health(&["--cert", &friend.cert, "--key", &friend.key]).quiet(),
        "SERVING\n"
    );
    health(&[]).fails(3, "CertificateRequired");
    health(&["--cert", &stranger.cert, "--key", &stranger.key]).fails(3, &server.address);
    health(&["--cert", &friend.cert, "--key", &stranger.key]).fails(2, "cannot set up TLS");
    health(&["--cert", &friend.cert, "--key", &friend.cert]).fails(2, "no private key");
}

#[test]
fn completions_cover_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = dungeon(&["completions", shell]).quiet();
        assert!(
            script.contains("generate") && script.contains("retry-for"),
            "{shell}"
        );
    }
}
