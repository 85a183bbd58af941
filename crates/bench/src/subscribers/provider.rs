//! A provider's configuration, and the traffic of its subscribers.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fairwire_buffer::{Cache, Frame};
use fairwire_config::Direction;
use fairwire_packet::{build, protocol};

/// Each plan's weight, and its maximum down and up in Mbit/s.
const PLANS: [(u32, u32, u32); 4] = [(1, 25, 5), (2, 100, 20), (4, 300, 50), (8, 1000, 200)];
/// How many subscribers draw half the frames under [`Load::Skewed`].
const HEAVY: u32 = 100;
const NAME: &str = "subscriber-";

/// Frames come at 14.88 Mpps, each for a subscriber and one of four flows drawn at random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Load {
    /// The link is just fast enough, and 2,048 frames stand in its queues
    LineRate,
    /// Half the frames go to 100 subscribers, of whom a quarter are held to their plans
    Skewed,
    /// The link is a fifth too slow: the pool is full, and nearly every subscriber has a backlog
    Overload,
}

/// Displayed as its configuration file.
pub struct Provider {
    pub subscribers: u32,
    load: Load,
}

impl Provider {
    pub fn new(subscribers: u32, load: Load) -> Self {
        Self { subscribers, load }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = if self.load == Load::Overload { 8 } else { 10 };
        writeln!(f, "[link]\nrate = \"{rate}gbit\"")?;
        let sites = self.subscribers.isqrt();
        for site in 0..sites {
            writeln!(f, "\n[[class]]\nname = \"site-{site}\"\nmax = \"2gbit\"")?;
        }
        for subscriber in 0..self.subscribers {
            let (site, (weight, down, up)) = (
                subscriber % sites,
                PLANS[(scatter(subscriber) >> 20) as usize],
            );
            let (v4, v6) = (ipv4(subscriber), ipv6(subscriber));
            writeln!(
                f,
                "\n[[class]]\nname = \"{NAME}{subscriber}\"\nparent = \"site-{site}\""
            )?;
            writeln!(
                f,
                "weight = {weight}\nmax = {{ down = \"{down}mbit\", up = \"{up}mbit\" }}"
            )?;
            writeln!(
                f,
                "match = [{{ address = \"{v4}\" }}, {{ address = \"{v6}/56\" }}]"
            )?;
        }
        Ok(())
    }
}

pub fn subscriber_named(name: &str) -> Option<usize> {
    name.strip_prefix(NAME)?.parse().ok()
}

/// A permutation of 22 bits, so that neighbours in the tree are not neighbours in address.
#[inline]
fn scatter(subscriber: u32) -> u32 {
    let mixed = subscriber.wrapping_mul(0x27_8ddf) & 0x3f_ffff;
    mixed ^ mixed >> 11
}

#[inline]
fn ipv4(subscriber: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(100, 64, 0, 0).to_bits() | scatter(subscriber))
}

#[inline]
fn ipv6(subscriber: u32) -> Ipv6Addr {
    Ipv6Addr::from_bits(0x2001_0db8 << 96 | u128::from(scatter(subscriber)) << 72)
}

/// What the next frame is.
#[derive(Default)]
pub struct Draw {
    pub subscriber: u32,
    flow: u8,
    is_ipv6: bool,
}

/// Writes frames as a card would: whole, into a buffer from the pool.
#[derive(Clone)]
pub struct Traffic {
    rng: fastrand::Rng,
    subscribers: u32,
    heavy: u32,
    ipv6_percent: u64,
    /// Nothing on the way reads a checksum, so those of the templates are left as they are.
    v4: [u8; 60],
    v6: [u8; 62],
    /// 0 if subscribers are sources, and 1 if they are destinations.
    end: usize,
}

impl Traffic {
    pub fn new(provider: &Provider, direction: Direction, ipv6_percent: u8) -> Self {
        fn template<const N: usize>(server: IpAddr) -> [u8; N] {
            let frame = build::Frame::ip(server, server, protocol::UDP)
                .len(N)
                .build();
            std::array::from_fn(|at| frame[at])
        }
        Self {
            rng: fastrand::Rng::with_seed(5),
            subscribers: provider.subscribers,
            heavy: match provider.load {
                Load::Skewed => HEAVY.min(provider.subscribers),
                _ => provider.subscribers,
            },
            ipv6_percent: ipv6_percent.into(),
            v4: template(Ipv4Addr::new(198, 51, 100, 1).into()),
            v6: template(Ipv6Addr::new(0x3fff, 0, 0, 0, 0, 0, 0, 1).into()),
            end: usize::from(direction == Direction::Down),
        }
    }

    #[inline]
    pub fn draw(&mut self) -> Draw {
        let bits = self.rng.u64(..);
        let among = std::hint::select_unpredictable(bits & 4 == 0, self.heavy, self.subscribers);
        Draw {
            subscriber: (((bits >> 32) * u64::from(among)) >> 32) as u32,
            flow: bits as u8 & 3,
            is_ipv6: ((bits >> 16 & 0xffff) * 100) >> 16 < self.ipv6_percent,
        }
    }

    #[inline]
    pub fn frame(&mut self, cache: &mut Cache) -> Option<Frame> {
        let draw = self.draw();
        self.write(&draw, cache)
    }

    pub fn frame_to(&self, subscriber: u32, cache: &mut Cache) -> Option<Frame> {
        let draw = Draw {
            subscriber,
            ..Draw::default()
        };
        self.write(&draw, cache)
    }

    #[inline]
    fn write(&self, draw: &Draw, cache: &mut Cache) -> Option<Frame> {
        let mut frame;
        let ports = if draw.is_ipv6 {
            frame = cache.copy(&self.v6)?;
            frame[22 + 16 * self.end..][..16].copy_from_slice(&ipv6(draw.subscriber).octets());
            54
        } else {
            frame = cache.copy(&self.v4)?;
            frame[26 + 4 * self.end..][..4].copy_from_slice(&ipv4(draw.subscriber).octets());
            34
        };
        frame[ports + 2 * self.end] = 0xc0 | draw.flow;
        Some(frame)
    }
}
