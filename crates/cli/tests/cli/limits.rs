//! Past each limit comes a clear refusal, under caps on memory and CPU time.

use std::fs::{self, File};
use std::process::Command;

use crate::sandbox::Sandbox;

const LINK: &str = "[link]\nrate = '1mbit'\n";
/// Caps on address space, in MiB: for most cases, and for those that only a huge input can reach.
const LITTLE: u32 = 512;
const MUCH: u32 = 2560;

/// Runs a line of shell, in which `fairwire` is held to `mib` and to a minute of CPU time, and is
/// to fail with a message that has `wanted`. Neither cap ends it in that way.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, mib: u32, line: &str, wanted: &str) {
    let caps = format!("ulimit -v {} -t 60 -c 0", mib << 10);
    let output = Command::new("bash")
        .arg("-c")
        .arg(format!("fairwire() ({caps} && exec \"$0\" \"$@\"); {line}"))
        .arg(env!("CARGO_BIN_EXE_fairwire"))
        .current_dir(sandbox.path(""))
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    let is_refusal = matches!(output.status.code(), Some(1 | 2)) && log.contains(wanted);
    assert!(
        is_refusal,
        "{line}: not {wanted:?}: {}: {log}",
        output.status
    );
    assert!(log.len() < 2000, "{line}: {log}");
}

#[track_caller]
fn assert_file_refused(command: &str, mib: u32, content: impl AsRef<[u8]>, wanted: &str) {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("link"), LINK).unwrap();
    fs::write(sandbox.path("file"), content).unwrap();
    assert_refused(&sandbox, mib, &format!("fairwire {command}"), wanted);
}

fn each(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

#[test]
fn text_that_is_too_long_or_has_no_end() {
    let sandbox = Sandbox::new();
    let huge = File::create(sandbox.path("huge")).unwrap();
    huge.set_len((1 << 30) + 1).unwrap();
    for command in ["check", "run", "import tc", "import libreqos"] {
        for (file, wanted) in [
            ("huge", "limit of 1 GiB"),
            ("/dev/zero", "not text"),
            ("/dev/urandom", "not text"),
        ] {
            let line = format!("fairwire {command} {file}");
            assert_refused(&sandbox, LITTLE, &line, wanted);
        }
    }
    let line = "yes | fairwire check /dev/stdin";
    assert_refused(&sandbox, MUCH, line, "limit of 1 GiB");
}

#[test]
fn values_out_of_range() {
    let long = "x".repeat(1 << 20);
    let class = |line: &str| format!("[[class]]\nname = 'a'\n{line}");
    for (rest, wanted) in [
        (class("max = '101tbit'"), "from 1kbit to 100tbit"),
        (class("min = '999bit'"), "from 1kbit to 100tbit"),
        (class("weight = 1000001"), "from 1 to 1000000"),
        (class("priority = 8"), "from 0 to 7"),
        (class("queue = 'fifo'\nlimit = 1048577"), "to 1048576"),
        (class(&format!("parent = '{long}'")), "1 to 255 bytes"),
        (class(&format!("{long} = 1")), "unknown key"),
        (
            class(&format!("match.host = '{}a'", &"a.".repeat(127))),
            "at most 253",
        ),
        (
            class(&format!("match.host = '*{}'", ".a".repeat(25))),
            "at most 24 labels",
        ),
        ("overhead = 257".into(), "from -64 to 256"),
        ("latency = '101ms'".into(), "to 100ms"),
        ("inspectors = 257".into(), "from 1 to 256"),
        ("threads = 1025".into(), "from 1 to 1024"),
        ("cpus = '0-99999999999'".into(), "below 1024"),
        ("egress = 'sixteen-letters!'".into(), "15"),
        (
            format!("[clients]\nsocket = '/{}'", &long[..107]),
            "107 bytes",
        ),
        ("[clients]\nmax_clients = 32769".into(), "to 32768"),
        ("[clients]\nmax_frame = 65536".into(), "to 65535"),
        (
            "[metrics]\nlisten = 1\nmax_classes = 200001".into(),
            "to 200000",
        ),
    ] {
        assert_file_refused("check file", LITTLE, format!("{LINK}{rest}"), wanted);
    }
}

#[test]
fn a_file_that_is_too_deep_or_multiplies() {
    let chain = each(100_000, |n| {
        format!("[[class]]\nname = '{}'\nparent = '{n}'\n", n + 1)
    });
    let ports = each(3000, |n| format!("{n},"));
    let product = format!("match = {{ src_port = [{ports}], dst_port = [{ports}] }}");
    // The search for the name that was meant could compare these for minutes.
    let names = each(100_000, |n| format!("[[class]]\nname = '{n:x>255}'\n"));
    for (rest, wanted) in [
        (
            format!("[[class]]\nname = '0'\n{chain}"),
            "at most 16 levels",
        ),
        (
            format!("[[class]]\nname = 'a'\n{product}"),
            "more than 8000000 rules",
        ),
        (
            format!("{names}parent = '{:y>255}'", ""),
            "there is no class",
        ),
        (
            format!("cpus = {}", "[".repeat(1 << 20)),
            "nest more than 16 deep",
        ),
        (each(100_000, |n| format!("key{n} = 1\n")), "256 keys"),
    ] {
        assert_file_refused("check file", LITTLE, format!("{LINK}{rest}"), wanted);
    }
}

#[test]
fn too_many_classes_or_too_much_in_one() {
    let classes = each(1 << 21, |n| format!("[[class]]\nname='{n:x}'\n"));
    for (rest, wanted) in [
        (classes, "more than 2097151 classes"),
        ("\n".repeat(200 << 20), "split it into several classes"),
    ] {
        assert_file_refused("check file", MUCH, format!("{LINK}{rest}"), wanted);
    }
}

#[test]
fn scripts_that_never_end_or_grow_without_bound() {
    let root = "tc qdisc add dev a root handle 1: htb\n";
    let chain = each(100, |n| {
        format!(
            "tc class add dev a parent 1:{n} classid 1:{} htb rate 1mbit\n",
            n + 1
        )
    });
    for (script, wanted) in [
        ("while true; do :; done".into(), "loops go on too long"),
        ("for n in $(seq 99999999999); do :; done".into(), "too"),
        ("a=x; while true; do a=$a$a; done".into(), "too"),
        ("f() { f; }; f".into(), "nest more than 128"),
        ("{ ".repeat(1 << 20), "nests more than 48"),
        (format!("a=$(({}1))", "(".repeat(1 << 20)), "file:2:"),
        (chain, "at most 14 levels"),
    ] {
        let script = format!("{root}{script}\n");
        assert_file_refused("import tc file", 2 * LITTLE, script, wanted);
    }
}

#[test]
fn a_network_that_is_too_deep_or_a_sheet_without_a_header() {
    let sandbox = Sandbox::new();
    let header = "Circuit ID,Circuit Name,Device ID,Device Name,Parent Node,MAC,IPv4,IPv6,\
        Download Min Mbps,Upload Min Mbps,Download Max Mbps,Upload Max Mbps,Comment\n";
    let sheet = format!("{header}1,a,1,a,,,10.0.0.1,,1,1,2,2,\n");
    fs::write(sandbox.path("sheet"), &sheet).unwrap();
    for (levels, wanted) in [(16, "at most 15 levels"), (100_000, "network:1:")] {
        let rates = r#""downloadBandwidthMbps":9,"uploadBandwidthMbps":9"#;
        let open = each(levels, |n| format!(r#"{{"n{n}":{{{rates},"children":"#));
        let network = format!("{open}{{}}{}", "}}".repeat(levels));
        fs::write(sandbox.path("network"), network).unwrap();
        assert_refused(
            &sandbox,
            LITTLE,
            "fairwire import libreqos sheet network",
            wanted,
        );
    }
    let titled = "a title\n".repeat(21) + &sheet;
    assert_file_refused("import libreqos file", LITTLE, titled, "header");
}

pub fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[test]
fn captures_whose_lengths_lie_and_whose_ends_never_come() {
    let pcap = words(&[0xa1b2_c3d4, 4 << 16 | 2, 0, 0, u32::MAX, 1]);
    let section = words(&[0x0a0d_0d0a, 28, 0x1a2b_3c4d, 1, u32::MAX, u32::MAX, 28]);
    let interface = words(&[1, 20, 1, 0, 20]);
    let pcapng = [section, interface.clone()].concat();
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("link"), LINK).unwrap();
    for (start, rest, wanted) in [
        (&vec![], vec![], "neither a pcap nor"),
        (&pcap, vec![], "packet 1, at byte 24: the file is damaged"),
        (&pcap, words(&[1, 0, u32::MAX, 60]), "past the limit"),
        (&pcap, words(&[1, 0, 60, u32::MAX]), "limit of 524288"),
        (&pcap, words(&[1, 0, 524_289, 60]), "limit of 524288"),
        (&pcapng, vec![], "damaged"),
        (&pcapng, words(&[6, u32::MAX - 3]), "past the limit"),
        (
            &pcapng,
            words(&[6, 32, 0, 0, 0, u32::MAX, 60, 32]),
            "longer than its block",
        ),
        (
            &pcapng,
            words(&[6, 32, 0, 0, 0, 0, u32::MAX, 32]),
            "limit of 524288",
        ),
        (&pcapng, interface.repeat(1 << 18), "limit of 4 MiB"),
    ] {
        fs::write(sandbox.path("start"), [start, &rest[..]].concat()).unwrap();
        // A simulation sets aside addresses for full queues of each size of frame.
        for (command, mib) in [("inspect", LITTLE), ("simulate link", MUCH)] {
            let line = format!("cat start /dev/zero | fairwire {command} -");
            assert_refused(&sandbox, mib, &line, wanted);
        }
    }
}

#[test]
fn options_out_of_range() {
    for (command, wanted) in [
        ("inspect file --regex '[ab]*a[ab]{30}'", "limit"),
        ("inspect file --regex '((a{999}){999}){999}'", "limit"),
        ("inspect file --regex={0..1024}", "1024 expressions"),
        ("inspect file --workers 257", "0..=256"),
        ("inspect file --max-flows 0", "1..=1073741824"),
        ("bounds link --frame 524289", "1..=524288"),
        ("simulate link file --mtu 575", "576.."),
        ("kernel none0 --dispatchers 65", "from 0 to 64"),
    ] {
        assert_file_refused(command, LITTLE, "", wanted);
    }
}
