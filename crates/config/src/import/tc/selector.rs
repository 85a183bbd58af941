//! u32's `match`: bits at offsets.

use std::net::{IpAddr, Ipv4Addr};

use fairwire_packet::Prefix;

use super::arguments::{Arguments, number};
use super::region::{ADVICE, Family, Region};
use crate::fields;
use crate::source::Problem;

/// Up to 32 bits that start at a byte of the IP header, or of the one after it.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub at: u32,
    pub offset: usize,
    pub is_of_next_header: bool,
    pub mask: u32,
    pub value: u32,
}

#[derive(Clone, Default)]
pub(super) struct Selector {
    pub keys: Vec<Key>,
    /// What the words `ip` and `ip6` suggest, for a filter of every protocol.
    pub family: Option<Family>,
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
