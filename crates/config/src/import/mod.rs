//! Another shaper's files in, the text of a configuration out.
//!
//! [`libreqos`] and [`tc`] each make a `plan`, which writes itself as TOML. A `tc` script is first
//! read by `shell`, which works out its commands and runs none of them.
//!
//! ```
//! use fairwire_config::{Config, Source, import};
//!
//! let script = "tc qdisc add dev eth0 root tbf rate 10mbit burst 10k latency 50ms";
//! let script = Source::new("shape.sh", script.into())?;
//! let imported = import::tc(&script, &import::TcOptions::default())?;
//! Config::parse(&imported.text)?;
//! # Ok::<(), fairwire_config::Error>(())
//! ```

mod libreqos;
mod notes;
mod plan;
mod shell;
mod tc;

pub use libreqos::libreqos;
pub use tc::{TcOptions, tc};

use crate::Diagnostic;

/// A configuration made from another shaper's files.
#[derive(Clone, Debug)]
pub struct Imported {
    /// The TOML.
    pub text: String,
    /// Where the files may not mean what they seem to, or fairwire will behave differently.
    pub notes: Vec<Diagnostic>,
}
