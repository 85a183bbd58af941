//! One end of an ESP tunnel between two ports.

mod launch;

use std::net::Ipv4Addr;
use std::{env, process::ExitCode};

use clap::Parser;
use fairwire_apps::esp::{Association, Gateway, Suite};
use launch::{Launch, Result};

/// One end of an ESP tunnel.
///
/// ESP_OUT and ESP_IN in the environment each hold SPI:KEY, both in hexadecimal. One end's ESP_OUT
/// is the other's ESP_IN. A key has 20 bytes for AES-GCM, and 48 for AES-CBC with HMAC-SHA-256.
#[derive(Parser)]
struct Args {
    /// The port whose traffic is protected: an interface, or as in `between`
    inside: String,
    /// The port that faces the other end. Its MTU must be 80 more
    outside: String,
    /// This end's address
    local: Ipv4Addr,
    /// The other end's address
    remote: Ipv4Addr,
    /// Use AES-CBC with HMAC-SHA-256 in place of AES-GCM
    #[arg(long)]
    cbc: bool,
    #[command(flatten)]
    launch: Launch,
}

fn main() -> ExitCode {
    launch::exit(run(Args::parse()))
}

fn run(args: Args) -> Result<()> {
    let suite = if args.cbc { Suite::Cbc } else { Suite::Gcm };
    let read =
        |variable| association(variable, suite).map_err(|error| format!("{variable}: {error}"));
    let gateway = Gateway {
        local: args.local,
        remote: args.remote,
        outbound: read("ESP_OUT")?,
        inbound: read("ESP_IN")?,
    };
    args.launch
        .run(gateway, &[args.inside, args.outside])
        .map(drop)
}

/// Keys come by the environment because any user can read a command line.
fn association(variable: &str, suite: Suite) -> Result<Association> {
    let text = env::var(variable)?;
    let (spi, key) = text.trim().split_once(':').ok_or("give SPI:KEY")?;
    Ok(Association::new(
        u32::from_str_radix(spi, 16)?,
        suite,
        &hex::decode(key)?,
    )?)
}
