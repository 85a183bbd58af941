//! `fairwire import`, and then the commands that an operator tries next.

use std::fs;

use fairwire_testbed::corpus;

use crate::sandbox::Sandbox;

/// Imports into `c.toml`, and returns what was logged.
#[track_caller]
fn import(sandbox: &Sandbox, line: &str) -> String {
    let output = sandbox.command(&format!("import {line}")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    fs::write(sandbox.path("c.toml"), output.stdout).unwrap();
    String::from_utf8(output.stderr).unwrap()
}

fn answer(sandbox: &Sandbox, line: &str) -> String {
    let output = sandbox.command(line).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

/// The first block of a language in the manual's page.
fn example(language: &str) -> &'static str {
    let page = include_str!("../../../../docs/migrating.md");
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    rest.split("```").next().unwrap()
}

#[test]
fn the_manuals_script_gives_the_manuals_configuration_which_can_be_simulated() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("shape.sh"), example("bash")).unwrap();
    assert_eq!(import(&sandbox, "tc shape.sh"), "");
    assert_eq!(
        fs::read_to_string(sandbox.path("c.toml")).unwrap(),
        example("toml")
    );
    assert_eq!(
        sandbox.json("import tc shape.sh")[0]["config"],
        example("toml")
    );
    assert!(answer(&sandbox, "check c.toml").contains("1:20"));

    let Some(captures) = corpus("captures") else {
        return;
    };
    let files = fs::read_dir(captures)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let capture = files
        .filter(|file| file.extension() == Some("pcap".as_ref()))
        .min();
    fs::copy(capture.unwrap(), sandbox.path("in.pcap")).unwrap();
    assert!(!sandbox.json("simulate c.toml in.pcap").is_empty());
}

#[test]
fn a_script_keeps_tcs_megabytes_and_the_import_says_so() {
    let sandbox = Sandbox::new();
    let script = b"# d\xe9bit\ntc qdisc add dev $DEV root tbf rate $1\n";
    fs::write(sandbox.path("s.sh"), script).unwrap();
    assert!(
        sandbox
            .failure("import tc s.sh")
            .contains("s.sh:2:18: `$DEV`")
    );
    let log = import(&sandbox, "tc s.sh --set DEV=eth0 -- 10mbps");
    assert!(log.contains("s.sh:2:") && log.contains("80mbit"), "{log}");
    assert!(answer(&sandbox, "check c.toml").contains("80 Mbit/s"));
}

#[test]
fn subscribers_saved_as_utf_16_are_read_and_a_shared_address_is_pointed_out() {
    let sandbox = Sandbox::new();
    let text = "\u{feff}Circuit Name\tIPv4\tDownload Max\tUpload Max\nCafé\t10.0.0.1\t5\t1\nInn\t10.0.0.1\t5\t1";
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(sandbox.path("d.csv"), bytes).unwrap();
    let log = import(&sandbox, "libreqos d.csv --rate 1gbit,50mbit");
    assert!(
        log.contains("`Inn` can never match") && log.contains("`Café`"),
        "{log}"
    );
    let config = fs::read_to_string(sandbox.path("c.toml")).unwrap();
    assert!(config.contains("rate = { down = \"1gbit\", up = \"50mbit\" }"));
}

#[test]
fn libreqoss_own_examples_are_imported() {
    let Some(formats) = corpus("formats") else {
        return;
    };
    let sandbox = Sandbox::new();
    fs::copy(
        formats.join("ShapedDevices.example.csv"),
        sandbox.path("d.csv"),
    )
    .unwrap();
    fs::copy(formats.join("network.example.json"), sandbox.path("n.json")).unwrap();
    let log = import(&sandbox, "libreqos d.csv n.json");
    assert!(
        log.contains("older layout") && log.matches("warning").count() == 1,
        "{log}"
    );
    let tree = answer(&sandbox, "check c.toml");
    assert!(
        tree.contains("1.5 Gbit/s") && tree.contains("50.25 Mbit/s"),
        "{tree}"
    );
    for (address, path) in [
        ("100.64.0.2", "Site_1 > AP_A > 10001"),
        (
            "fdd7:b724:0:5ff::1",
            "Site_1 > Site_3 > PoP_5 > PoP_6 > AP_11 > 10005",
        ),
        ("100.64.0.11", "Site_1 > 10011"),
    ] {
        let found = answer(&sandbox, &format!("which c.toml {address}"));
        assert!(found.contains(path), "{found}");
    }
}
