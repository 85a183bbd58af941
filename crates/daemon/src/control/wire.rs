//! What crosses the control socket: messages, each after four bytes of length.
//!
//! The daemon greets, and the caller sends one [`Question`]. A reload is answered by its outcome,
//! and a status by its summary and then its classes.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The start of every control socket's abstract name. Such a name belongs to one network namespace,
/// and goes when its process does.
pub(super) const PREFIX: &str = "fairwire/control/";

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// No message but a status's classes is longer.
const LONGEST: usize = 1 << 20;

/// It must keep its form from one version to the next.
#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub version: String,
    pub process: u32,
    /// There are none if it serves only clients.
    pub ports: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    Status,
    Reload,
}

pub(super) fn send(line: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_extend(message, Vec::new()).map_err(garbled)?;
    send_bytes(line, &bytes)
}

pub(super) fn send_bytes(line: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    let len = u32::try_from(bytes.len()).map_err(garbled)?;
    line.write_all(&len.to_le_bytes())?;
    line.write_all(bytes)
}

pub(super) fn receive<T: DeserializeOwned>(line: &mut impl Read) -> io::Result<T> {
    postcard::from_bytes(&receive_bytes(line, LONGEST)?).map_err(garbled)
}

pub(super) fn receive_bytes(line: &mut impl Read, longest: usize) -> io::Result<Vec<u8>> {
    let mut len = [0; 4];
    line.read_exact(&mut len)?;
    let len = u32::from_le_bytes(len) as usize;
    if len > longest {
        return Err(garbled("a message is too long"));
    }
    let mut bytes = vec![0; len];
    line.read_exact(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn garbled(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}
