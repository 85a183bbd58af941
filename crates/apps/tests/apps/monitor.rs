use fairwire_apps::{Flow, FlowCounts, Monitor};

use crate::rig::{Rig, end, udp};

#[test]
fn flows_are_counted_apart_until_the_table_is_full() {
    let mut rig = Rig::new(Monitor::new(2));
    let ends = [
        ("10.0.0.1:5", "10.0.0.2:6"),
        ("[::1]:5", "[::2]:6"),
        ("10.0.0.2:6", "10.0.0.1:5"),
    ];
    for (index, len) in [(0, 100), (1, 200), (2, 300), (0, 400)] {
        let (src, dst) = ends[index];
        assert!(
            rig.pass(index % 2, &udp(src, dst).len(len).build())
                .iter()
                .all(Vec::is_empty)
        );
    }
    rig.pass(0, b"not IP");
    let monitor = rig.relay.finish().unwrap();
    let mut flows: Vec<_> = monitor
        .flows()
        .map(|(&flow, &counts)| (flow, counts))
        .collect();
    flows.sort_by_key(|&(flow, _)| flow);
    let flow = |index: usize| Flow::new(17, end(ends[index].0), end(ends[index].1));
    let counts = |packets, bytes, first, last| FlowCounts {
        packets,
        bytes,
        first,
        last,
    };
    assert_eq!(
        flows,
        [
            (flow(0), counts(2, 500, 1, 4)),
            (flow(1), counts(1, 200, 2, 2))
        ]
    );
    assert_eq!(monitor.rest(), counts(2, 306, 3, 5));
}
