//! Errors and warnings: where they point, and what they advise.

use fairwire_config::Diagnostic;

use crate::{LINK, refusal, with};

fn assert_says(diagnostic: &Diagnostic, place: (usize, usize), words: &str) {
    let found = diagnostic
        .place
        .as_ref()
        .map(|place| (place.line, place.column));
    assert!(
        found == Some(place) && diagnostic.message.contains(words),
        "{diagnostic}"
    );
}

#[test]
fn mistakes_in_the_link() {
    for (line, column, words) in [
        ("algoritm = 'drr'", 1, "did you mean `algorithm`?"),
        ("bandwidth = '1gbit'", 1, "did you mean `rate`?"),
        ("colour = 'red'", 1, "expected one of rate, between"),
        ("egress = 'a/b'", 10, "cannot name an interface"),
        (
            "egress = 'a'\nbetween = ['b', 'c']",
            10,
            "either `between` or `egress`",
        ),
        ("egress = 'a'\nio = 'af-xdp'", 10, "remove `io`"),
        ("algorithm = 'wf2q'", 13, "did you mean `wf2q+`?"),
        ("RATE = '1gbit'", 1, "set twice"),
        ("io = 'xdp'", 6, "af-packet, af-xdp"),
        ("between = ['a', 'a']", 17, "two different"),
        ("between = 'eth0'", 11, "two interfaces"),
        (
            "between = ['a', 'name-that-is-too-long']",
            17,
            "1 to 15 bytes",
        ),
        ("overhead = 999", 12, "from -64 to 256"),
        ("overhead = { mpu = 64 }", 14, "`min_frame`"),
        ("latency = 50", 11, "needs one of the units"),
        ("latency = '1s'", 11, "to 100ms"),
        ("threads = 0", 11, "from 1 to"),
        ("cpus = [1, '0-2']", 12, "CPU 1 is listed twice"),
        ("limit = 10", 9, "needs `queue = \"fifo\"`"),
        ("wait = busy", 8, "not valid TOML"),
        (
            "wait =\u{a0}'busy'",
            7,
            "U+00A0, which only looks like a space",
        ),
        ("wait = \u{201c}busy\u{201d}", 8, "U+201C"),
    ] {
        assert_says(&refusal(&format!("{LINK}{line}")), (3, column), words);
    }
    assert_says(&refusal("\n[link]\nio = 'af-xdp'"), (2, 1), "needs a rate");
    assert_says(
        &refusal("[link]\nrate = { down = '1gbit' }"),
        (2, 8),
        "both `down` and `up`",
    );
    assert!(refusal("").message.contains("needs a rate"));
}

#[test]
fn mistakes_in_a_class() {
    for (line, column, words) in [
        ("wieght = 2", 1, "did you mean `weight`?"),
        ("ceil = '1mbit'", 1, "did you mean `max`?"),
        ("weight = 0", 10, "from 1 to 1000000"),
        ("weight = 1.5", 10, "whole number"),
        ("priority = 8", 12, "from 0 to 7"),
        ("max = '0mbit'", 7, "outside the range"),
        (
            "min = '2mbit'\nmax = { up = '1mbit' }",
            7,
            "going up, `min` is 2 Mbit/s",
        ),
        (
            "parent = 'ofice'\n[[class]]\nname = 'office'",
            10,
            "did you mean `office`?",
        ),
        ("parent = 'a'", 10, "its own ancestor"),
        ("match = ['10.0.0.1']", 10, "takes a table"),
        (
            "match = [{ adress = '::1' }]",
            12,
            "did you mean `address`?",
        ),
        (
            "match = [{ host = 'https://a.example' }]",
            19,
            "without a scheme",
        ),
        (
            "match = [{ host = 'a.*.example' }]",
            19,
            "a wildcard is `*.`",
        ),
        ("match = [{ host = 'a..example' }]", 19, "single dots"),
        (
            "match = [{ app = 'bittorent' }]",
            18,
            "did you mean `bittorrent`?",
        ),
        ("match = [{ app = 'HTTPS' }]", 18, "two applications"),
        ("match = [{ cgroup = 1 }]", 12, "match `mark`"),
        ("match = [{ mark = -1 }]", 19, "not a mark"),
        ("match = [{ mark = 0x100000000 }]", 19, "not a mark"),
        ("match = [{ mark = '0x11/0xf' }]", 19, "outside the mask"),
        ("match = [{ src = '10.0.0.0/33' }]", 18, "from 0 to 32"),
        ("match = [{ src = '010.0.0.1' }]", 18, "leading zeros"),
        ("match = [{ port = [1, 65536] }]", 23, "not a port"),
        ("match = [{ port = '9-1' }]", 19, "\"1-9\""),
        ("match = [{ port = [] }]", 19, "empty list"),
        ("match = [{ dscp = 184 }]", 19, "from 0 to 63"),
        ("match = [{ protocol = 'tpc' }]", 23, "did you mean `tcp`?"),
        ("match = [{ vlan = 100.20 }]", 19, "a string in quotes"),
        ("match = [{ mac = '1:2:3' }]", 18, "not a MAC"),
    ] {
        assert_says(
            &refusal(&format!("{LINK}[[class]]\nname = 'a'\n{line}")),
            (5, column),
            words,
        );
    }
    let named = |name| refusal(&format!("{LINK}[[class]]\nname = 'a'\n[[class]]\n{name}"));
    assert_says(
        &named("name = 'a'"),
        (6, 8),
        "already a class `a`, on line 4",
    );
    assert_says(&named("name = '(control)'"), (6, 8), "built-in");
    assert_says(&named("weight = 1"), (5, 1), "needs a `name`");
}

#[test]
fn bursts_and_lending_to_children_need_what_they_rest_on() {
    for (keys, place, words) in [
        ("max_burst = '1MiB'", (5, 13), "needs a `max`"),
        (
            "min = '1mbit'\nmin_burst = '4GiB'",
            (6, 13),
            "less than 4GiB",
        ),
        ("burst = 1500", (5, 1), "`min_burst` or `max_burst`"),
        ("weight = 'Children'", (4, 8), "it has none"),
        (
            "weight = 'children'\npriority = 1",
            (6, 12),
            "its own `priority`",
        ),
    ] {
        let text = format!("{LINK}[[class]]\nname = 'a'\n{keys}");
        assert_says(&refusal(&text), place, words);
    }
}

#[test]
fn rules_that_no_table_can_look_up_are_limited() {
    let masks = |count: u32| {
        let rules = (1..=count).map(|mask| format!("{{ mark = '{mask}/{mask}' }},\n"));
        format!(
            "{LINK}[[class]]\nname = 'a'\nmatch = [\n{}]",
            String::from_iter(rules)
        )
    };
    crate::load(&masks(2048));
    assert_says(&refusal(&masks(2049)), (2054, 1), "more than 2048 in turn");
}

#[test]
fn a_table_cannot_be_written_twice() {
    for (text, place, words) in [
        ("[link]", (3, 2), "`link` is set twice"),
        ("[class]\nname = 'a'\n[class]", (5, 2), "double brackets"),
        (
            "[[class]]\nmax = { up = '1mbit' }\nmax.down = '1mbit'",
            (5, 1),
            "`max` is set twice",
        ),
        (
            "[[class]]\nmatch = []\n[[class.match]]",
            (5, 9),
            "`match` is set twice",
        ),
        (
            "[[class]]\nname = 'a'\nname = 'b'",
            (5, 1),
            "`name` is set twice",
        ),
    ] {
        assert_says(&refusal(&format!("{LINK}{text}")), place, words);
    }
    let keys: String = (0..100_000).map(|n| format!("[class.c{n}]\n")).collect();
    assert!(
        refusal(&keys)
            .message
            .contains("start each class with `[[class]]`")
    );
}

#[test]
fn limits_are_stated_and_held() {
    let chain = |depth: usize| -> String {
        let class = |n| {
            format!(
                "[[class]]\nname = 'c{n}'\nmatch = {{}}\nparent = 'c{}'\n",
                n - 1
            )
        };
        (1..=depth)
            .map(class)
            .collect::<String>()
            .replace("parent = 'c0'\n", "")
    };
    assert_eq!(with(&chain(16)).warnings, []);
    assert!(
        refusal(&format!("{LINK}{}", chain(5000)))
            .message
            .contains("`c17` is too deep")
    );

    let ports = format!("{:?}", (0..300).collect::<Vec<_>>());
    let product = format!("match = {{ port = {ports}, src_port = {ports}, dst_port = {ports} }}");
    assert!(
        refusal(&format!("{LINK}[[class]]\nname = 'a'\n{product}"))
            .message
            .contains("8000000 rules")
    );
    assert!(
        refusal(&format!("class = {}", "[".repeat(100_000)))
            .message
            .contains("nest more than 16 deep")
    );
}

#[test]
fn a_message_shows_the_line_and_no_control_character() {
    let shown = refusal(&format!(
        "{LINK}[[class]]\n\tname = \"\u{e9}\\u001b[2J\" # \u{202e}"
    ))
    .to_string();
    let lines: Vec<&str> = shown.lines().collect();
    assert!(lines[0].starts_with("configuration:4:9: a class's name"));
    assert_eq!(
        lines[1..],
        [
            "       4 |  name = \"\u{e9}\\u001b[2J\" # \u{fffd}",
            "         |         ^"
        ]
    );
    assert!(!refusal("\"\\u001b\" = 1").to_string().contains('\u{1b}'));
    assert!(
        refusal(&format!("{LINK}io = '{}'", "x".repeat(100_000)))
            .to_string()
            .len()
            < 1000
    );
}

#[test]
fn what_can_never_match_is_pointed_out() {
    let config = with(
        "[[class]]\nname = 'web'\nmatch = [{ dst = '10.0.0.0/8' }, { port = 443 }]\n\
         [[class]]\nname = 'late'\nmatch = [{ port = 443, dscp = 'ef' }, { port = [80, 443] }]\n\
         [[class]]\nname = 'odd'\nmatch = [{ protocol = 'icmp', port = 7 }, { src = '10.1.2.3/16' }]\n\
         [[class]]\nname = 'lost'\n\
         [[class]]\nname = 'site'\nmatch = { address = '10.7.0.0/16' }\n\
         [[class]]\nname = 'six'\nparent = 'site'\nmatch = { address = '2001:db8::/32' }\n",
    );
    let expected = [
        (
            (8, 10),
            "this rule of `late` can never match: rule 2 of `web`, on line 5, takes all",
        ),
        ((8, 39), "part of this rule of `late`"),
        ((11, 10), "contradict"),
        ((11, 51), "all of 10.1.0.0/16"),
        ((13, 8), "no packet can reach `lost`"),
        ((20, 9), "outside the rules of `site`"),
    ];
    assert_eq!(config.warnings.len(), expected.len());
    for (warning, (place, words)) in config.warnings.iter().zip(expected) {
        assert_says(warning, place, words);
    }
}

#[test]
fn minimums_that_do_not_fit_are_pointed_out_once() {
    let child = |name, min| {
        format!("[[class]]\nname = '{name}'\nparent = 'site'\nmin = {min}\nmatch.mac = '{name}'\n")
    };
    let children = child("0:0:0:0:0:1", "'30mbit'") + &child("0:0:0:0:0:2", "{ down = '20mbit' }");
    let config = with(&format!(
        "[[class]]\nname = 'site'\nmax = '40mbit'\n{children}"
    ));
    assert_eq!(config.warnings.len(), 1);
    let words = "under `site` add up to 50 Mbit/s going down, more than its maximum of 40 Mbit/s";
    assert_says(&config.warnings[0], (9, 7), words);

    let config = with(&format!(
        "[[class]]\nname = 'site'\n{}",
        child("0:0:0:0:0:1", "'1gbit'")
    ));
    assert_eq!(config.warnings.len(), 1);
    assert_says(
        &config.warnings[0],
        (4, 8),
        "at the top add up to 1 Gbit/s each way",
    );
}

#[test]
fn a_slip_in_every_class_is_counted_rather_than_listed() {
    let classes: String = (0..500)
        .map(|n| format!("[[class]]\nname = {n}\n"))
        .collect();
    let warnings = with(&classes).warnings;
    assert_eq!(warnings.len(), 21);
    assert!(warnings[20].message.starts_with("480 more"));
}
