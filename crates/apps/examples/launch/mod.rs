//! What the examples share: open the ports, and run until interrupted.

use std::process::ExitCode;
use std::sync::Arc;

use fairwire_apps::{App, Relay};
use fairwire_buffer::{Capacity, Pool};
use fairwire_config::Endpoint;
use fairwire_daemon::live::Opener;
use fairwire_metronome::{Runner, Settings, Wait, interface_node};
use fairwire_port::{Interface, PacketOptions, Port, XdpPort};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const CAPACITY: Capacity = Capacity {
    frames: 32_768,
    bytes: 256 << 20,
};

#[derive(clap::Args)]
pub struct Launch {
    /// How to wait: adaptive, metronome, busy or block
    #[arg(long, default_value_t)]
    wait: Wait,
    /// Use AF_XDP in place of AF_PACKET. It takes exactly two interfaces
    #[arg(long)]
    af_xdp: bool,
    /// More arguments for DPDK's environment, in one word
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    eal: String,
}

impl Launch {
    /// Runs `app` on the ports `names` until SIGINT or SIGTERM, and hands it back.
    pub fn run<A: App + 'static>(&self, app: A, names: &[String]) -> Result<A> {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .init();
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        let (ports, pool) = self.open(names)?;
        let node = names.iter().find_map(|name| interface_node(name));
        let settings = Settings {
            wait: self.wait,
            node,
            ..Settings::default()
        };

        let runner = Runner::start(vec![Relay::new(app, ports, &pool)], &settings)?;
        eprintln!("running: press Ctrl-C to stop");
        signals.forever().next();

        let (packets, cpu) = (runner.stats()[0].packets, runner.cpu_time());
        let relay = runner.stop().remove(0);
        eprintln!(
            "{packets} frames in, {} dropped, {cpu:.1?} of CPU",
            relay.dropped()
        );
        Ok(relay.finish()?)
    }

    fn open(&self, names: &[String]) -> Result<(Vec<Arc<dyn Port>>, Pool)> {
        let options = PacketOptions::default();
        if !self.af_xdp {
            let ends = names.iter().map(|name| Ok(name.parse()?));
            let ends: Vec<Endpoint> = ends.collect::<Result<_>>()?;
            let eal: Vec<_> = self.eal.split_whitespace().map(String::from).collect();
            let opener = Opener::new(&ends, &eal, options);
            let ports = ends.iter().map(|end| Ok(opener.open(end)?));
            return Ok((ports.collect::<Result<_>>()?, Pool::new(CAPACITY)?));
        }
        let [first, second] = names else {
            return Err("--af-xdp takes exactly two interfaces".into());
        };
        let interfaces = [&Interface::find(first)?, &Interface::find(second)?];
        let pool = Pool::with_chunks(CAPACITY, XdpPort::chunks(interfaces)?)?;
        let [first, second] = XdpPort::pair(interfaces, &pool, options.send_buffer)?;
        Ok((vec![Arc::new(first), Arc::new(second)], pool))
    }
}

pub fn exit(result: Result<()>) -> ExitCode {
    result
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
