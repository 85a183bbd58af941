//! The values that rules compare a packet's fields with.

use std::net::IpAddr;

use fairwire_packet::{App, HostPattern, Mark, Ports, Prefix, Vlan};

use crate::spelling;

const PROTOCOLS: &[(&str, u8)] = &[
    ("tcp", 6),
    ("udp", 17),
    ("icmp", 1),
    ("icmpv6", 58),
    ("icmp6", 58),
    ("ipv6-icmp", 58),
    ("igmp", 2),
    ("ipip", 4),
    ("dccp", 33),
    ("gre", 47),
    ("esp", 50),
    ("ah", 51),
    ("ospf", 89),
    ("pim", 103),
    ("vrrp", 112),
    ("l2tp", 115),
    ("sctp", 132),
    ("udplite", 136),
];

#[rustfmt::skip]
const CODE_POINTS: &[(&str, u8)] = &[
    ("ef", 46), ("va", 44), ("le", 1), ("be", 0), ("df", 0),
    ("cs0", 0), ("cs1", 8), ("cs2", 16), ("cs3", 24), ("cs4", 32), ("cs5", 40), ("cs6", 48), ("cs7", 56),
    ("af11", 10), ("af12", 12), ("af13", 14), ("af21", 18), ("af22", 20), ("af23", 22),
    ("af31", 26), ("af32", 28), ("af33", 30), ("af41", 34), ("af42", 36), ("af43", 38),
];

/// Reads an IPv4 or IPv6 address.
pub fn address(text: &str) -> Result<IpAddr, String> {
    text.trim().parse().map_err(|_| {
        let padded = |part: &str| part.len() > 1 && part.starts_with('0');
        let advice = if !text.contains(':') && text.split('.').any(padded) {
            "leave out leading zeros, which some programs read as octal"
        } else {
            "write it like 192.0.2.7 or 2001:db8::7"
        };
        format!("`{text}` is not an IP address: {advice}")
    })
}

/// Reads `address` or `address/length`, and says whether bits past the length were set.
pub(crate) fn prefix(text: &str) -> Result<(Prefix, bool), String> {
    let Some((first, length)) = text.split_once('/') else {
        return Ok((address(text)?.into(), false));
    };
    let address = address(first)?;
    let prefix = length
        .trim()
        .parse()
        .ok()
        .and_then(|length| Prefix::new(address, length));
    let prefix = prefix.ok_or_else(|| {
        let most = Prefix::from(address).length();
        format!("the length after the slash in `{text}` must be from 0 to {most}")
    })?;
    Ok((prefix, prefix.network() != address))
}

/// Reads `port` or `first-last`.
pub(crate) fn ports(text: &str) -> Result<Ports, String> {
    let (first, last) = text.split_once(['-', '\u{2013}']).unwrap_or((text, text));
    let (Ok(first), Ok(last)) = (first.trim().parse(), last.trim().parse()) else {
        return Err(format!(
            "`{text}` is not a port: write a number up to 65535, a range such as \"5060-5061\", \
             or a list such as [80, 443]"
        ));
    };
    Ports::new(first, last)
        .ok_or_else(|| format!("the range `{text}` runs backwards: write \"{last}-{first}\""))
}

/// Reads an IP protocol's name or number.
pub fn protocol(text: &str) -> Result<u8, String> {
    name_or_number("protocol", text, PROTOCOLS, u8::MAX)
}

/// An IP protocol as [`protocol`] reads it: by name if it has one.
pub fn protocol_name(number: u8) -> std::borrow::Cow<'static, str> {
    let named = PROTOCOLS.iter().find(|&&(_, other)| other == number);
    named.map_or_else(|| number.to_string().into(), |&(name, _)| name.into())
}

/// Reads an application's name.
pub fn app(text: &str) -> Result<App, String> {
    if spelling::same(text.trim(), "https") {
        return Err("HTTPS travels in two applications: write [\"tls\", \"quic\"]".into());
    }
    spelling::choose("app", text, &App::ALL.map(|app| (app.name(), app)))
}

/// Reads a server's name, which may start with a wildcard.
pub(crate) fn host(text: &str) -> Result<HostPattern, String> {
    (text.parse()).map_err(|advice| format!("`{text}` is not a host: {advice}"))
}

/// Reads a differentiated services code point's name or number.
pub fn dscp(text: &str) -> Result<u8, String> {
    name_or_number("DSCP", text, CODE_POINTS, 63)
}

/// It is hexadecimal after `0x`.
fn whole_number(text: &str) -> Option<u32> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn name_or_number(what: &str, text: &str, names: &[(&str, u8)], most: u8) -> Result<u8, String> {
    if text.starts_with(char::is_alphabetic) {
        return spelling::choose(what, text, names);
    }
    let number = whole_number(text).and_then(|number| number.try_into().ok());
    let number = number.filter(|&number| number <= most);
    number.ok_or_else(|| {
        format!("`{text}` is not a {what}: write a name, or a number from 0 to {most}")
    })
}

/// Reads `outer`, `outer.inner` or `*.inner`.
pub fn vlan(text: &str) -> Result<Vlan, String> {
    let id = |id: &str| id.trim().parse().ok().filter(|&id: &u16| id < 4096);
    let vlan = match text.split_once('.') {
        None => id(text).map(Vlan::Outer),
        Some(("*", inner)) => id(inner).map(Vlan::Inner),
        Some((outer, inner)) => id(outer)
            .zip(id(inner))
            .map(|(outer, inner)| Vlan::Both(outer, inner)),
    };
    vlan.ok_or_else(|| {
        format!("`{text}` is not a VLAN: write an id up to 4095, or \"100.200\" or \"*.200\" for two tags")
    })
}

/// Reads a mark's number, which is hexadecimal after `0x`.
pub fn mark_number(text: &str) -> Result<u32, String> {
    let text = text.trim();
    whole_number(text).ok_or_else(|| {
        format!("`{text}` is not a mark: write a number of up to 32 bits, such as 7 or 0x10")
    })
}

/// Reads `value` or `value/mask`.
pub(crate) fn mark(text: &str) -> Result<Mark, String> {
    let (value, mask) = match text.split_once('/') {
        Some((value, mask)) => (mark_number(value)?, mark_number(mask)?),
        None => (mark_number(text)?, u32::MAX),
    };
    if value & !mask != 0 {
        return Err(format!(
            "no mark can match `{text}`: {value:#x} has bits outside the mask {mask:#x}"
        ));
    }
    Ok(Mark { value, mask })
}

/// Reads a MAC address in any of the usual notations.
pub fn mac(text: &str) -> Result<[u8; 6], String> {
    let read = || {
        let groups = text.trim().split([':', '-', '.']);
        let count = groups.clone().count();
        let width = [6, 3, 1].contains(&count).then_some(12 / count)?;
        let mut bits = 0;
        for group in groups {
            // Only single bytes may go without their leading zero.
            let whole = group.len() == width || group.len() == 1 && width == 2;
            let hex = whole && group.bytes().all(|byte| byte.is_ascii_hexdigit());
            bits = bits << (4 * width) | u64::from_str_radix(group, 16).ok().filter(|_| hex)?;
        }
        bits.to_be_bytes().last_chunk().copied()
    };
    read().ok_or_else(|| {
        format!("`{text}` is not a MAC address: write it like \"02:00:5e:10:00:07\"")
    })
}
