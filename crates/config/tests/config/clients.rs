//! The `[clients]` table.

use fairwire_config::{Clients, Config};

use crate::{LINK, refusal, with};

const CLASSES: &str = "
class = [
    { name = 'office', match = [{ vlan = 1 }] },
    { name = 'calls', parent = 'office', match = [{ dscp = 'ef' }] },
    { name = 'backup' },
]
";

fn allowed(config: &Config, entry: usize) -> Vec<&str> {
    let ranges = &config.clients.as_ref().unwrap().allow[entry].classes;
    let ids = ranges.iter().flat_map(|range| range.start.0..range.end.0);
    ids.map(|id| config.names.get(fairwire_sched::ClassId(id)))
        .collect()
}

#[test]
fn there_are_no_clients_without_the_table_and_it_needs_no_key() {
    assert_eq!(with("").clients, None);
    assert_eq!(with("[clients]").clients, Some(Clients::default()));
}

#[test]
fn a_class_is_allowed_with_all_below_it() {
    let config = crate::load(&format!(
        "{CLASSES}{LINK}
        [clients]
        socket = '/run/x.sock'
        max-clients = 3
        max_memory = '1.5 MiB'
        max_frame = 1514
        [[clients.allow]]
        user = ['alice', 1001]
        classes = 'office'
        [[clients.allow]]
        user = 'bob'
        classes = ['backup', 'calls']
        modes = 'grants'"
    ));
    assert_eq!(allowed(&config, 0), ["office", "calls", "office/default"]);
    assert_eq!(allowed(&config, 1), ["backup", "calls"]);
    let clients = config.clients.unwrap();
    assert_eq!(clients.socket.unwrap().to_str(), Some("/run/x.sock"));
    assert_eq!(
        (clients.max_clients, clients.max_memory, clients.max_frame),
        (3, 3 << 19, 1514)
    );
    assert_eq!(clients.allow[0].users, ["alice", "1001"]);
    let modes = clients.allow.iter().map(|one| (one.frames, one.grants));
    assert!(modes.eq([(true, true), (false, true)]));
}

#[test]
fn entries_may_stand_between_the_classes_of_a_long_file() {
    let tenant =
        |n| format!("[[class]]\nname = 't{n}'\n[[clients.allow]]\nuser = {n}\nclasses = 't{n}'\n");
    let config = with(&(0..500).map(tenant).collect::<String>());
    assert!((0..500).all(|n| allowed(&config, n) == [format!("t{n}")]));
}

#[test]
fn mistakes_are_placed_and_explained() {
    for (line, column, words) in [
        ("socket = 'clients.sock'", 10, "absolute path"),
        ("path = '/run/x'", 1, "did you mean `socket`?"),
        ("max_clients = 0", 15, "from 1 to 32768"),
        ("max_memory = 100", 14, "at least 4KiB"),
        ("max_memory = '1 gbit'", 14, "units"),
        ("max_frame = 70000", 13, "from 64 to 65535"),
        ("allow = [{ user = 'a' }]", 10, "needs both"),
        (
            "allow = [{ user = -1, classes = 'default' }]",
            19,
            "not a user",
        ),
        (
            "allow = [{ user = 'a', classes = 'defalt' }]",
            34,
            "did you mean `default`?",
        ),
        (
            "allow = [{ user = 'a', classes = '(control)' }]",
            34,
            "no class",
        ),
        (
            "allow = [{ user = 'a', classes = 'default', modes = 'grant' }]",
            53,
            "`grants`",
        ),
    ] {
        let diagnostic = refusal(&format!("{LINK}[clients]\n{line}"));
        let place = diagnostic.place.as_ref().map(|at| (at.line, at.column));
        assert!(
            place == Some((4, column)) && diagnostic.message.contains(words),
            "{diagnostic}"
        );
    }
}
