//! A forwarder that runs in the kernel, under XDP.
//!
//! On veth it runs inside the sender's own call, and has no thread to charge. Its CPU is the time
//! that it adds to that call, over a send to a socket one veth away, which every other row pays too.

use std::net::IpAddr;

use aya::maps::lpm_trie::{Key, LpmTrie};
use aya::programs::{Xdp, XdpMode};
use aya::{Ebpf, include_bytes_aligned};
use fairwire_port::Interface;
use serde::Serialize;

use super::wiring::{self, Medium, VETH};
use super::{Args, probe, workload};
use crate::{Error, Report};

static OBJECT: &[u8] = include_bytes_aligned!("../../../../bpf/forward.o");

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    probed: probe::Row,
    cpu_percent: f64,
}

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    let [source, ingress, _, sink] = VETH;
    let loads = args.choices.loads(&Medium::Veth.rates());
    let (direct, forwarded) = wiring::apart(|| {
        wiring::make_veth()?;
        let direct = probe::measure(args, [source, ingress], &loads)?;
        let _attached = attach()?;
        Ok::<_, Error>((direct, probe::measure(args, [source, sink], &loads)?))
    })?;
    direct
        .iter()
        .zip(forwarded)
        .try_for_each(|(direct, probed)| {
            let cpu_percent = probed.flowed.sending_percent_over(&direct.flowed);
            report.row(Row {
                probed,
                cpu_percent,
            })
        })
}

fn attach() -> Result<Ebpf, Error> {
    let [_, ingress, egress, sink] = VETH;
    let mut loaded = Ebpf::load(OBJECT)?;
    let routes = loaded
        .map_mut("routes")
        .ok_or("the XDP object has no routes")?;
    let mut routes = LpmTrie::<_, [u8; 4], u32>::try_from(routes)?;
    let egress = Interface::find(egress)?.index;
    for prefix in workload::prefixes() {
        if let IpAddr::V4(network) = prefix.network() {
            routes.insert(
                &Key::new(prefix.length().into(), network.octets()),
                egress,
                0,
            )?;
        }
    }
    for (name, interface) in [("accept", sink), ("forward", ingress)] {
        let program = loaded
            .program_mut(name)
            .ok_or("the XDP object lacks a program")?;
        let program: &mut Xdp = program.try_into()?;
        program.load()?;
        program.attach_to_if_index(Interface::find(interface)?.index, XdpMode::Driver)?;
    }
    Ok(loaded)
}
