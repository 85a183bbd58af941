//! `fairwire which`: the class of an address's packets, and the rules that choose it.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::ensure;
use fairwire_config::{Config, Direction, Source, fields};
use fairwire_packet::build::Frame;
use fairwire_packet::{App, Framing, Label, Summary, Vlan, protocol};
use fairwire_sched::ClassId;
use serde::Serialize;

use crate::report::Report;
use crate::{load, outline};

/// Set aside for experiments, so it stands for no protocol in particular.
const ANY_PROTOCOL: u8 = 253;

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    config: PathBuf,
    /// Where packets go down to and come up from: 192.0.2.7, 192.0.2.7:443 or [2001:db8::7]:443
    #[arg(value_parser = endpoint)]
    address: Endpoint,
    /// The other end, in the same form
    #[arg(long, value_name = "ADDRESS", value_parser = endpoint)]
    peer: Option<Endpoint>,
    /// The port at the address's end
    #[arg(long)]
    port: Option<u16>,
    /// The port at the other end
    #[arg(long, value_name = "PORT")]
    peer_port: Option<u16>,
    /// The IP protocol's name or number [default: tcp if there is a port]
    #[arg(long, value_parser = fields::protocol)]
    protocol: Option<u8>,
    /// The code point's name or number
    #[arg(long, default_value = "0", value_parser = fields::dscp)]
    dscp: u8,
    /// The VLAN id, or OUTER.INNER
    #[arg(long, value_parser = fields::vlan)]
    vlan: Option<Vlan>,
    /// The MAC address at the address's end
    #[arg(long, value_parser = fields::mac)]
    mac: Option<[u8; 6]>,
    /// The mark that the sending host gave the packet
    #[arg(long, default_value = "0", value_parser = fields::mark_number)]
    mark: u32,
    /// The flow's application, once inspection has named it
    #[arg(long, value_parser = fields::app)]
    app: Option<App>,
    /// The flow's server name, likewise
    #[arg(long)]
    host: Option<String>,
    /// Only this direction: down or up
    #[arg(long)]
    direction: Option<Direction>,
}

type Endpoint = (IpAddr, Option<u16>);

fn endpoint(text: &str) -> Result<Endpoint, String> {
    match text.trim().parse::<SocketAddr>() {
        Ok(socket) => Ok((socket.ip(), Some(socket.port()))),
        Err(_) => Ok((fields::address(text)?, None)),
    }
}

pub fn run(args: Args, report: &mut Report) -> anyhow::Result<()> {
    let source = Source::read(&args.config)?;
    let config = load::compile(&source)?;
    let host = (args.host.as_ref()).map(|host| host.trim().trim_end_matches('.').to_lowercase());
    for direction in outline::directions(args.direction) {
        let summary = Summary::parse(&args.frame(direction)?, Framing::Ethernet);
        let label = config
            .policy(direction)
            .classifier
            .label(args.app, host.as_deref());
        report.row(&Answer::new(
            &config, &source, direction, &summary, label, args.mark,
        ))?;
    }
    Ok(())
}

impl Args {
    /// A frame as described. What was left out is zero, which ordinary rules don't ask for.
    fn frame(&self, direction: Direction) -> anyhow::Result<Vec<u8>> {
        let (address, port) = (self.address.0, self.port.or(self.address.1));
        let (peer, peer_port) = self.peer.unwrap_or(match address {
            IpAddr::V4(_) => (Ipv4Addr::UNSPECIFIED.into(), None),
            IpAddr::V6(_) => (Ipv6Addr::UNSPECIFIED.into(), None),
        });
        let peer_port = self.peer_port.or(peer_port);
        ensure!(
            address.is_ipv4() == peer.is_ipv4(),
            "{address} and {peer} are not both IPv4 or both IPv6"
        );
        let has_port = port.or(peer_port).is_some();
        let protocol = self.protocol.unwrap_or(if has_port {
            protocol::TCP
        } else {
            ANY_PROTOCOL
        });
        ensure!(
            !has_port || protocol::has_ports(protocol),
            "protocol {protocol} has no ports"
        );

        let near = (
            SocketAddr::new(address, port.unwrap_or(0)),
            self.mac.unwrap_or_default(),
        );
        let far = (SocketAddr::new(peer, peer_port.unwrap_or(0)), [0; 6]);
        let (src, dst) = match direction {
            Direction::Down => (far, near),
            Direction::Up => (near, far),
        };
        let frame = Frame::new(src.0, dst.0, protocol)
            .macs(src.1, dst.1)
            .dscp(self.dscp);
        let frame = match self.vlan {
            None => frame,
            Some(Vlan::Outer(outer)) => frame.vlan(outer),
            Some(Vlan::Inner(inner)) => frame.vlan(0).vlan(inner),
            Some(Vlan::Both(outer, inner)) => frame.vlan(outer).vlan(inner),
        };
        Ok(frame.build())
    }
}

#[derive(Serialize)]
struct Answer<'a> {
    direction: &'static str,
    class: &'a str,
    /// From the top of the tree down to the class.
    path: Vec<&'a str>,
    /// The rule that won at each level. The last one chose the class.
    rules: Vec<Winner<'a>>,
}

#[derive(Serialize)]
struct Winner<'a> {
    class: &'a str,
    number: u32,
    line: usize,
    text: String,
}

impl<'a> Answer<'a> {
    fn new(
        config: &'a Config,
        source: &Source,
        direction: Direction,
        summary: &Summary,
        label: Label,
        mark: u32,
    ) -> Self {
        let policy = config.policy(direction);
        let leaf = ClassId(policy.classifier.classify_marked(summary, label, mark));
        let upward = std::iter::successors(Some(leaf), |id| policy.tree.classes[id.index()].parent);
        let mut path: Vec<&str> = upward.map(|id| config.names.get(id)).collect();
        path.reverse();
        let winner = |rule: usize| {
            let site = &config.rules[rule];
            Winner {
                class: config.names.get(site.class),
                number: site.number,
                line: source.line(site.span.start),
                text: source.quote(site.span.clone()),
            }
        };
        Self {
            direction: direction.name(),
            class: config.names.get(leaf),
            path,
            rules: policy
                .classifier
                .explain(summary, label, mark)
                .into_iter()
                .map(winner)
                .collect(),
        }
    }
}

impl fmt::Display for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.direction, self.path.join(" > "))?;
        for Winner {
            class,
            number,
            line,
            text,
        } in &self.rules
        {
            write!(f, "\n  {class}, by rule {number} on line {line}: {text}")?;
        }
        match self.rules.last() {
            None => write!(f, "\n  no rule matches"),
            Some(last) if last.class != self.class => {
                write!(f, "\n  no rule below {} matches", last.class)
            }
            Some(_) => Ok(()),
        }
    }
}
