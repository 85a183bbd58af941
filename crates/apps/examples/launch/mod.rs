//! What the examples share: open the ports, and run until interrupted.

use std::process::ExitCode;
use std::sync::Arc;

use fairwire_apps::{App, Relay};
use fairwire_buffer::{Capacity, Pool};
use fairwire_metronome::{Runner, Settings, Wait, interface_node};
use fairwire_port::{PacketPort, Port};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(clap::Args)]
pub struct Launch {
    /// How to wait: adaptive, metronome, busy or block
    #[arg(long, default_value_t)]
    wait: Wait,
}

impl Launch {
    /// Runs `app` on `interfaces` until SIGINT or SIGTERM, and hands it back.
    pub fn run<A: App + 'static>(&self, app: A, interfaces: &[String]) -> Result<A> {
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        let pool = Pool::new(Capacity {
            frames: 16_384,
            bytes: 64 << 20,
        })?;
        let open = |name: &String| Ok(Arc::new(PacketPort::open(name)?) as Arc<dyn Port>);
        let ports = interfaces.iter().map(open).collect::<Result<_>>()?;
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
}

pub fn exit(result: Result<()>) -> ExitCode {
    result
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
