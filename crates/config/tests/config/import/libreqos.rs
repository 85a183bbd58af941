//! LibreQoS's subscribers and topology.

use fairwire_config::Direction::{Down, Up};
use fairwire_config::import::{self, Imported};
use fairwire_config::{Config, Error, units};
use fairwire_sched::Queue;

use super::{assert_refused, noted, source};
use crate::{class, leaf, load, udp};

const HEADER: &str = "Circuit ID,Circuit Name,Device ID,Device Name,Parent Node,MAC,IPv4,IPv6,\
    Download Min Mbps,Upload Min Mbps,Download Max Mbps,Upload Max Mbps,Comment\n";
const ROWS: &str =
    "7,Mill,1,router,North AP,,\"100.64.0.1, 100.64.1.0/28\",2001:db8:7::/56,0.5,0.25,50,10.5,
8,Inn,2,router,Hill,,100.64.0.2,,1,1,20,20,
7,Mill,3,camera,North AP,,100.64.0.3,,0.5,0.25,50,10.5,second device
";
const NETWORK: &str = r#"{
    "Hill": { "downloadBandwidthMbps": 900, "uploadBandwidthMbps": 300, "type": "site", "id": "h-1",
        "children": { "Mast": { "virtual": true, "downloadBandwidthMbps": 1, "children": {
            "North AP": { "downloadBandwidthMbps": 100.5, "uploadBandwidthMbps": "40", "id": 17 } } } } },
    "Dale": { "downloadBandwidthMbps": 100, "uploadBandwidthMbps": 100, "children": {} }
}"#;

fn try_files(devices: &str, network: &str) -> Result<Imported, Error> {
    import::libreqos(&source(devices), Some(&source(network)), None)
}

#[track_caller]
fn files(devices: &str) -> Imported {
    try_files(devices, NETWORK).unwrap_or_else(|error| panic!("{devices}\n{error}"))
}

fn parent<'a>(config: &'a Config, name: &str) -> Option<&'a str> {
    class(config, name, Down)
        .parent
        .map(|id| config.names.get(id))
}

#[test]
fn nodes_and_circuits_read_as_one_would_write_them() {
    let imported = files(&format!("{HEADER}{ROWS}"));
    let expected = r#"# Imported from LibreQoS.

[link]
# To run it, name the ports: between = ["wan0", "lan0"]
rate = { down = "1gbit", up = "400mbit" }
overhead = "none"

[[class]]
name = "Hill"
max = { down = "900mbit", up = "300mbit" }
weight = 2

[[class]]
name = "North AP"
parent = "Hill"
max = { down = "100.5mbit", up = "40mbit" }

[[class]]
name = "Dale"
max = "100mbit"

[[class]]
name = "7 Mill"
parent = "North AP"
min = { down = "500kbit", up = "250kbit" }
max = { down = "50mbit", up = "10.5mbit" }
match = [
    { address = ["100.64.0.1", "100.64.1.0/28", "2001:db8:7::/56"] },
    { address = "100.64.0.3" },
]

[[class]]
name = "8 Inn"
parent = "Hill"
min = "1mbit"
max = "20mbit"
match = [{ address = "100.64.0.2" }]
"#;
    assert_eq!(imported.text, expected);
    assert_eq!(imported.notes, []);
    let config = load(&imported.text);
    assert_eq!(
        leaf(&config, Down, &udp("192.0.2.1:1", "100.64.1.15:1")),
        "7 Mill"
    );
    assert_eq!(
        leaf(&config, Up, &udp("[2001:db8:7:ff::1]:1", "[::1]:1")),
        "7 Mill"
    );
}

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let plain = format!("{HEADER}{ROWS}");
    let expected = files(&plain).text;
    let semicolons = plain.replace(',', ";").replace("0.5;0.25", "0,5;0,25");
    let reversed = "Upload Max,Download Max,Upload Min,Download Min,IPv6,IPv4,Parent Node,Circuit Name,Circuit ID
        10.5,50,0.25,0.5,2001:db8:7::/56,100.64.0.1 100.64.1.0/28,North AP,Mill,7
        20,20,1,1,,100.64.0.2,Hill,Inn,8
        ,,,,,100.64.0.3,,Mill,7";
    for variant in [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        format!("# it's \"generated\n\n{HEADER}\n,,,,\n  # end\n{ROWS}#"),
        format!("Subscribers, March\n{}{ROWS}", HEADER.to_uppercase()),
        format!(
            "{HEADER}{}",
            ROWS.replace("router,", " router , ")
                .replace(",1,1,", ", 1 ,\t1,")
        ),
        format!("{HEADER}{}", ROWS.replace(",\n", "\n")),
        format!("{HEADER}{}", ROWS.replacen('\n', &format!("\n{HEADER}"), 1)),
        plain.replace(",", "\t"),
        semicolons,
        reversed.into(),
    ] {
        assert_eq!(files(&variant).text, expected, "{variant}");
    }
}

#[test]
fn rows_of_the_older_layout_are_read_under_the_newer_header_and_noted() {
    let header = HEADER
        .replace("Node,", "Node,Parent Node ID,Anchor Node ID,")
        .replace('\n', ",sqm\n");
    let newer = "9,Farm,4,router,Dale,17,,,100.64.0.9,,1,1,5,5,,none\n10,Barn,5,,,,h-1,,100.64.0.10,,1,1,5,5\n";
    let imported = files(&format!("{header}{newer}{ROWS}"));
    assert_eq!(noted(&imported, "older layout"), Some(4));
    let config = load(&imported.text);
    let parents = ["9 Farm", "10 Barn", "8 Inn"].map(|name| parent(&config, name).unwrap());
    assert_eq!(parents, ["North AP", "Hill", "Hill"]);
    assert_eq!(
        class(&config, "7 Mill", Up).max,
        units::rate("10.5mbit").ok()
    );
    assert!(matches!(
        class(&config, "9 Farm", Up).queue,
        Queue::Fifo { .. }
    ));
}

#[test]
fn a_bad_row_is_refused_with_its_line_and_column() {
    for (row, cell, words) in [
        (
            "9,\"Å, B\",4,d,Hill,,100.64.0.256,,1,1,5,5,",
            "100.64",
            "`IPv4`",
        ),
        (
            "9,n,4,d,Hill,,100.64.0.9,2001:db8::/129,1,1,5,5,",
            "2001",
            "`IPv6`",
        ),
        (
            "9,n,4,d,Hill,,100.64.0.9,100.64.0.10,,1,1,5,5",
            "100.64.0.10",
            "needs quotes",
        ),
        (
            "9,n,4,d,Hill,,100.64.0.9,,1,1,fast,5,",
            "fast",
            "`Download Max Mbps`",
        ),
        (
            "9,n,4,d,Hill,,100.64.0.9,,1,1,\"1,000\",5,",
            "\"1,",
            "thousands",
        ),
        ("9,n,4,d,Hill,,100.64.0.9,,1,1,5,-5,", "-5", "range"),
        ("9,n,4,d,Hill,,100.64.0.9,,1,1,5,NaN,", "NaN", "range"),
        (
            "9,n,4,d,Hill,,100.64.0.9,,1,77,5,5,",
            "77",
            "above the maximum",
        ),
        (
            "9,n,4,d,Hill,,100.64.0.9,,1,1,5,5,a,stray",
            "stray",
            "14 cells",
        ),
        (
            "9,n,4,d,Hill,,100.64.0.9,,1,1,5,5,\"open",
            "\"open",
            "never closed",
        ),
    ] {
        let devices =
            format!("{HEADER}# a comment\r\n\r\n{row}\n8,Inn,2,d,Hill,,100.64.0.2,,1,1,20,20,\n");
        let column = assert_refused(try_files(&devices, NETWORK), 4, words);
        assert_eq!(
            column,
            row[..row.find(cell).unwrap()].chars().count() + 1,
            "{row}"
        );
    }
    assert_refused(try_files(ROWS, NETWORK), 1, "no header");
    assert_refused(
        try_files(&HEADER.replace("Upload Max", "Up"), NETWORK),
        1,
        "`Upload Max Mbps`",
    );
}

#[test]
fn a_bad_network_is_refused_with_its_line() {
    let devices = format!("{HEADER}{ROWS}");
    for (network, line, words) in [
        (
            NETWORK.replace("100.5", "\"fast\""),
            4,
            "`fast` is not a bandwidth",
        ),
        (
            NETWORK.replace("\"uploadBandwidthMbps\": 100,", ""),
            5,
            "`Dale`",
        ),
        (NETWORK.replace("{} }", "{} },"), 6, "comma"),
        ("[]".into(), 1, "an object of nodes"),
        ("{\"a\":{\"children\":".repeat(200), 1, "recursion"),
    ] {
        assert_refused(try_files(&devices, &network), line, words);
    }
}

#[test]
fn a_flat_network_takes_the_given_rate_or_says_that_it_has_none() {
    let devices = format!("{HEADER}{ROWS}");
    let imported = try_files(&devices, "{}").unwrap();
    assert!(
        imported
            .text
            .contains("rate = { down = \"70mbit\", up = \"30.5mbit\" }")
    );
    assert_eq!(
        (imported.notes.len(), noted(&imported, "--rate")),
        (1, Some(0))
    );
    let rate = ["1gbit", "1gbit"].map(|text| units::rate(text).unwrap());
    let imported = import::libreqos(&source(&devices), None, Some(rate)).unwrap();
    assert!(imported.text.contains("rate = \"1gbit\""));
    assert_eq!(noted(&imported, "without network.json"), Some(2));
    assert_eq!(parent(&load(&imported.text), "7 Mill"), None);
}

#[test]
fn doubtful_rows_are_noted_and_any_name_stays_a_name() {
    let names = [
        "Hill",
        "Hill",
        "DEFAULT",
        "(control)",
        "\"a\"\"\n[link]\\\u{1b}\"",
        &"é".repeat(200),
    ];
    let mut devices = format!("{HEADER}{ROWS}8,Inn,9,d,Hill,,100.64.0.9,,1,1,25,20,\n");
    for (number, name) in names.iter().enumerate() {
        devices += &format!(",{name},,,Nowhere,,100.65.0.{number},,0,0,5,5,\n");
    }
    let imported = files(&(devices + ",Total,,,,,,,9,9,99,99,"));
    assert_eq!(noted(&imported, "no address"), Some(13));
    assert!(!imported.text.contains("Total"));
    assert_eq!(noted(&imported, "other rates"), Some(5));
    assert_eq!(noted(&imported, "no node `Nowhere`"), Some(6));
    let config = load(&imported.text);
    let of = |number: usize| {
        leaf(
            &config,
            Down,
            &udp("192.0.2.1:1", &format!("100.65.0.{number}:1")),
        )
    };
    let expected = [
        "Hill #2",
        "Hill #3",
        "DEFAULT #1",
        "(control) #1",
        "a\"\u{fffd}[link]\\\u{fffd}",
    ];
    assert_eq!([0, 1, 2, 3, 4].map(of), expected);
    assert!(of(5).starts_with("éé"));
}
