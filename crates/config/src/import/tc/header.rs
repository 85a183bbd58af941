//! The fields that u32's bits turn out to be.

use std::net::{Ipv4Addr, Ipv6Addr};

use fairwire_packet::{Ports, Prefix};

use super::region::{ADVICE, DST, Family, Region, SRC};
use super::selector::{Key, Selector};
use crate::source::Problem;

/// The longer IP header, and the two ports after it.
const BYTES: usize = 44;

impl Selector {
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
