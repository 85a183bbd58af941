//! A configuration that changes under a running daemon.

use std::fs;

use fairwire_daemon::control::{Choice, Remote};
use fairwire_testbed::Signal;

use super::rig::{BACK_ENDS, Rig, config, numbered, total};

const FIFOS: &str = "queue = 'fifo'\nlimit = 20000\nthreads = 2\n";

/// The flow of the tests is in a slow class of this name.
fn with_class(rate: &str, name: &str) -> String {
    format!(
        "rate = '{rate}'\n{FIFOS}[[class]]\nname = '{name}'\nmax = '100kbit'
        match = [{{ dst_port = 9 }}]\n"
    )
}

#[test]
fn a_thousand_reloads_under_load_lose_and_reorder_nothing() {
    for io in BACK_ENDS {
        let Some(rig) = Rig::new("") else { return };
        let daemon = rig.start(io, &with_class("10mbit", "a"));
        let ([mut left, mut right], frames) = (rig.taps(), numbered(9, 2_000, 300));
        let mut arrived = Vec::new();
        for (round, pair) in frames.chunks(4).enumerate() {
            left.send(pair);
            daemon.rewrite(&config(io, &with_class("10mbit", ["a", "b"][round % 2])));
            let reload = || Remote::connect(&Choice::default())?.reload();
            assert_eq!(rig.middle.enter(reload).unwrap().classes, 3);
            arrived.extend(right.receive(0));
        }

        // The class goes, and its backlog with it if that is not kept.
        daemon.rewrite(&config(io, &format!("rate = '10mbit'\n{FIFOS}")));
        assert_eq!(rig.ask("reload").unwrap()[0]["removed"], 1);
        arrived.extend(right.receive(frames.len() - arrived.len()));
        assert!(arrived == frames);
        let status = rig.ask("status").unwrap();
        assert_eq!(
            [total(&status, "out"), total(&status, "reloads")],
            [2_000, 501]
        );
    }
}

#[test]
fn a_hang_up_reloads_and_counters_carry_on() {
    let Some(rig) = Rig::new("") else { return };
    let daemon = rig.start("af-packet", &with_class("1gbit", "a"));
    let ([mut left, mut right], frames) = (rig.taps(), numbered(9, 900, 1_000));
    left.send(&frames[..1]);
    right.receive(1);
    // At the first rate, these would take more than a minute.
    left.send(&frames[1..]);
    let faster = with_class("1gbit", "a").replace("100kbit", "10mbit");
    let faster = faster.replace("[[class]]", "[[class]]\nname = 'first'\n[[class]]");
    daemon.rewrite(&config("af-packet", &faster));
    daemon.process.signal(Signal::HUP).unwrap();
    daemon.await_log("reloaded: 4 classes, 1 added, 0 removed");
    assert!(right.receive(899) == frames[1..]);
    let summary = daemon.stop(Signal::TERM);
    assert_eq!(
        (&summary[0]["class"], total(&summary, "packets")),
        (&"a".into(), 900)
    );
}

#[test]
fn a_file_that_cannot_be_applied_is_refused_with_the_reason() {
    let Some(rig) = Rig::new("") else { return };
    let daemon = rig.start("af-packet", "rate = '1gbit'");
    let good = config("af-packet", "rate = '1gbit'");
    for (text, reason) in [
        (good.replace("1gbit", "1gbps"), "config:4:8"),
        (String::new(), "the link needs a rate"),
        (good.replace("lan0", "lan1"), "`between` needs a restart"),
        (
            config("af-xdp", "rate = '1mbit'\nthreads = 3"),
            "`io` or `threads`",
        ),
        (
            format!("{good}\n[metrics]\nlisten = 9464"),
            "[metrics] needs a restart",
        ),
    ] {
        daemon.rewrite(&text);
        let error = rig.ask("reload").unwrap_err();
        assert!(error.contains(reason), "{error}");
        daemon.await_log(reason);
    }
    fs::remove_file(daemon.file()).unwrap();
    daemon.process.signal(Signal::HUP).unwrap();
    daemon.await_log("still runs: cannot read");

    let status = rig.ask("status").unwrap();
    assert_eq!(status[0]["ceiling_bps"], 1_000_000_000);
    assert_eq!(
        [total(&status, "reloads"), total(&status, "refused_reloads")],
        [0, 6]
    );
    let ([mut left, mut right], frames) = (rig.taps(), numbered(9, 10, 100));
    left.send(&frames);
    assert!(right.receive(10) == frames);
    daemon.rewrite(&good);
    rig.ask("reload").unwrap();
    assert!(rig.ask("status").unwrap().last().unwrap()["refusal"].is_null());
}

#[test]
fn rules_that_name_flows_can_come_and_go() {
    let Some(rig) = Rig::new("") else { return };
    let daemon = rig.start("af-packet", "rate = '1gbit'");
    let ([mut left, mut right], frames) = (rig.taps(), numbered(9, 10, 100));
    for rest in ["[[class]]\nname = 'web'\nmatch = [{ app = 'tls' }]", ""] {
        daemon.rewrite(&config("af-packet", &format!("rate = '1gbit'\n{rest}")));
        rig.ask("reload").unwrap();
        left.send(&frames);
        assert!(right.receive(10) == frames);
    }
    daemon.stop(Signal::TERM);
}
