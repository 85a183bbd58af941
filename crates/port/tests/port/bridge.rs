//! Members of a bridge, attached in both ways.

use fairwire_buffer::Pool;
use fairwire_packet::build::Frame;
use fairwire_port::{Bridge, Interface, PacketOptions, Port, XdpPort};

use crate::cables::{CAPACITY, Cables, bytes, receive, send_all, send_bytes};
use crate::egress::{ATTACHMENTS, keep_alive};

/// From the station on `side` to the other.
fn frame(side: u8) -> Vec<Vec<u8>> {
    let frame = Frame::udp(([192, 0, 2, 1], 1).into(), ([192, 0, 2, 2], 2).into());
    vec![
        frame
            .macs([2, 0, 0, 0, 0, side], [2, 0, 0, 0, 0, 1 - side])
            .build(),
    ]
}

#[test]
fn transit_goes_to_the_ports_only_while_their_hearts_beat() {
    for (attachment, is_xdp) in ATTACHMENTS
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        let Some(cables) = Cables::new("") else {
            return;
        };
        cables
            .inside
            .run("ip link add br0 up type bridge mcast_snooping 0");
        cables.inside.run("ip link set port0 master br0");
        cables.inside.run("ip link set port1 master br0");
        let (bridge, mut cache) = cables.inside.enter(|| {
            let members = ["port0", "port1"].map(|name| Interface::find(name).unwrap());
            let members = members.each_ref();
            let pool = Pool::with_chunks(CAPACITY, XdpPort::chunks(members).unwrap()).unwrap();
            let (options, xdp) = (PacketOptions::default(), is_xdp.then_some(&pool));
            (
                Bridge::open(members, options, attachment, xdp).unwrap(),
                pool.cache(),
            )
        });
        let (peers, cache) = (cables.peers(), &mut cache);
        bridge.ports.iter().for_each(|port| keep_alive(&**port));
        for (round, side) in [0, 1, 0, 1].into_iter().enumerate() {
            let (sent, from, to) = (frame(side), usize::from(side), usize::from(1 - side));
            send_bytes(&peers[from], cache, &sent);
            let taken = receive(&*bridge.ports[from], cache, 1);
            // Once both stations are known, their frames come by AF_XDP.
            let is_in_chunk = cache.pool().chunk_address(&taken[0]).is_some();
            assert_eq!(is_in_chunk, is_xdp && round >= 2);
            receive(&peers[to], cache, 0);
            send_all(&*bridge.ports[to], cache, taken);
            assert_eq!(bytes(&receive(&peers[to], cache, 1)), sent);
        }
        bridge.ports[0].heartbeat().unwrap().retire();
        send_bytes(&peers[0], cache, &frame(0));
        assert_eq!(bytes(&receive(&peers[1], cache, 1)), frame(0));
        receive(&*bridge.ports[0], cache, 0);
    }
}
