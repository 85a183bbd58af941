//! Routes between ports, by longest prefix and by exact match.

mod launch;

use clap::Parser;
use fairwire_apps::{Flow, Forwarder, Hop, Route};
use fairwire_packet::Prefix;
use launch::{Launch, Result};

/// Routes between ports. It answers no ARP, so neighbours need a static entry for it.
#[derive(Parser)]
struct Args {
    /// The ports, each as NAME,OWN_MAC,NEIGHBOURS_MAC. A name is an interface, or as in `between`
    #[arg(required = true)]
    ports: Vec<String>,
    /// PREFIX=NAME, or for one flow PROTOCOL_NUMBER,SRC:PORT,DST:PORT=NAME. A port's place in the
    /// list, from 0, may stand for its name
    #[arg(long)]
    route: Vec<String>,
    #[command(flatten)]
    launch: Launch,
}

fn main() -> std::process::ExitCode {
    launch::exit(run(Args::parse()))
}

fn run(args: Args) -> Result<()> {
    let (mut names, mut hops) = (Vec::new(), Vec::new());
    for (number, text) in args.ports.iter().enumerate() {
        let (name, hop) = port(number, text).ok_or(format!("{text:?} is not NAME,MAC,MAC"))?;
        names.push(name);
        hops.push(hop);
    }
    let entry = |text: &String| {
        let (matched, name) = text.split_once('=')?;
        let place = names.iter().position(|known| known == name);
        Some((route(matched)?, *hops.get(place.or(name.parse().ok())?)?))
    };
    let table = args
        .route
        .iter()
        .map(|text| entry(text).ok_or(format!("{text:?} is not a route to one of the ports")));
    let forwarder = Forwarder::new(table.collect::<std::result::Result<Vec<_>, _>>()?);
    args.launch.run(forwarder, &names).map(drop)
}

fn port(port: usize, text: &str) -> Option<(String, Hop)> {
    let mac = |text: &str| hex::decode(text.replace(':', "")).ok()?.try_into().ok();
    let [dst, src, name] = text.rsplitn(3, ',').collect::<Vec<_>>().try_into().ok()?;
    Some((
        name.to_owned(),
        Hop {
            port,
            src: mac(src)?,
            dst: mac(dst)?,
        },
    ))
}

fn route(text: &str) -> Option<Route> {
    if let Some((address, length)) = text.split_once('/') {
        return Prefix::new(address.parse().ok()?, length.parse().ok()?).map(Route::Prefix);
    }
    let [protocol, src, dst] = text.split(',').collect::<Vec<_>>().try_into().ok()?;
    Some(Route::Exact(Flow::new(
        protocol.parse().ok()?,
        src.parse().ok()?,
        dst.parse().ok()?,
    )))
}
