//! Flags and variables.

use std::net::TcpListener;

use clap::CommandFactory;
use dungeon_solver::server::Flags;

use crate::{common::Server, support::*};

#[test]
fn every_flag_has_its_variable_and_is_documented() {
    let manual = concat!(
        include_str!("../../docs/reference/server.md"),
        include_str!("../../docs/monitoring.md"),
        include_str!("../../docs/tls.md")
    );
    for flag in Flags::command().get_arguments() {
        let name = flag.get_long().unwrap();
        let variable = format!("DUNGEON_{}", name.to_uppercase().replace('-', "_"));
        assert_eq!(flag.get_env().unwrap(), &*variable);
        assert!(
            manual.contains(&format!("`--{name}`")),
            "--{name} is not in the manual"
        );
    }
}

#[tokio::test]
async fn variables_apply_flags_win_and_those_of_kubernetes_are_ignored() {
    let mut command = Server::command();
    command.args(["--max-cols", "5"]).envs([
        ("DUNGEON_MAX_COLS", "9"),
        ("DUNGEON_MAX_ID_BYTES", "2KiB"),
        ("DUNGEON_PORT", "tcp://127.0.0.1:1"),
        ("DUNGEON_SERVICE_PORT", "1"),
    ]);
    let server = Server::spawn(&mut command);
    let info = get_info(&mut connect(&server).await).await;
    assert_eq!(
        (
            info.limits.unwrap().max_cols,
            info.limits.unwrap().max_id_bytes
        ),
        (5, 2048)
    );
}

#[test]
fn a_bad_setting_is_named_before_any_port_is_bound() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let run = |flags: &[&str]| {
        let output = Server::command()
            .env("DUNGEON_LISTEN", &address)
            .args(flags)
            .output()
            .unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    for (flags, words) in [
        (&["--listen=50051"][..], "expected HOST:PORT"),
        (&["--threads=0"], "--threads"),
        (&["--max-calls=0"], "--max-calls"),
        (&["--memory-budget=lots"], "such as 65536 or 64KiB"),
        (&["--memory-budget=1MiB"], "twice --max-message-bytes"),
        (
            &["--max-message-bytes=5GiB"],
            "expected 1 to 4294967295 bytes",
        ),
        (&["--stall-timeout=0s"], "more than 0s"),
        (&["--drain-delay=5"], "such as 500ms"),
        (&["--drain-timeout=9999999999y"], "at most a year"),
        (
            &["--max-connection-age-grace=1s"],
            "--max-connection-age <TIME>",
        ),
        (&["--tls-cert=a.pem"], "--tls-key"),
        (
            &["--tls-cert=absent.pem", "--tls-key=absent.pem"],
            "--tls-cert absent.pem",
        ),
        (&["--tls-cert=Cargo.toml", "--tls-key=Cargo.toml"], "in PEM"),
    ] {
        let (code, error) = run(flags);
        assert!(
            code == 2 && error.contains(words),
            "{flags:?} gave {code}: {error}"
        );
    }
    let (code, error) = run(&[]);
    assert!(
        code == 1 && error.contains(&format!("cannot listen on {address}")),
        "{error}"
    );
}

#[test]
fn a_bad_variable_is_named_and_start_up_errors_follow_the_log_format() {
    for (variable, value, words) in [
        ("DUNGEON_TLS_CERT", "", "DUNGEON_TLS_CERT is empty"),
        (
            "DUNGEON_LOG_FORMAT",
            "xml",
            "invalid value 'xml' for DUNGEON_LOG_FORMAT",
        ),
        (
            "DUNGEON_MAX_CALLS",
            "many",
            "invalid value 'many' for DUNGEON_MAX_CALLS",
        ),
        ("DUNGEON_MEMORY_BUDGET", "1", "twice --max-message-bytes"),
    ] {
        let run = |flags: &[&str]| {
            let output = Server::command()
                .env(variable, value)
                .args(flags)
                .output()
                .unwrap();
            assert_eq!(output.status.code(), Some(2));
            String::from_utf8(output.stderr).unwrap()
        };
        let text = run(&[]);
        assert!(
            text.starts_with("error: ") && text.contains(words),
            "{text}"
        );
        if variable != "DUNGEON_LOG_FORMAT" {
            let line: serde_json::Value =
                serde_json::from_str(&run(&["--log-format", "json"])).unwrap();
            assert!(line["level"] == "ERROR" && line["message"].as_str().unwrap().contains(words));
        }
    }
}

#[test]
fn a_misspelt_variable_or_log_level_gets_a_warning() {
    let others = [
        "PORT",
        "SERVER",
        "BIN",
        "SERVICE_HOST",
        "PORT_50051_TCP",
        "HEADLESS_PORT",
    ];
    let mut command = Server::command();
    command.envs(others.map(|name| (format!("DUNGEON_{name}"), "1")));
    let server = Server::spawn(
        command
            .env("DUNGEON_MAX_CALS", "1")
            .env("DUNGEON_MEMORY", "1"),
    );
    assert!(
        server
            .log_line("DUNGEON_MAX_CALS")
            .contains("did you mean DUNGEON_MAX_CALLS?")
    );
    assert_eq!(
        server.logs().matches("WARN").count(),
        2,
        "{}",
        server.logs()
    );

    for (filter, warns) in [
        ("inof", true),
        ("h2=debug", true),
        ("off", false),
        ("dungeon_solver", false),
        ("WARN", false),
    ] {
        // The address cannot be bound, so it ends by itself.
        let output = Server::command()
            .env("RUST_LOG", filter)
            .arg("--listen=unix:/absent/socket")
            .output();
        let log = String::from_utf8(output.unwrap().stderr).unwrap();
        assert_eq!(log.contains("warning: RUST_LOG"), warns, "{filter}: {log}");
    }
}
