//! The two ends: opening them, and watching what becomes of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fairwire_buffer::Pool;
use fairwire_config::{Config, Direction, Endpoint, Io};
use fairwire_port::{Interface, Losses, PacketOptions, PacketPort, Port, XdpPort};

use super::claim::Claim;
use super::{Error, endpoint, plan};

/// The kernel may hold a second of the link over this, so that queues form here and not there.
const SEND_BUFFERS_PER_SECOND: u64 = 500;

const LOG_LOSSES_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Link {
    ends: [Endpoint; 2],
    /// `None` for an end that is another kind of port.
    interfaces: [Option<Interface>; 2],
    claims: Vec<Claim>,
    /// What each port had lost when that was last logged, and when.
    logged: [(Losses, Option<Instant>); 2],
}

impl Link {
    pub fn find(config: &Config) -> Result<Self, Error> {
        let ends = config.link.between.clone().ok_or(Error::NoInterfaces)?;
        let [first, second] = ends.each_ref().map(|end| match end {
            Endpoint::Interface(name) => Interface::find(name).map(Some),
            _ => Ok(None),
        });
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
        check_apart(&interfaces)?;
        let present = interfaces.iter().flatten();
        let claims = present.clone().map(Claim::new).collect::<Result<_, _>>()?;
        present.filter(|it| !it.has_carrier).for_each(log_state);
        Ok(Self {
            ends,
            interfaces,
            claims,
            logged: Default::default(),
        })
    }

    pub fn open(&self, config: &Config) -> Result<([Arc<dyn Port>; 2], Pool), Error> {
        let rates = Direction::BOTH.map(|way| config.policy(way).tree.rate.bits_per_second());
        let bytes = rates[0].max(rates[1]) / 8 / SEND_BUFFERS_PER_SECOND;
        let send_buffer = bytes.clamp(128 << 10, 16 << 20) as usize;
        match (config.link.io, &self.interfaces) {
            (Io::AfPacket, _) => {
                let options = PacketOptions {
                    queues: plan::relays(&config.link).div_ceil(2),
                    send_buffer,
                };
                let pool = plan::pool(config, endpoint::chunks(config))?;
                let open = |side: usize| -> Result<Arc<dyn Port>, Error> {
                    match &self.interfaces[side] {
                        Some(interface) => Ok(Arc::new(PacketPort::open_with(interface, options)?)),
                        None => endpoint::open(&self.ends[side], config, options, &pool),
                    }
                };
                Ok(([open(0)?, open(1)?], pool))
            }
            (Io::AfXdp, [Some(first), Some(second)]) => {
                let pool = plan::pool(config, XdpPort::chunks([first, second])?)?;
                let [first, second] = XdpPort::pair([first, second], &pool, send_buffer)?;
                Ok(([Arc::new(first), Arc::new(second)], pool))
            }
            (Io::AfXdp, _) => Err(Error::XdpAlone),
        }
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
        for ((name, now), (before, when)) in self.ends.iter().zip(losses).zip(&mut self.logged) {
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
        check_apart(&self.interfaces)
    }
}

fn check_apart(interfaces: &[Option<Interface>; 2]) -> Result<(), Error> {
    if let [Some(first), Some(second)] = interfaces
        && first.master.is_some()
        && first.master == second.master
    {
        return Err(Error::Bridged(first.name.clone(), second.name.clone()));
    }
    Ok(())
}

fn log_state(interface: &Interface) {
    let name = &interface.name;
    match (interface.is_up, interface.has_carrier) {
        (_, true) => tracing::info!("{name} is up"),
        (true, _) => tracing::warn!("{name} has no link; forwarding resumes when it has one"),
        _ => tracing::warn!("{name} is down; forwarding resumes after `ip link set {name} up`"),
    }
}
