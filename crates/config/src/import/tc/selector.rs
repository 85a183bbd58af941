//! u32's `match`: bits at offsets, and the fields that they turn out to be.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fairwire_packet::{Ports, Prefix};

use super::arguments::{Arguments, number};
use super::region::{DST, Family, Region, SRC};
use crate::fields;
use crate::source::Problem;

const ADVICE: &str = "rules match addresses, ports, protocol, DSCP, VLAN, MAC and mark";

/// The longer IP header, and the two ports after it.
const BYTES: usize = 44;

/// Up to 32 bits that start at a byte of the IP header, or of the one after it.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub at: u32,
    offset: usize,
    is_of_next_header: bool,
    pub mask: u32,
    pub value: u32,
}

#[derive(Clone, Default)]
pub(super) struct Selector {
    pub keys: Vec<Key>,
    /// What the words `ip` and `ip6` suggest, for a filter of every protocol.
    family: Option<Family>,
    /// Whether it tells the table that it links to where the next header is.
    finds_next_header: bool,
}

impl Selector {
    /// Reads what follows `match`. What is not in the IP header or after it goes to `region`.
    pub fn read(
        &mut self,
        arguments: &mut Arguments<'_>,
        region: &mut Region,
    ) -> Result<(), Problem> {
        let layer = arguments.value()?;
        let (width, offset) = match layer {
            "u32" => (4, 0),
            "u16" => (2, 0),
            "u8" => (1, 0),
            "mark" => {
                region.mark = (arguments.number()?, arguments.hexadecimal()?);
                return Ok(());
            }
            "ip" | "ip6" | "tcp" | "udp" | "ether" => match (layer, arguments.value()?) {
                ("ip" | "ip6", end @ ("src" | "dst")) => {
                    return self.address(layer, end, arguments);
                }
                ("ether", end @ ("src" | "dst")) => {
                    return region.read_mac(end == "dst", arguments);
                }
                ("ip", "tos" | "dsfield" | "precedence") => (1, 1),
                ("ip", "ihl") => (1, 0),
                ("ip", "protocol") => (1, 9),
                ("ip", "sport") => (2, 20),
                ("ip", "dport") => (2, 22),
                ("ip6", "priority") => (0, 0),
                ("ip6", "protocol") => (1, 6),
                ("ip6", "sport") => (2, 40),
                ("ip6", "dport") => (2, 42),
                ("tcp" | "udp", "src") => (2, 0),
                ("tcp" | "udp", "dst") => (2, 2),
                _ => return Err(arguments.unsupported(ADVICE)),
            },
            _ => return Err(arguments.unsupported(ADVICE)),
        };
        self.family = Family::named(layer).or(self.family);
        let at = arguments.at();
        let (value, mask): (u32, u32) = (arguments.number()?, arguments.hexadecimal()?);
        // IPv6's traffic class starts in the middle of a byte.
        let (bits, shift) = if width == 0 {
            (8, 20)
        } else {
            (8 * width, 32 - 8 * width)
        };
        if u64::from(value | mask) >> bits != 0 {
            return Err(
                arguments.problem(format!("the value and the mask must fit in {bits} bits"))
            );
        }
        let mut key = Key {
            at,
            offset,
            is_of_next_header: matches!(layer, "tcp" | "udp"),
            mask: mask << shift,
            value: (value & mask) << shift,
        };
        if arguments.eat("at")? {
            key.read_place(arguments)?;
        }
        self.keys.push(key);
        Ok(())
    }

    fn address(
        &mut self,
        layer: &str,
        end: &str,
        arguments: &mut Arguments<'_>,
    ) -> Result<(), Problem> {
        self.family = Family::named(layer);
        let family = self.family.unwrap_or(Family::V4);
        let (prefix, at) = (prefix(arguments, family)?, arguments.at());
        let mask = !u128::MAX.unbounded_shr(prefix.length().into());
        let (bits, words, first) = match prefix.network() {
            IpAddr::V4(address) => (u128::from(address.to_bits()) << 96, 1, 12),
            IpAddr::V6(address) => (address.to_bits(), 4, 8),
        };
        let first = first + if end == "dst" { 4 * words } else { 0 };
        self.keys.extend((0..words).map(|word| Key {
            at,
            offset: first + 4 * word,
            is_of_next_header: false,
            mask: (mask >> (96 - 32 * word)) as u32,
            value: (bits >> (96 - 32 * word)) as u32,
        }));
        Ok(())
    }

    /// Reads what follows `offset`, which must lead to the header after IP's.
    pub fn read_offset(&mut self, arguments: &mut Arguments<'_>) -> Result<(), Problem> {
        let [mut at, mut mask, mut shift, mut plus] = [0_u32; 4];
        while let word @ ("at" | "mask" | "shift" | "plus" | "eat") = arguments.peek() {
            arguments.next()?;
            match word {
                "at" => at = arguments.number()?,
                "mask" => mask = arguments.hexadecimal()?,
                "shift" => shift = arguments.number()?,
                "plus" => plus = arguments.number()?,
                _ => return Err(arguments.unsupported("leave it out, and match at `nexthdr+`")),
            }
        }
        self.finds_next_header = matches!(
            [at, mask, shift, plus],
            [0, 0x0f00, 6, 0] | [0, 0, 0, 20 | 40]
        );
        match self.finds_next_header {
            true => Ok(()),
            false => Err(arguments.problem(
                "this `offset` can't be carried over: it must lead to the header after IP's",
            )),
        }
    }

    /// This, and then a filter in the table that it links to.
    pub fn and(&self, next: &Self) -> Self {
        Self {
            keys: [&self.keys[..], &next.keys].concat(),
            family: self.family.or(next.family),
            finds_next_header: self.finds_next_header || next.finds_next_header,
        }
    }

    /// A key that tc would look for in the IP header, though it names the next one.
    pub fn stray_key(&self) -> Option<&Key> {
        self.keys
            .iter()
            .find(|key| key.is_of_next_header && !self.finds_next_header)
    }

    /// The packets of `family` that pass. `None` if the keys contradict each other.
    pub fn region(&self, family: Option<Family>) -> Result<Option<Region>, Problem> {
        let keys = self.keys.iter().filter(|key| key.mask != 0);
        let guess = self.family.or(keys.clone().next().map(|_| Family::V4));
        let mut region = Region {
            family: family.or(guess),
            ..Region::default()
        };
        // Each field's first bit and length, and the bits that say only that a packet is ordinary.
        let (ends, protocol, class, ports, ordinary) = match region.family {
            Some(Family::V6) => ([(64, 128), (192, 128)], 48, 4, 320, (4, 0x6)),
            _ => ([(96, 32), (128, 32)], 72, 8, 160, (8, 0x45)),
        };
        let mut header = Header::default();
        for key in keys.clone() {
            let start = key.offset + if key.is_of_next_header { ports / 8 } else { 0 };
            if !header.fix(start, key)? {
                return Ok(None);
            }
        }
        let blame = |bit: usize| {
            let start = |key: &Key| 8 * key.offset + if key.is_of_next_header { ports } else { 0 };
            let last = |key: &Key| start(key) + 32 - key.mask.trailing_zeros() as usize;
            let key = keys
                .clone()
                .find(|key| last(key) > bit && start(key) <= bit);
            let at = key.or(keys.clone().next()).map_or(0, |key| key.at);
            Problem::new(
                at,
                format!("this match can't be carried over: {ADVICE}, and masks of leading bits"),
            )
        };
        let (mask, value) = header.take(0, ordinary.0);
        if (value ^ ordinary.1) & mask != 0 {
            return Err(blame(0));
        }
        let (mask, value) = header.take(class, 8);
        region
            .restrict_class(value as u8, mask as u8)
            .ok_or_else(|| blame(class))?;
        region.protocol = match header.take(protocol, 8) {
            (0, _) => None,
            (0xff, value) => Some(value as u8),
            _ => return Err(blame(protocol)),
        };
        for end in [SRC, DST] {
            let (start, bits) = ends[end];
            let (length, value) = header
                .take_prefix(start, bits)
                .ok_or_else(|| blame(start + bits - 1))?;
            let network = match bits {
                32 => Ipv4Addr::from_bits(value as u32).into(),
                _ => Ipv6Addr::from_bits(value).into(),
            };
            region.ends[end] = Prefix::new(network, length).filter(|_| length > 0);
            let start = ports + 16 * end;
            let (length, first) = header.take_prefix(start, 16).ok_or_else(|| blame(start))?;
            let last = first as u16 | u16::MAX.unbounded_shr(length.into());
            region.ports[end] = Ports::new(first as u16, last).filter(|_| length > 0);
        }
        match header.mask.iter().position(|&byte| byte != 0) {
            Some(byte) => Err(blame(8 * byte + header.mask[byte].leading_zeros() as usize)),
            None if region.asks_for_absent_ports() => {
                Err(blame(ports + 16 * usize::from(region.ports[SRC].is_none())))
            }
            None => Ok(Some(region)),
        }
    }
}

impl Key {
    /// Reads what follows `at`.
    fn read_place(&mut self, arguments: &mut Arguments<'_>) -> Result<(), Problem> {
        let text = arguments.value()?;
        let after = text.strip_prefix("nexthdr+");
        self.is_of_next_header = after.is_some();
        let offset = match after {
            Some("") => arguments.value()?,
            _ => after.unwrap_or(text),
        };
        let offset = number::<u16>(offset).ok_or_else(|| arguments.unsupported(ADVICE))?;
        self.offset = offset.into();
        Ok(())
    }

    /// What it takes for this hash key to choose a bucket. `None` if it never does.
    pub fn choosing(mut self, bucket: u32, last_bucket: u32) -> Option<Self> {
        let shift = self.mask.trailing_zeros() % 32;
        self.mask &= last_bucket << shift;
        self.value = bucket << shift;
        (bucket & !(self.mask >> shift) == 0).then_some(self)
    }
}

/// The bits that keys have fixed and no field has taken yet.
struct Header {
    mask: [u8; BYTES],
    value: [u8; BYTES],
}

impl Default for Header {
    fn default() -> Self {
        Self {
            mask: [0; BYTES],
            value: [0; BYTES],
        }
    }
}

impl Header {
    /// Whether the key agrees with those before it.
    fn fix(&mut self, start: usize, key: &Key) -> Result<bool, Problem> {
        let bytes = (start..).zip(
            key.mask
                .to_be_bytes()
                .into_iter()
                .zip(key.value.to_be_bytes()),
        );
        for (index, (mask, value)) in bytes.filter(|(_, (mask, _))| *mask != 0) {
            if index >= BYTES {
                return Err(Problem::new(
                    key.at,
                    format!("this match can't be carried over: {ADVICE}"),
                ));
            }
            if (self.value[index] ^ value) & self.mask[index] & mask != 0 {
                return Ok(false);
            }
            self.mask[index] |= mask;
            self.value[index] |= value;
        }
        Ok(true)
    }

    /// The mask and the value of a field that starts and ends at half a byte.
    fn take(&mut self, start: usize, bits: usize) -> (u128, u128) {
        let (mut mask, mut value) = (0, 0);
        for bit in (start..start + bits).step_by(4) {
            let (byte, shift) = (bit / 8, 4 - bit % 8);
            mask = mask << 4 | u128::from(self.mask[byte] >> shift & 0xf);
            value = value << 4 | u128::from(self.value[byte] >> shift & 0xf);
            self.mask[byte] &= !(0xf << shift);
        }
        (mask, value)
    }

    /// How many leading bits of a field are fixed, and its value. `None` if others are too.
    fn take_prefix(&mut self, start: usize, bits: usize) -> Option<(u8, u128)> {
        let (mask, value) = self.take(start, bits);
        let length = (mask << (128 - bits)).leading_ones();
        (length == mask.count_ones()).then_some((length as u8, value))
    }
}

/// Reads what follows `hashkey`.
pub(super) fn hash_key(arguments: &mut Arguments<'_>) -> Result<Key, Problem> {
    let mut key = Key {
        at: arguments.at(),
        offset: 0,
        is_of_next_header: false,
        mask: 0,
        value: 0,
    };
    loop {
        if arguments.eat("mask")? {
            key.mask = arguments.hexadecimal()?;
        } else if arguments.eat("at")? {
            key.read_place(arguments)?;
        } else {
            return Ok(key);
        }
    }
}

/// Reads what follows `sample`, and gives the bucket that it stands for.
pub(super) fn sample(arguments: &mut Arguments<'_>) -> Result<u32, Problem> {
    let mut selector = Selector::default();
    selector.read(arguments, &mut Region::default())?;
    let divisor: u32 = if arguments.eat("divisor")? {
        arguments.number()?
    } else {
        256
    };
    match selector.keys[..] {
        [key] if divisor > 0 => Ok(key.value.unbounded_shr(key.mask.trailing_zeros()) % divisor),
        _ => Err(arguments.problem("a `sample` is one word of the packet")),
    }
}

/// Reads a prefix as iproute2 does: also `any`, `10.1/16` and `10.1.0.0/255.255.0.0`.
pub(super) fn prefix(arguments: &mut Arguments<'_>, family: Family) -> Result<Prefix, Problem> {
    let text = arguments.value()?;
    if matches!(text, "any" | "all" | "default") {
        return Ok(family.everything());
    }
    let (address, length) = text
        .split_once('/')
        .map_or((text, None), |(a, length)| (a, Some(length)));
    let mut full = address.to_owned();
    if family == Family::V4 && !address.contains(':') {
        full += &".0".repeat(3_usize.saturating_sub(address.matches('.').count()));
    }
    if let Some(length) = length {
        let mask = length.parse().map(Ipv4Addr::to_bits).ok();
        let ones = mask
            .filter(|mask| mask.leading_ones() == mask.count_ones())
            .map(u32::count_ones);
        full += &format!("/{}", ones.map_or(length.into(), |ones| ones.to_string()));
    }
    let (prefix, _) = fields::prefix(&full).map_err(|cause| arguments.problem(cause))?;
    match prefix.network().is_ipv4() == (family == Family::V4) {
        true => Ok(prefix),
        false => Err(arguments.problem(format!(
            "`{text}` is not an address of this filter's protocol"
        ))),
    }
}
