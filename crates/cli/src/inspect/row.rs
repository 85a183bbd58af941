//! One flow, as it is printed.

use std::borrow::Cow;
use std::net::IpAddr;

use fairwire_config::fields::protocol_name;
use fairwire_inspect::{App, Flow};
use serde::Serialize;

use crate::report::Row;

const HEADINGS: [&str; 8] = [
    "matches", "src", "dst", "protocol", "app", "host", "packets", "bytes",
];

#[derive(Serialize)]
pub struct FlowRow<'a> {
    src: IpAddr,
    dst: IpAddr,
    src_port: Option<u16>,
    dst_port: Option<u16>,
    protocol: Cow<'static, str>,
    packets: u64,
    bytes: u64,
    app: Option<&'static str>,
    host: Option<&'a str>,
}

impl<'a> FlowRow<'a> {
    pub fn of(flow: &'a Flow) -> Self {
        let [(src, src_port), (dst, dst_port)] = flow.ends();
        Self {
            src,
            dst,
            src_port,
            dst_port,
            protocol: protocol_name(flow.protocol()),
            packets: flow.packets(),
            bytes: flow.bytes(),
            app: flow.app().map(App::name),
            host: flow.host(),
        }
    }
}

impl Row for FlowRow<'_> {
    const HEADINGS: &'static [&'static str] = HEADINGS.split_at(1).1;
    const LEFT: usize = 5;

    fn cells(&self) -> Vec<String> {
        let end = |address: IpAddr, port: Option<u16>| match port {
            Some(port) => std::net::SocketAddr::new(address, port).to_string(),
            None => address.to_string(),
        };
        vec![
            end(self.src, self.src_port),
            end(self.dst, self.dst_port),
            self.protocol.to_string(),
            self.app.unwrap_or("-").to_owned(),
            self.host.unwrap_or("-").to_owned(),
            self.packets.to_string(),
            self.bytes.to_string(),
        ]
    }
}

/// A flow with the patterns that were found in it.
#[derive(Serialize)]
pub struct Matched<'a> {
    #[serde(flatten)]
    flow: FlowRow<'a>,
    matches: Vec<&'a str>,
}

impl<'a> Matched<'a> {
    pub fn of(flow: &'a Flow, patterns: &'a [String]) -> Self {
        let matches = flow.matches().into_iter();
        Self {
            flow: FlowRow::of(flow),
            matches: matches.map(|index| patterns[index].as_str()).collect(),
        }
    }
}

impl Row for Matched<'_> {
    const HEADINGS: &'static [&'static str] = &HEADINGS;
    const LEFT: usize = FlowRow::LEFT + 1;

    fn cells(&self) -> Vec<String> {
        let quoted: Vec<_> = self
            .matches
            .iter()
            .map(|text| format!("{text:?}"))
            .collect();
        let matches = if quoted.is_empty() {
            "-".to_owned()
        } else {
            quoted.join(" ")
        };
        [vec![matches], self.flow.cells()].concat()
    }
}
