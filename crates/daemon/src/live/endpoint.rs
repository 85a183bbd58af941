//! Opening the ends of a link that are not interfaces.

use std::sync::Arc;

use fairwire_buffer::Pool;
use fairwire_config::{Config, Endpoint};
use fairwire_port::{PacketOptions, Port};

use super::Error;

/// How many chunks the pool needs for the link's ports.
pub(super) fn chunks(_config: &Config) -> u32 {
    0
}

/// Opens a port whose frames are of `pool`.
pub(super) fn open(
    endpoint: &Endpoint,
    _config: &Config,
    _options: PacketOptions,
    _pool: &Pool,
) -> Result<Arc<dyn Port>, Error> {
    Err(Error::Unsupported(endpoint.to_string()))
}
