//! Traffic through ordinary sockets. Results are lines of `name=value`, for a shell to read.

mod intact;
mod overload;
mod send;
mod socket;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Send datagrams while moving between CPUs, and fail unless all arrive intact and in order
    Udp(intact::Args),
    /// The same, with streams
    Tcp(intact::Args),
    /// Offer each port more than the link carries, and measure what arrives
    Overload(overload::Args),
    /// Send some datagrams without ever blocking, and count the errors
    Burst(send::Burst),
    /// Send as fast as possible, from a thread on each of some CPUs
    Flood(send::Flood),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Udp(args) => intact::udp(&args),
        Command::Tcp(args) => intact::tcp(&args),
        Command::Overload(args) => overload::run(&args),
        Command::Burst(args) => send::burst(&args),
        Command::Flood(args) => send::flood(&args),
    }
}
