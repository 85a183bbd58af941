//! The two ends: opening them, and watching what becomes of them.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use fairwire_buffer::Pool;
use fairwire_config::{Config, Direction, Endpoint, Io};
use fairwire_port::{
    Attachment, Bridge, EgressOptions, EgressPort, Interface, Losses, PacketOptions, Port, XdpPort,
};

use super::claim::Claim;
use super::{Error, Opener, plan};

/// The kernel may hold a second of the link over this, so that queues form here and not there.
const SEND_BUFFERS_PER_SECOND: u64 = 500;

const LOG_LOSSES_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Link {
    names: [String; 2],
    /// `None` for an end that is another kind of port, or the host.
    interfaces: [Option<Interface>; 2],
    claims: Vec<Claim>,
    /// Set if the interfaces were in one bridge when they were opened.
    bridge: OnceLock<Bridge>,
    /// What each port had lost when that was last logged, and when.
    logged: [(Losses, Option<Instant>); 2],
}

impl Link {
    pub fn find(config: &Config) -> Result<Self, Error> {
        let names = config.link.names().ok_or(Error::NoInterfaces)?;
        let wanted = match &config.link.between {
            Some(ends) => ends.each_ref().map(|end| match end {
                Endpoint::Interface(name) => Some(name),
                _ => None,
            }),
            None => [config.link.egress.as_ref(), None],
        };
        let [first, second] = wanted.map(|name| name.map(|it| Interface::find(it)).transpose());
        let interfaces = [first?, second?];
        if let [Some(first), Some(second)] = &interfaces {
            if first.index == second.index {
                return Err(Error::SameInterface(first.name.clone()));
            }
            if first.mtu != second.mtu {
                tracing::warn!(
                    "{} has an MTU of {} and {} of {}: frames too long for the smaller will be lost",
                    first.name,
                    first.mtu,
                    second.name,
                    second.mtu
                );
            }
        }
        if let Some([first, second]) = together(&interfaces).filter(|[it, _]| !it.is_bridged) {
            return Err(Error::Bonded(first.name.clone(), second.name.clone()));
        }
        let present = interfaces.iter().flatten();
        let claims = present.clone().map(Claim::new).collect::<Result<_, _>>()?;
        present.filter(|it| !it.has_carrier).for_each(log_state);
        Ok(Self {
            names,
            interfaces,
            claims,
            bridge: OnceLock::new(),
            logged: Default::default(),
        })
    }

    pub fn open(&self, config: &Config) -> Result<([Arc<dyn Port>; 2], Pool), Error> {
        let rate = |way| config.policy(way).tree.rate.bits_per_second();
        let fastest = match config.link.egress {
            Some(_) => rate(Direction::Up),
            None => rate(Direction::Up).max(rate(Direction::Down)),
        };
        let options = PacketOptions {
            queues: plan::relays(&config.link).div_ceil(2),
            send_buffer: (fastest / 8 / SEND_BUFFERS_PER_SECOND).clamp(128 << 10, 16 << 20)
                as usize,
        };
        let xdp = match (config.link.io, &self.interfaces) {
            (Io::AfPacket, _) => None,
            (Io::AfXdp, [Some(first), Some(second)]) => Some([first, second]),
            (Io::AfXdp, _) => return Err(Error::XdpAlone),
        };
        let chunks = xdp.map_or(Ok(0), XdpPort::chunks)?;
        let pool = plan::pool(config, chunks)?;

        let ports = if let Some(members) = together(&self.interfaces) {
            let bridge = Bridge::open(members, options, Attachment::default(), xdp.map(|_| &pool))?;
            tracing::info!("the bridge will carry the traffic whenever fairwire does not");
            self.bridge
                .get_or_init(|| bridge)
                .ports
                .clone()
                .map(|it| it as _)
        } else if let Some(interfaces) = xdp {
            XdpPort::pair(interfaces, &pool, options.send_buffer)?.map(|it| Arc::new(it) as _)
        } else if let Some(ends) = &config.link.between {
            let opener = Opener::new(ends, &config.link.eal, options);
            [opener.open(&ends[0])?, opener.open(&ends[1])?]
        } else {
            let interface = self.interfaces[0].as_ref().ok_or(Error::NoInterfaces)?;
            open_egress(interface, options.send_buffer)?
        };
        Ok((ports, pool))
    }

    /// The NUMA node of the first card that has one.
    pub fn node(&self) -> Option<usize> {
        self.interfaces
            .iter()
            .flatten()
            .find_map(|it| fairwire_metronome::interface_node(&it.name))
    }

    /// Logs frames that were lost outside the classes, which no configuration asks for.
    pub fn log_losses(&mut self, losses: [Losses; 2]) {
        for ((name, now), (before, when)) in self.names.iter().zip(losses).zip(&mut self.logged) {
            if now == *before || when.is_some_and(|when| when.elapsed() < LOG_LOSSES_EVERY) {
                continue;
            }
            if let lost @ 1.. = now.receive.saturating_sub(before.receive) {
                tracing::warn!("{name}: {lost} frames found its ring full; give fairwire more CPU");
            }
            if let lost @ 1.. = now.send.saturating_sub(before.send) {
                tracing::warn!("{name}: {lost} frames could not leave; check its link and its MTU");
            }
            (*before, *when) = (now, Some(Instant::now()));
        }
    }

    /// Logs links that came or went, and fails if forwarding cannot go on.
    pub fn watch(&mut self) -> Result<(), Error> {
        self.claims.iter().for_each(Claim::dismiss_callers);
        let were_together = together(&self.interfaces).is_some();
        for interface in self.interfaces.iter_mut().flatten() {
            match interface.refresh() {
                Ok(Some(now)) => {
                    if (now.is_up, now.has_carrier) != (interface.is_up, interface.has_carrier) {
                        log_state(&now);
                    }
                    *interface = now;
                }
                Ok(None) => return Err(Error::Removed(interface.name.clone())),
                Err(error) => tracing::debug!("{}: cannot read its state: {error}", interface.name),
            }
        }
        let now = together(&self.interfaces);
        match (self.bridge.get_mut(), &self.interfaces) {
            (Some(bridge), [Some(first), Some(second)]) => {
                bridge.review([first, second]);
                match (were_together, now.is_some()) {
                    (true, false) => tracing::warn!(
                        "{} and {} are no longer in one bridge; forwarding resumes when they are",
                        first.name,
                        second.name
                    ),
                    (false, true) => tracing::info!("the bridge has both interfaces again"),
                    _ => {}
                }
                Ok(())
            }
            _ => now.map_or(Ok(()), |[first, second]| {
                Err(Error::Joined(first.name.clone(), second.name.clone()))
            }),
        }
    }
}

fn open_egress(interface: &Interface, send_buffer: usize) -> Result<[Arc<dyn Port>; 2], Error> {
    let options = EgressOptions {
        send_buffer,
        ..EgressOptions::default()
    };
    let ports = EgressPort::pair(interface, options)?;
    if !ports[1].slows_senders() {
        tracing::info!("this kernel cannot slow a UDP sender: what exceeds its class is dropped");
    }
    Ok(ports.map(|it| Arc::new(it) as _))
}

/// Both interfaces, if they are in one bridge or bond.
fn together(interfaces: &[Option<Interface>; 2]) -> Option<[&Interface; 2]> {
    let [first, second] = interfaces.each_ref().map(Option::as_ref);
    Some([first?, second?]).filter(|[a, b]| a.master.is_some() && a.master == b.master)
}

fn log_state(interface: &Interface) {
    let name = &interface.name;
    match (interface.is_up, interface.has_carrier) {
        (_, true) => tracing::info!("{name} is up"),
        (true, _) => tracing::warn!("{name} has no link; forwarding resumes when it has one"),
        _ => tracing::warn!("{name} is down; forwarding resumes after `ip link set {name} up`"),
    }
}
