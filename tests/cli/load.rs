use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    common::{Server, wait_for},
    mock::{Fault, Mock},
    relay::Relay,
    support::*,
};

/// The shortest run in which, on however busy a machine, some call comes to an end.
fn load(address: &str, flags: &str) -> Ran {
    let mut runs = ["500ms", "3s", "30s"].into_iter().map(|duration| {
        let args = ["load", "--duration", duration, "--server", address];
        run(command(&args).args(flags.split_whitespace()))
    });
    runs.find(|ran| !ran.stderr.contains("no call was answered in time"))
        .unwrap()
}

fn report(ran: Ran, code: i32) -> Value {
    serde_json::from_str(&ran.exits(code)).unwrap()
}

#[test]
fn every_kind_of_call_is_answered_rightly() {
    let server = Server::start(&[]);
    for (flags, grids_per_call) in [
        ("--call solve --form rows --route", 1),
        ("--call batch --grids-per-call 30 --size 3x7 --route", 30),
        ("--call stack --grids-per-call 20 --min -9 --max 9", 20),
        ("--call stack --grids-per-call 20 --route", 20),
        ("--call stack --grids-per-call 20 --min-size 1", 20),
        (
            "--call stack --grids-per-call 20 --min-size 2x1 --route",
            20,
        ),
        ("--call large --size 300x900 --route", 1),
    ] {
        let report = report(
            load(&server.address, &format!("--json --concurrency 2 {flags}")),
            0,
        );
        assert_eq!(
            report["good_grids"],
            report["good_calls"].as_u64().unwrap() * grids_per_call
        );
        assert_eq!(
            (&report["wrong_grids"], &report["failed"]),
            (&json!(0), &json!({}))
        );
        let latency =
            ["p50", "p90", "p99", "p999", "max"].map(|key| report["latency_ms"][key].as_f64());
        assert!(latency[0] > Some(0.0) && latency.is_sorted(), "{report}");
    }
}

#[test]
fn callers_are_spread_over_connections() {
    let server = Server::start(&[]);
    let relay = Relay::start(Some(&server.address), &[]);
    let text = load(&relay.address, "--concurrency 120").quiet();
    assert!(
        text.contains("wrong:    0 grids\n") && text.contains("latency:  p50 "),
        "{text}"
    );
    wait_for("a connection for every 50 callers", || {
        (relay.connections() >= 3).then_some(())
    });
}

#[test]
fn a_wrong_or_missing_answer_fails_the_run() {
    // Every answer of the mock is 7, which is right for the second kind of grid.
    let sevens = "--size 1 --min -6 --max -6";
    for (fault, flags) in [(Fault::None, ""), (Fault::EndsEarly(3), sevens)] {
        let mock = Mock::start(fault);
        let ran = load(
            &mock.address,
            &format!("--json --call batch --grids-per-call 4 {flags}"),
        );
        assert!(ran.stderr.contains("answers were wrong"), "{ran:?}");
        assert!(report(ran, 3)["wrong_grids"].as_u64().unwrap() > 0);
    }
}

#[test]
fn refusals_are_counted_and_their_pushback_is_honoured() {
    let mock = Mock::start(Fault::Busy(usize::MAX, "150"));
    let ran = load(&mock.address, "--json --concurrency 1");
    assert!(ran.stderr.contains("no call was answered"), "{ran:?}");
    let report = report(ran, 3);
    assert!(
        report["refused"]["UNAVAILABLE/OVERLOADED"]
            .as_u64()
            .unwrap()
            > 0
    );
    assert_eq!(
        (&report["failed"], &report["latency_ms"]),
        (&json!({}), &Value::Null)
    );
    let calls = mock.call_times();
    assert!(
        calls
            .windows(2)
            .all(|pair| pair[1] - pair[0] >= Duration::from_millis(150))
    );
}

#[test]
fn failures_are_counted_by_status() {
    let server = Server::start(&["--max-cols", "5"]);
    let report = report(load(&server.address, "--json"), 3);
    assert!(
        report["failed"]["RESOURCE_EXHAUSTED/LIMIT_EXCEEDED"]
            .as_u64()
            .unwrap()
            > 0
    );
}

#[test]
fn flags_that_do_not_go_together_are_refused() {
    let mock = Mock::start(Fault::None);
    load(&mock.address, "--call stack --form rows").fails(2, "--form rows needs");
    load(&mock.address, "--size 5 --min-size 6x2").fails(2, "--min-size 6x2 is larger");
    load(&mock.address, "--grids-per-call 2").fails(2, "--grids-per-call needs");
    load(&mock.address, "--size 4000000000").fails(2, "a call may hold");
    load(&mock.address, "--concurrency 0").fails(2, "--concurrency");
}
