//! `fairwire kernel`: shows and changes the settings of an interface's loadable qdisc.

use std::os::unix::net::UnixDatagram;

use anyhow::{Context, anyhow};
use fairwire_config::units::{self, BitRate};
use fairwire_port::loadable::{MAX_DISPATCHERS, Qdisc, Setting};
use rustix::io::Errno;
use serde::Serialize;

use crate::report::Report;
use crate::table::{Cells, Row};

#[derive(clap::Args)]
pub struct Args {
    /// An interface whose root qdisc is fairwire
    interface: String,
    /// The link's rate, such as 10gbit, or `none`
    #[arg(long, value_parser = rate)]
    rate: Option<Setting>,
    /// The arbiter's CPU, or `any`
    #[arg(long, value_parser = cpu)]
    cpu: Option<Setting>,
    /// Threads that transmit; with 0 the arbiter does
    #[arg(long, value_name = "COUNT", value_parser = dispatchers)]
    dispatchers: Option<Setting>,
}

fn rate(text: &str) -> Result<Setting, String> {
    Ok(Setting::Rate(match text {
        "none" => None,
        _ => Some(units::rate(text)?.bits_per_second()),
    }))
}

fn cpu(text: &str) -> Result<Setting, &'static str> {
    Ok(Setting::Cpu(match text {
        "any" => None,
        _ => Some(text.parse().or(Err("give a CPU's number, or `any`"))?),
    }))
}

fn dispatchers(text: &str) -> Result<Setting, String> {
    match text.parse() {
        Ok(count @ 0..=MAX_DISPATCHERS) => Ok(Setting::Dispatchers(count)),
        _ => Err(format!("give a number from 0 to {MAX_DISPATCHERS}")),
    }
}

pub fn run(args: Args, report: &mut Report) -> anyhow::Result<()> {
    let name = args.interface.escape_debug();
    let index = rustix::net::netdevice::name_to_index(UnixDatagram::unbound()?, &args.interface)
        .map_err(|_| anyhow!("there is no interface `{name}`"))?;
    let find = || {
        Qdisc::find(index)
            .with_context(|| format!("cannot read the qdisc of {name}"))?
            .with_context(|| {
                format!(
                    "the root qdisc of {name} is not fairwire: install fairwire-dkms, and run \
                     `tc qdisc replace dev {name} root handle 1: fairwire`"
                )
            })
    };

    let settings = [args.rate, args.cpu, args.dispatchers];
    let settings: Vec<Setting> = settings.into_iter().flatten().collect();
    if !settings.is_empty() {
        find()?
            .change(&settings)
            .map_err(|error| match Errno::from_io_error(&error) {
                Some(Errno::NXIO) => anyhow!("that CPU is not online"),
                Some(Errno::PERM) => anyhow!("it takes CAP_NET_ADMIN on the host, so run as root"),
                _ => error.into(),
            })
            .with_context(|| format!("cannot change the qdisc of {name}"))?;
    }

    let qdisc = find()?;
    Ok(report.table([State {
        interface: &args.interface,
        rate: qdisc.rate,
        cpu: qdisc.cpu,
        dispatchers: qdisc.dispatchers,
        mailbox_full: qdisc.mailbox_full,
        drops_reported: qdisc.drops_reported,
    }])?)
}

#[derive(Serialize)]
struct State<'a> {
    interface: &'a str,
    /// In bits a second.
    rate: Option<u64>,
    cpu: Option<u32>,
    dispatchers: u32,
    mailbox_full: u64,
    drops_reported: u64,
}

impl Row for State<'_> {
    const HEADINGS: &'static [&'static str] = &[
        "interface",
        "rate",
        "cpu",
        "dispatchers",
        "mailbox full",
        "drops reported",
    ];

    fn cells(&self, cells: &mut Cells) {
        cells.add(self.interface.escape_debug());
        cells.add_or(self.rate.map(BitRate), "none");
        cells.add_or(self.cpu, "any");
        cells.extend([
            self.dispatchers.into(),
            self.mailbox_full,
            self.drops_reported,
        ]);
    }
}
