//! Two members of a Linux bridge, which carries their traffic whenever the ports do not.
//!
//! `bpf/bridge.c` takes a frame as the bridge is about to send it on the other member, and hands it
//! to a private TAP, where a packet socket's ring receives it. With AF_XDP, frames between stations
//! that have crossed that way take a shortcut ahead of the bridge (`bpf/stations.h`).

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use aya::include_bytes_aligned;
use aya::maps::MapData;
use fairwire_buffer::{Cache, Frame, Pool};

use crate::bpf::{self, Hook, Kind, Object, Side};
use crate::error::Setup;
use crate::exclusive::Exclusive;
use crate::heartbeat::Word;
use crate::tap::Device;
use crate::tap::device::PRIVATE_NAME;
use crate::xdp::Shortcut;
use crate::{
    Attachment, Error, Heartbeat, Interface, Losses, PacketOptions, PacketPort, Port, XdpPort,
    firewall, settings,
};

static OBJECT: &[u8] = include_bytes_aligned!("../../../bpf/bridge.o");

/// The stations that can take the shortcut. Frames of any others cross the bridge.
const STATIONS: u32 = 1 << 17;

/// A member of a bridge. It receives the frames that arrive on it and are to leave by its pair, for
/// as long as its [`Heartbeat`] beats. All other frames stay with the bridge.
pub struct BridgePort {
    // In the order of undoing.
    _hooks: [Hook; 2],
    heartbeat: Heartbeat,
    /// Has the first queues, and so the earlier frames of a station that has just become known.
    packet: PacketPort,
    xdp: Option<XdpPort>,
    tap: Device,
    /// The part of a batch that is being sent by one of the two.
    run: Exclusive<Vec<Frame>>,
}

/// The ports of two members of one bridge.
pub struct Bridge {
    /// The ports, in the order of their interfaces.
    pub ports: [Arc<BridgePort>; 2],
    /// How many times the shortcut has been opened.
    openings: u32,
    /// Why it is closed, if it is.
    obstacle: Option<&'static str>,
}

impl Bridge {
    /// Opens two members of a bridge in the calling thread's network namespace. With a pool for
    /// `xdp`, as [`XdpPort::pair`] wants it, they also use AF_XDP.
    pub fn open(
        members: [&Interface; 2],
        options: PacketOptions,
        attachment: Attachment,
        xdp: Option<&Pool>,
    ) -> Result<Self, Error> {
        let entries = if xdp.is_some() { STATIONS } else { 1 };
        let stations =
            Object::parse(OBJECT).and_then(|mut it| it.create("stations", Some(entries)));
        let stations = setup(members[0], xdp).step("load the BPF program", stations)?;
        let open = |[from, to]: [&Interface; 2]| {
            BridgePort::open(from, to, options, attachment, &stations, xdp)
        };
        let mut ports = [open(members)?, open([members[1], members[0]])?];
        if let Some(pool) = xdp {
            let shortcuts = ports.each_ref().map(|port| {
                let (heartbeat, stations) = (&port.heartbeat, &stations);
                Some(Shortcut {
                    heartbeat,
                    stations,
                })
            });
            let pair = XdpPort::open(members, pool, options.send_buffer, shortcuts)?;
            (ports[0].xdp, ports[1].xdp) = pair.map(Some).into();
        }
        let mut bridge = Self {
            ports: ports.map(Arc::new),
            openings: 0,
            obstacle: Some("it is being set up"),
        };
        bridge.review(members);
        Ok(bridge)
    }

    /// Lets frames go ahead of the bridge only while it would forward them as they are. Call it with
    /// the members' present state about once a second, in their network namespace.
    pub fn review(&mut self, members: [&Interface; 2]) {
        if self.ports[0].xdp.is_none() {
            return;
        }
        let bridge = Interface::bridge_of(members);
        let obstacle = obstacle(bridge.as_ref(), members);
        match obstacle {
            _ if obstacle == self.obstacle => {}
            Some(reason) => tracing::info!("no frame goes ahead of the bridge by AF_XDP: {reason}"),
            // Stations may have moved while it was closed.
            None => self.openings += 1,
        }
        self.obstacle = obstacle;
        let address = bpf::address_word(bridge.unwrap_or_default().address);
        for port in &self.ports {
            port.heartbeat.set(Word::Bridge, address);
            let shortcut = obstacle.map_or(self.openings, |_| 0);
            port.heartbeat.set(Word::Shortcut, shortcut.into());
        }
    }
}

/// Why the bridge might not forward a frame between two known stations as it is.
fn obstacle(bridge: Option<&Interface>, members: [&Interface; 2]) -> Option<&'static str> {
    Some(match bridge {
        None => "it does not have both interfaces",
        Some(bridge) if bridge.filters_vlans => "it filters VLANs",
        _ if !members.iter().all(|it| it.forwards_freely) => {
            "an interface is down, blocked, isolated or locked"
        }
        Some(bridge) if firewall::may_filter(bridge) => "a firewall may filter its frames",
        _ => return None,
    })
}

fn setup<'a>(member: &'a Interface, xdp: Option<&Pool>) -> Setup<'a> {
    match xdp {
        Some(_) => crate::xdp::setup(member),
        None => Setup {
            name: &member.name,
            capabilities: bpf::CAPABILITIES,
        },
    }
}

impl BridgePort {
    fn open(
        from: &Interface,
        to: &Interface,
        mut options: PacketOptions,
        attachment: Attachment,
        stations: &MapData,
        xdp: Option<&Pool>,
    ) -> Result<Self, Error> {
        let setup = setup(from, xdp);
        let make_tap = || {
            let tap = Device::open(PRIVATE_NAME, 0, 1)?;
            tap.keep_private(1)?;
            tap.bring_up()?;
            io::Result::Ok(tap)
        };
        let tap = setup.step("make a TAP", make_tap())?;
        let mut xdp_queues = 0;
        if xdp.is_some() {
            xdp_queues = setup.step("count receive queues", settings::receive_queues(from))?;
            options.queues = 1;
        }
        let packet = PacketPort::open_via(from, tap.interface.index, options, setup)?;
        let load = || {
            let mut object = Object::parse(OBJECT)?;
            object.adopt("stations", stations)?;
            let heartbeat = Heartbeat::new(&mut object, packet.queues() + xdp_queues)?;
            heartbeat.set(Word::Tap, tap.interface.index.into());
            heartbeat.set(Word::Source, from.index.into());
            let [consume, transit] =
                ["consume", "transit"].map(|it| object.load(it, Kind::Classifier));
            io::Result::Ok((heartbeat, consume?, transit?))
        };
        let (heartbeat, consume, transit) = setup.step("load the BPF program", load())?;
        let attach = |program, interface: &Interface, side| {
            let (name, hook) = (
                &interface.name,
                Hook::attach(program, interface, side, attachment),
            );
            Setup { name, ..setup }.step("attach the BPF program", hook)
        };
        Ok(Self {
            _hooks: [
                attach(&transit, to, Side::Egress)?,
                attach(&consume, &tap.interface, Side::Ingress)?,
            ],
            heartbeat,
            packet,
            xdp: None,
            tap,
            run: Exclusive::new(Vec::new()),
        })
    }

    /// The port that receives on `queue`, and its own number for that.
    fn receiver(&self, queue: usize) -> (&dyn Port, usize) {
        match &self.xdp {
            Some(xdp) if queue > 0 => (xdp, queue - 1),
            _ => (&self.packet, queue),
        }
    }

    /// AF_XDP cannot send the merged frames that come by way of the bridge.
    fn send_mixed(
        &self,
        xdp: &XdpPort,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
    ) -> io::Result<usize> {
        let (mut run, mut taken) = (self.run.enter(), 0);
        while let Some(kind) = frames.first().map(is_merged) {
            let port: &dyn Port = if kind { &self.packet } else { xdp };
            let alike = frames.iter().take_while(|it| is_merged(it) == kind).count();
            run.extend(frames.drain(..alike));
            let sent = port.send(0, cache, &mut run);
            let is_refused = !run.is_empty();
            frames.splice(..0, run.drain(..));
            taken += sent?;
            if is_refused {
                break;
            }
        }
        Ok(taken)
    }
}

fn is_merged(frame: &Frame) -> bool {
    frame.offload().segmentation.is_some()
}

impl Port for BridgePort {
    fn queues(&self) -> usize {
        self.packet.queues() + self.xdp.as_ref().map_or(0, Port::queues)
    }

    fn descriptors(&self) -> usize {
        self.packet.descriptors()
    }

    fn receive(
        &self,
        queue: usize,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        let (port, queue) = self.receiver(queue);
        port.receive(queue, cache, frames, max)
    }

    fn send(&self, queue: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        match &self.xdp {
            None => self.packet.send(queue, cache, frames),
            Some(xdp) if frames.iter().any(is_merged) => self.send_mixed(xdp, cache, frames),
            Some(xdp) => xdp.send(0, cache, frames),
        }
    }

    fn is_flushed(&self, _queue: usize) -> bool {
        self.xdp.as_ref().is_none_or(|xdp| xdp.is_flushed(0))
    }

    fn wake_fd(&self, queue: usize) -> Option<BorrowedFd<'_>> {
        let (port, queue) = self.receiver(queue);
        port.wake_fd(queue)
    }

    fn arm(&self, queue: usize) -> bool {
        let (port, queue) = self.receiver(queue);
        port.arm(queue)
    }

    fn losses(&self) -> Losses {
        let (packet, xdp) = (self.packet.losses(), self.xdp.as_ref().map(Port::losses));
        let xdp = xdp.unwrap_or_default();
        Losses {
            receive: packet.receive + xdp.receive + self.tap.drops()[0],
            send: packet.send + xdp.send,
        }
    }

    fn heartbeat(&self) -> Option<&Heartbeat> {
        Some(&self.heartbeat)
    }
}
