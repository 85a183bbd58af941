//! `fairwire demo`, on the real clock, with and without the right to make namespaces.

use std::process::Command;
use std::time::Instant;

use fairwire_testbed::{has_programs, skip, take_turn};
use serde_json::Value;

/// Runs the demo in a user namespace of its own, after `setup`, with no capability and no `PATH`.
/// Returns its rows and its log.
fn demo(setup: &str) -> Option<(Vec<Value>, String)> {
    has_programs(&["unshare", "setpriv"]).then_some(())?;
    let script = |command: &str| {
        let script = format!("{setup} exec setpriv --bounding-set=-all,+setfcap {command}");
        let mut unshare = Command::new("unshare");
        unshare.args(["-Ur", "sh", "-c", &script, env!("CARGO_BIN_EXE_fairwire")]);
        unshare.output().unwrap()
    };
    if !script("true").status.success() {
        skip("this system forbids user namespaces");
        return None;
    }
    let _turn = take_turn();
    let start = Instant::now();
    let output = script("env PATH= \"$0\" demo --json");
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    assert!(start.elapsed().as_secs() < 20);
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    Some((rows.map(Result::unwrap).collect(), log))
}

/// The margins allow for a busy machine; the measurements are in `bench/`.
fn assert_fair(rows: &[Value], ports: &str) {
    let number = |row: &Value, field: &str| row[field].as_f64().unwrap();
    let [shares @ .., fifo, fair] = rows else {
        panic!("{rows:?}");
    };
    assert!(rows.iter().all(|row| row["ports"] == ports), "{rows:?}");
    assert_eq!(shares.len(), 3);
    for row in shares {
        let error = number(row, "measured_share") - number(row, "wanted_share");
        assert!(error.abs() < 0.05, "{row}");
    }
    assert!(number(&shares[2], "fifo_share") > 0.25, "{rows:?}");
    let median = |row| number(row, "delay_p50_ns");
    assert!(median(fifo) > 10.0 * median(fair), "{fifo} {fair}");
}

#[test]
fn without_privilege_it_shapes_real_traffic() {
    if let Some((rows, _)) = demo("") {
        assert_fair(&rows, "veth");
    }
}

#[test]
fn where_namespaces_are_forbidden_it_says_so_and_runs_in_memory() {
    if let Some((rows, log)) = demo("echo 0 > /proc/sys/user/max_user_namespaces &&") {
        assert!(log.contains("forbids private network namespaces"), "{log}");
        assert_fair(&rows, "memory");
    }
}
