//! Which running daemon a command talks to.

use fairwire_daemon::control::{Choice, Remote, RemoteError};

#[derive(Clone, clap::Args)]
pub struct Target {
    /// The daemon that runs on this interface, if several run in this network namespace
    #[arg(short, long)]
    interface: Option<String>,
    /// The daemon with this process id, likewise
    #[arg(long)]
    pid: Option<u32>,
}

impl Target {
    pub fn connect(&self) -> Result<Remote, RemoteError> {
        Remote::connect(&Choice {
            interface: self.interface.clone(),
            process: self.pid,
        })
    }
}
