//! `bench wait` runs, and accounts for its frames. No test here depends on how fast it is.

use fairwire_testbed::{Namespace, take_turn};
use serde_json::Value;

use crate::sandbox::Sandbox;

fn bench(sandbox: &Sandbox, line: &str) -> Vec<Value> {
    sandbox.json(&format!("bench wait {line} --seconds 0.05"))
}

/// These runs offer less than a ring holds, so not even a stall can lose a frame.
#[track_caller]
fn assert_carried(rows: &[Value], count: usize) {
    assert_eq!(rows.len(), count);
    for row in rows {
        assert!(row["carried_pps"].as_f64().unwrap() > 0.0, "{row}");
        assert_eq!(row["loss_percent"], 0.0, "{row}");
    }
}

#[test]
fn every_way_and_application_carries_a_light_load_in_memory() {
    let (_turn, sandbox) = (take_turn(), Sandbox::new());
    assert_carried(
        &bench(&sandbox, "load --pps 5000,20000 --poisson --plot load.svg"),
        8,
    );
    let picture = std::fs::read_to_string(sandbox.path("load.svg")).unwrap();
    assert!(picture.contains("adaptive") && picture.contains("Median delay"));
    assert_carried(&bench(&sandbox, "apps --pps 20000 --wait adaptive"), 5);
    for experiment in ["burst", "ramp", "neighbour"] {
        assert_carried(
            &bench(
                &sandbox,
                &format!("{experiment} --pps 9000,20000 --wait adaptive"),
            ),
            2,
        );
    }
}

#[test]
fn a_ring_that_overflows_shows_as_loss() {
    let _turn = take_turn();
    let line = "load --pps 1000000 --wait metronome --threads 1 --latency-us 100000";
    let rows = bench(&Sandbox::new(), line);
    assert!(rows[0]["loss_percent"].as_f64().unwrap() > 0.0, "{rows:?}");
}

#[test]
fn no_sleep_is_shorter_than_asked() {
    let _turn = take_turn();
    let rows = bench(&Sandbox::new(), "sleep");
    assert_eq!(rows.len(), 12);
    assert!(
        rows.iter()
            .all(|row| row["p50_us"].as_f64() >= row["asked_us"].as_f64()),
        "{rows:?}"
    );
}

#[test]
fn veth_carries_a_light_load_through_us_and_through_the_kernel() {
    let (_turn, sandbox) = (take_turn(), Sandbox::new());
    if Namespace::new().is_some() {
        assert_carried(&bench(&sandbox, "load --on veth --pps 3000"), 4);
        assert_carried(&bench(&sandbox, "xdp --pps 3000"), 1);
    }
}

#[test]
fn a_choice_that_cannot_be_met_is_named() {
    let sandbox = Sandbox::new();
    for (line, cause) in [
        ("--latency-us 0", "use 1us to 100ms"),
        ("--cpus 100000", "CPU 100000"),
        ("burst --plot x.svg", "only `load`"),
        ("probe --between nowhere0 nowhere1", "nowhere0"),
    ] {
        let log = sandbox.failure(&format!("bench wait {line}"));
        assert!(log.contains(cause), "{line}: {log}");
    }
}
