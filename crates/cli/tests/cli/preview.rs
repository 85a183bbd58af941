//! `check`, `which` and `bounds`, and the suite for many subscribers.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const OFFICE: &str = include_str!("../../../../examples/office.toml");
const ISP: &str = include_str!("../../../../examples/isp.toml");

/// A folder that holds `text` as `link.toml`.
fn holding(text: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("link.toml"), text).unwrap();
    sandbox
}

/// Standard output and standard error of a command that must succeed.
fn texts(sandbox: &Sandbox, line: &str) -> (String, String) {
    let output = sandbox.command(line).output().unwrap();
    assert!(output.status.success(), "{line}");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (text(output.stdout), text(output.stderr))
}

fn row<'a>(rows: &'a [Value], class: &str) -> &'a Value {
    rows.iter().find(|row| row["class"] == class).unwrap()
}

#[test]
fn check_prints_the_tree_with_minimums_as_granted() {
    let sandbox = holding(ISP);
    let rows = sandbox.json("check link.toml");
    assert_eq!(rows[0]["classes"], rows.len() - 1);
    assert_eq!(
        row(&rows, "north-tower")["min_bps"],
        json!({"down": 125_000_000, "up": 55_000_000})
    );
    assert_eq!(row(&rows, "circuit-1003")["parent"], "south-tower");

    let (tree, log) = texts(&sandbox, "check link.toml");
    let line = tree
        .lines()
        .find(|line| line.starts_with("  circuit-1001"))
        .unwrap();
    assert!(line.contains("100 Mbit/s / 20 Mbit/s"), "{line}");
    assert_eq!(log, "");
}

#[test]
fn every_command_names_the_file_line_and_column_of_a_mistake() {
    let sandbox = holding(OFFICE.replace("weight = 8", "wieght = 8"));
    for line in [
        "check link.toml",
        "which link.toml ::1",
        "bounds link.toml --json",
    ] {
        let log = sandbox.failure(line);
        assert!(
            log.starts_with("error: link.toml:9:1: unknown key `wieght`"),
            "{log}"
        );
    }
    assert!(
        sandbox
            .failure("check absent.toml")
            .contains("cannot read absent.toml")
    );
    assert!(
        holding(b"\xff\xfe[\0")
            .failure("check link.toml")
            .contains("save it as UTF-8")
    );
}

#[test]
fn warnings_go_to_standard_error_and_are_no_failure() {
    let sandbox = holding(ISP.replace("100.64.0.1", "198.51.100.8/29"));
    let (rows, log) = texts(&sandbox, "check link.toml --json");
    assert!(
        log.starts_with("warning: link.toml:29:10: this rule of `circuit-1002` can never match"),
        "{log}"
    );
    assert!(
        rows.lines()
            .all(|line| serde_json::from_str::<Value>(line).is_ok())
    );
    assert_eq!(texts(&sandbox, "check link.toml --quiet").1, "");
}

#[test]
fn a_name_stays_text_in_json() {
    let name = "Zo\u{eb} \"}, <b> \\";
    let sandbox = holding(format!(
        "link.rate = '1mbit'\n[[class]]\nname = '{name}'\nmatch = {{}}"
    ));
    assert_eq!(sandbox.json("check link.toml")[1]["class"], name);
}

#[test]
fn a_reader_that_leaves_early_is_no_failure() {
    let classes: String = (0..20_000)
        .map(|n| format!("[[class]]\nname = {n}\nmatch.port = {n}\n"))
        .collect();
    let sandbox = holding(format!("link.rate = '1gbit'\n{classes}"));
    let mut command = sandbox.command("check link.toml");
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().next();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn which_takes_the_rest_of_the_packet_from_its_options() {
    let sandbox = holding(OFFICE);
    for (packet, class) in [
        ("10.1.2.3", "staff/default"),
        ("2001:db8:1::9 --dscp ef", "calls"),
        ("[2001:db8:1::9]:5061 --protocol udp", "calls"),
        (
            "10.1.2.3 --peer 192.0.2.1 --peer-port 5060 --protocol 17",
            "calls",
        ),
        ("10.1.9.5 --port 873", "backups"),
        ("192.0.2.1 --peer 10.1.9.5:22", "backups"),
        ("192.0.2.1 --vlan 30.4", "guests"),
        ("192.0.2.1", "default"),
    ] {
        let rows = sandbox.json(&format!("which link.toml {packet}"));
        assert_eq!(
            [&rows[0]["class"], &rows[1]["class"]],
            [class; 2],
            "{packet}"
        );
    }
    assert!(
        sandbox
            .failure("which link.toml ::1 --peer 10.0.0.1")
            .contains("both IPv4")
    );
    assert!(
        sandbox
            .failure("which link.toml 10.0.0.1:7 --protocol icmp")
            .contains("no ports")
    );
}

#[test]
fn which_prints_what_the_manual_shows() {
    let manual = include_str!("../../../../docs/configuration.md");
    let example = manual
        .split("$ fairwire which examples/office.toml")
        .nth(1)
        .unwrap();
    let (arguments, shown) = example
        .split("```")
        .next()
        .unwrap()
        .split_once('\n')
        .unwrap();
    assert_eq!(
        texts(&holding(OFFICE), &format!("which link.toml{arguments}")).0,
        shown
    );
}

#[test]
fn which_answers_for_each_direction() {
    let sandbox =
        holding("link.rate = '1mbit'\n[[class]]\nname = 'a'\n[[class.match]]\nsrc = '10.0.0.1'");
    let rows = sandbox.json("which link.toml 10.0.0.1");
    assert_eq!(
        rows[0],
        json!({"direction": "down", "class": "default", "path": ["default"], "rules": []})
    );
    let rule =
        json!({"class": "a", "number": 1, "line": 4, "text": "[[class.match]] src = '10.0.0.1'"});
    assert_eq!(
        (&rows[1]["direction"], &rows[1]["rules"]),
        (&json!("up"), &json!([rule]))
    );
}

#[test]
fn bounds_says_none_for_a_class_that_can_be_starved() {
    let sandbox = holding(OFFICE);
    let rows = sandbox.json("bounds link.toml --direction up");
    assert_eq!(row(&rows, "backups")["lag_ns"], Value::Null);
    assert!(row(&rows, "calls")["rate_bps"].as_u64().unwrap() >= 20_000_000);
    let table = texts(&sandbox, "bounds link.toml").0;
    let starved = table.lines().filter(|line| {
        line.split_whitespace()
            .eq(["backups", "none", "none", "none"])
    });
    assert_eq!(starved.count(), 2);
}

/// Section 5.2 of the PSPAT paper: 25 clients with shares from 0.005 to 0.5, at 10 Gbit/s.
#[test]
fn bounds_gives_the_papers_example_plus_the_control_classs_part() {
    let weights = [100, 11].into_iter().chain([4; 22]);
    let class =
        |(n, weight)| format!("[[class]]\nname = 'c{n}'\nweight = {weight}\nmatch.port = {n}\n");
    let classes: String = weights.enumerate().map(class).collect();
    let lag = |algorithm: &str| {
        let sandbox = holding(format!(
            "[link]\nrate = '10gbit'\noverhead = 'none'\nalgorithm = '{algorithm}'\n{classes}"
        ));
        let rows = sandbox
            .json("bounds link.toml --direction down --frame 1500 --scan 1us --dispatch 1us");
        let value = |name: &str| row(&rows, "c0")[name].as_f64().unwrap();
        assert_eq!(value("rate_bps"), 0.5 * 0.99 * 10e9);
        assert_eq!(value("live_lag_ns") - value("lag_ns"), 4000.0);
        value("lag_ns")
    };
    // The control class's burst delays both alike, and its cap leaves 99% of the link.
    // DRR also has a bypass, of eight full frames.
    let gap = (lag("drr") - lag("qfq")) * 0.99 - 8.0 * 1538.0 * 0.8;
    assert!((gap / (271_200.0 - 14_400.0) - 1.0).abs() < 0.03, "{gap}");
}

/// The suite fails unless every frame is counted to the subscriber that it was for.
#[test]
fn the_subscribers_suite_accounts_for_every_frame() {
    let sandbox = Sandbox::new();
    let rows = sandbox.json("bench subscribers --subscribers 3000 --ipv6 50 --seconds 0.001");
    assert!(rows[0]["mpps"].as_f64().unwrap() > 0.0);
    let rows = sandbox.json("bench subscribers --subscribers 3000 --memory");
    assert!(rows[0]["steady_bytes_each"].as_u64().unwrap() > 0);
}
