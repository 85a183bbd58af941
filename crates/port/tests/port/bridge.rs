//! Members of a bridge, attached in both ways.

use std::fs;

use fairwire_buffer::{Cache, Pool};
use fairwire_packet::build::Frame;
use fairwire_port::{Attachment, Bridge, Interface, PacketOptions, PacketPort, Port, XdpPort};
use fairwire_testbed::has_programs;

use crate::cables::{CAPACITY, Cables, bytes, receive, send_all, send_bytes};
use crate::egress::{ATTACHMENTS, keep_alive};

/// From the station on `side` to the other.
fn frame(side: u8) -> Frame {
    let frame = Frame::udp(([192, 0, 2, 1], 1).into(), ([192, 0, 2, 2], 2).into());
    frame.macs([2, 0, 0, 0, 0, side], [2, 0, 0, 0, 0, 1 - side])
}

struct Rig {
    bridge: Bridge,
    peers: [PacketPort; 2],
    cache: Cache,
    cables: Cables,
}

impl Rig {
    fn new(attachment: Attachment, is_xdp: bool) -> Option<Self> {
        let cables = Cables::new("")?;
        cables
            .inside
            .run("ip link add br0 up type bridge mcast_snooping 0");
        cables.inside.run("ip link set port0 master br0");
        cables.inside.run("ip link set port1 master br0");
        let (bridge, cache) = cables.inside.enter(|| {
            let members = members();
            let members = members.each_ref();
            let pool = Pool::with_chunks(CAPACITY, XdpPort::chunks(members).unwrap()).unwrap();
            let (options, xdp) = (PacketOptions::default(), is_xdp.then_some(&pool));
            (
                Bridge::open(members, options, attachment, xdp).unwrap(),
                pool.cache(),
            )
        });
        bridge.ports.iter().for_each(|port| keep_alive(&**port));
        Some(Self {
            bridge,
            peers: cables.peers(),
            cache,
            cables,
        })
    }

    /// Runs a command beside the bridge, and has the ports take note.
    fn change(&mut self, line: &str) {
        self.cables.inside.run(line);
        let bridge = &mut self.bridge;
        self.cables
            .inside
            .enter(|| bridge.review(members().each_ref()));
    }

    /// Carries a frame across by way of the ports, and says whether it came by AF_XDP.
    fn carry(&mut self, side: u8, sent: Frame, arriving: Frame) -> bool {
        let (from, to, cache) = (usize::from(side), usize::from(1 - side), &mut self.cache);
        send_bytes(&self.peers[from], cache, &[sent.build()]);
        let taken = receive(&*self.bridge.ports[from], cache, 1);
        let is_in_chunk = cache.pool().chunk_address(&taken[0]).is_some();
        receive(&self.peers[to], cache, 0);
        send_all(&*self.bridge.ports[to], cache, taken);
        assert_eq!(
            bytes(&receive(&self.peers[to], cache, 1)),
            [arriving.build()]
        );
        is_in_chunk
    }

    /// Whether frames come by AF_XDP once both stations are known.
    fn has_shortcut(&mut self) -> bool {
        let [.., there, back] = [0, 1, 0, 1].map(|side| self.carry(side, frame(side), frame(side)));
        assert_eq!(there, back);
        there
    }
}

fn members() -> [Interface; 2] {
    ["port0", "port1"].map(|name| Interface::find(name).unwrap())
}

#[test]
fn transit_goes_to_the_ports_only_while_their_hearts_beat() {
    for (attachment, is_xdp) in ATTACHMENTS
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        let Some(mut rig) = Rig::new(attachment, is_xdp) else {
            return;
        };
        assert!(!rig.carry(0, frame(0), frame(0)));
        assert_eq!(rig.has_shortcut(), is_xdp);
        rig.bridge.ports[0].heartbeat().unwrap().retire();
        let (sent, cache) = ([frame(0).build()], &mut rig.cache);
        send_bytes(&rig.peers[0], cache, &sent);
        assert_eq!(bytes(&receive(&rig.peers[1], cache, 1)), sent);
        receive(&*rig.bridge.ports[0], cache, 0);
    }
}

#[test]
fn no_frame_goes_ahead_of_a_firewall() {
    let Some(mut rig) = Rig::new(Attachment::Link, true).filter(|_| has_programs(&["nft"])) else {
        return;
    };
    assert!(rig.has_shortcut());
    rig.change("nft add table bridge wall");
    rig.change("nft add chain bridge wall across { type filter hook forward priority 0 ; }");
    rig.change("nft add rule bridge wall across ether type 0x88b5 drop");
    let mut stopped = frame(0).build();
    stopped[12..14].copy_from_slice(&[0x88, 0xb5]);
    send_bytes(&rig.peers[0], &mut rig.cache, &[stopped]);
    assert!(!rig.has_shortcut());
    rig.change("nft delete table bridge wall");
    assert!(rig.has_shortcut());

    // The firewall of IP counts only where br_netfilter shows it the bridge's frames.
    for is_called in [false, true] {
        let set = |name| {
            let setting = format!("/proc/sys/net/bridge/bridge-nf-call-{name}");
            fs::write(setting, u8::from(is_called).to_string()).is_ok()
        };
        let is_set = rig
            .cables
            .inside
            .enter(|| ["iptables", "ip6tables"].map(set) == [true; 2]);
        rig.change("nft add table inet wall");
        assert_eq!(rig.has_shortcut(), !(is_called && is_set));
    }
}

#[test]
#[ignore = "it needs a kernel whose bridges filter VLANs: bpf/test runs it"]
fn a_bridge_that_filters_vlans_tags_and_stops_frames_before_they_are_taken() {
    for is_xdp in [false, true] {
        let Some(mut rig) = Rig::new(Attachment::Link, is_xdp) else {
            return;
        };
        assert_eq!(rig.has_shortcut(), is_xdp);
        rig.change("ip link set br0 type bridge vlan_filtering 1");
        rig.change("bridge vlan add dev port0 vid 7 pvid untagged");
        rig.change("bridge vlan add dev port1 vid 7");
        for _ in 0..2 {
            send_bytes(&rig.peers[1], &mut rig.cache, &[frame(1).vlan(8).build()]);
            assert!(!rig.carry(0, frame(0), frame(0).vlan(7)));
            assert!(!rig.carry(1, frame(1).vlan(7), frame(1)));
        }
    }
}
