//! One flow, as it is printed.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};

use fairwire_config::fields::protocol_name;
use fairwire_inspect::{App, Flow};
use serde::Serialize;

use crate::table::{Cells, Row};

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

    fn cells(&self, cells: &mut Cells) {
        for (address, port) in [(self.src, self.src_port), (self.dst, self.dst_port)] {
            match port {
                Some(port) => cells.add(SocketAddr::new(address, port)),
                None => cells.add(address),
            }
        }
        cells.extend([
            &self.protocol,
            self.app.unwrap_or("-"),
            self.host.unwrap_or("-"),
        ]);
        cells.extend([self.packets, self.bytes]);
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

    fn cells(&self, cells: &mut Cells) {
        let quoted = Vec::from_iter(self.matches.iter().map(|text| format!("{text:?}")));
        cells.add_or((!quoted.is_empty()).then(|| quoted.join(" ")), "-");
        self.flow.cells(cells);
    }
}
