//! Units and field values.

use fairwire_config::fields;
use fairwire_config::units::{self, BitRate, Time};
use fairwire_sched::Nanos;

#[test]
fn rates_are_exact() {
    for (text, bits) in [
        ("1kbit", 1_000),
        ("64000bit", 64_000),
        ("1.1 Gbit/s", 1_100_000_000),
        (".5MBIT", 500_000),
        ("1_000mbit", 1_000_000_000),
        ("19.999000000000000000000mbit", 19_999_000),
        ("1mibit", 1 << 20),
        ("100\u{a0}tbit", 100_000_000_000_000),
    ] {
        assert_eq!(units::rate(text).unwrap().bits_per_second(), bits, "{text}");
    }
}

#[test]
fn a_rate_that_could_be_bits_or_bytes_is_refused_with_both_readings() {
    for text in ["10mbps", "10 Mbps", "10MB/s", "10M"] {
        let message = units::rate(text).unwrap_err();
        assert!(
            message.contains("\"10mbit\"") && message.contains("\"80mbit\""),
            "{message}"
        );
    }
}

#[test]
fn other_bad_rates_name_their_fault() {
    for (text, words) in [
        ("100", "needs a unit"),
        ("1,5mbit", "comma"),
        ("999bit", "outside the range"),
        ("101tbit", "outside the range"),
        ("99999999999999tbit", "outside the range"),
        ("-1mbit", "not a number"),
        ("1.2.3mbit", "not a number"),
        ("mbit", "not a number"),
        ("10mbti", "did you mean `mbit`?"),
        ("10\u{e9}\u{e9}", "unknown unit"),
    ] {
        let message = units::rate(text).unwrap_err();
        assert!(message.contains(words), "{text}: {message}");
    }
}

#[test]
fn quantities_show_four_digits() {
    let rates = [0, 999, 1_000, 1_234_567, 999_960_000, 100_000_000_000_000]
        .map(|bits| BitRate(bits).to_string());
    assert_eq!(
        rates,
        [
            "0 bit/s",
            "999 bit/s",
            "1 kbit/s",
            "1.235 Mbit/s",
            "1 Gbit/s",
            "100 Tbit/s"
        ]
    );
    let times = [14_400, 1_050_000, 7_200_000_000_000].map(|nanos| Time(Nanos(nanos)).to_string());
    assert_eq!(times, ["14.4 \u{b5}s", "1.05 ms", "7200 s"]);
}

#[test]
fn fields_take_their_usual_notations() {
    for text in [
        "02:00:5E:10:00:07",
        "02-00-5e-10-00-07",
        "0200.5e10.0007",
        "2:0:5e:10:0:7",
        "02005e100007",
    ] {
        assert_eq!(fields::mac(text), Ok([2, 0, 0x5e, 0x10, 0, 7]));
    }
    assert_eq!(
        ["EF", "46", "0x2e", "af41", "cs6"].map(|text| fields::dscp(text).unwrap()),
        [46, 46, 46, 34, 48]
    );
    assert_eq!(
        ["UDP", "17", "ipv6_icmp"].map(|text| fields::protocol(text).unwrap()),
        [17, 17, 58]
    );
}
