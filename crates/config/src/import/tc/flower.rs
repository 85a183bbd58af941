//! flower's keys.

use fairwire_packet::Ports;

use super::arguments::{Arguments, hexadecimal, number};
use super::region::{ADVICE, Family, Region};
use super::selector;
use crate::fields;
use crate::source::Problem;

/// Reads the value of the key `word` into `region`.
pub(super) fn key(
    word: &str,
    arguments: &mut Arguments<'_>,
    region: &mut Region,
) -> Result<(), Problem> {
    let end = usize::from(word.starts_with("dst"));
    match word {
        "src_ip" | "dst_ip" => {
            let guess = if arguments.peek().contains(':') {
                Family::V6
            } else {
                Family::V4
            };
            let prefix = selector::prefix(arguments, *region.family.get_or_insert(guess))?;
            region.ends[end] = Some(prefix).filter(|prefix| prefix.length() > 0);
        }
        "src_port" | "dst_port" => {
            region.ports[end] =
                Some(arguments.parse("a port, a range, or a mask of leading bits", ports)?);
        }
        "src_mac" | "dst_mac" => region.read_mac(end == 1, arguments)?,
        "ip_proto" => {
            // tc reads this number as hexadecimal.
            let read = |text: &str| hexadecimal(text).or_else(|| fields::protocol(text).ok());
            region.protocol = Some(arguments.parse("an IP protocol", read)?);
        }
        "ip_tos" => {
            let (value, mask) =
                arguments.parse("a type of service, with or without a mask", |text| {
                    let (value, mask) = text.split_once('/').unwrap_or((text, "ff"));
                    Some((
                        value.parse().ok().or(hexadecimal(value))?,
                        hexadecimal(mask)?,
                    ))
                })?;
            region
                .restrict_class(value, mask)
                .ok_or_else(|| arguments.unsupported("rules don't match ECN"))?;
        }
        "vlan_id" | "cvlan_id" => {
            let id = arguments.parse("a VLAN", |text| text.parse().ok().filter(|&id| id < 4096))?;
            region.vlans[usize::from(word == "cvlan_id")] = Some(id);
        }
        "vlan_ethtype" if arguments.holds("cvlan_id") => drop(arguments.value()?),
        "vlan_ethtype" | "cvlan_ethtype" => {
            region.family = Some(arguments.parse("ip or ipv6", Family::named)?)
        }
        _ => {
            return Err(arguments.unsupported(ADVICE));
        }
    }
    Ok(())
}

fn ports(text: &str) -> Option<Ports> {
    let Some((value, mask)) = text.split_once('/') else {
        return fields::ports(text).ok();
    };
    let (value, mask): (u16, u16) = (number(value)?, number(mask)?);
    Ports::new(value & mask, value | !mask).filter(|_| mask.leading_ones() == mask.count_ones())
}
