//! Loads a configuration for a command.

use std::path::Path;

use fairwire_config::{Config, Source};

/// Reads and compiles the file, and logs its warnings.
pub fn config(path: &Path) -> anyhow::Result<Config> {
    compile(&Source::read(path)?)
}

/// The same, for a command that quotes from the file.
pub fn compile(source: &Source) -> anyhow::Result<Config> {
    let config = Config::compile(source)?;
    for warning in &config.warnings {
        tracing::warn!("{warning}");
    }
    Ok(config)
}
