//! What the examples share: open the ports, and run until interrupted.

use std::process::ExitCode;
use std::sync::Arc;

use fairwire_apps::{App, Relay};
use fairwire_buffer::{Capacity, Pool};
use fairwire_metronome::{Runner, Settings, Wait, interface_node};
use fairwire_port::{Interface, PacketPort, Port, XdpPort};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const CAPACITY: Capacity = Capacity {
    frames: 32_768,
    bytes: 256 << 20,
};
const SEND_BUFFER: usize = 4 << 20;

#[derive(clap::Args)]
pub struct Launch {
    /// How to wait: adaptive, metronome, busy or block
    #[arg(long, default_value_t)]
    wait: Wait,
    /// Use AF_XDP in place of AF_PACKET. It takes exactly two interfaces
    #[arg(long)]
    af_xdp: bool,
}

impl Launch {
    /// Runs `app` on `interfaces` until SIGINT or SIGTERM, and hands it back.
    pub fn run<A: App + 'static>(&self, app: A, interfaces: &[String]) -> Result<A> {
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        let (ports, pool) = self.open(interfaces)?;
        let node = interfaces.iter().find_map(|name| interface_node(name));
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
        if !self.af_xdp {
            let open = |name: &String| Ok(Arc::new(PacketPort::open(name)?) as Arc<dyn Port>);
            return Ok((
                names.iter().map(open).collect::<Result<_>>()?,
                Pool::new(CAPACITY)?,
            ));
        }
        let [first, second] = names else {
            return Err("--af-xdp takes exactly two interfaces".into());
        };
        let interfaces = [&Interface::find(first)?, &Interface::find(second)?];
        let pool = Pool::with_chunks(CAPACITY, XdpPort::chunks(interfaces)?)?;
        let [first, second] = XdpPort::pair(interfaces, &pool, SEND_BUFFER)?;
        Ok((vec![Arc::new(first), Arc::new(second)], pool))
    }
}

pub fn exit(result: Result<()>) -> ExitCode {
    result
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
