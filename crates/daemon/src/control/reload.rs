//! Reading the file again: what is refused, and what is said of the rest.

use std::path::Path;

use fairwire_config::Config;
use serde::{Deserialize, Serialize};

use super::{Daemon, Error, heap, systemd};
use crate::lane::Lineage;
use crate::live::Aside;

/// The most warnings that an answer repeats. The log has them all.
const WARNINGS: usize = 100;

/// What a reload changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reloaded {
    /// How many classes there are now.
    pub classes: usize,
    /// How many of them are new.
    pub added: usize,
    /// How many have gone.
    pub removed: usize,
    /// What the file has that is valid but probably not meant.
    pub warnings: Vec<String>,
}

impl std::fmt::Display for Reloaded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (classes, added, removed) = (self.classes, self.added, self.removed);
        write!(
            f,
            "reloaded: {classes} classes, {added} added, {removed} removed"
        )
    }
}

impl Daemon {
    /// The inner error is why the old configuration still runs, and the outer why nothing does.
    pub(super) fn reload(&mut self) -> Result<Result<Reloaded, String>, Error> {
        systemd::reloading();
        let aside = self.shaper.step_aside();
        let outcome = match read(&self.path, &self.config) {
            Ok(config) => self.apply(config, aside)?,
            Err(reason) => Err(reason),
        };
        match &outcome {
            Ok(reloaded) => {
                self.history.done += 1;
                tracing::info!("{reloaded}");
            }
            Err(reason) => {
                self.history.refused += 1;
                tracing::error!("not reloaded, and the old configuration still runs: {reason}");
            }
        }
        (self.history.refusal, self.reading) = (outcome.as_ref().err().cloned(), None);
        systemd::ready(self.history.refusal.as_deref());
        Ok(outcome)
    }

    fn apply(&mut self, config: Config, aside: Aside) -> Result<Result<Reloaded, String>, Error> {
        let lineage = Lineage::new(&self.config, &config);
        // This may start threads.
        drop(aside);
        let prepared = match self.shaper.prepare(&lineage) {
            Ok(prepared) => prepared,
            Err(error) => return Ok(Err(error.to_string())),
        };
        let _aside = self.shaper.step_aside();
        self.shaper.reload(prepared)?;
        self.rates.follow(&lineage, &self.shaper);

        (config.warnings.iter()).for_each(|warning| tracing::warn!("{warning}"));
        let (classes, kept) = (config.names.iter().len(), lineage.survivors().count());
        let warnings = config.warnings.iter().take(WARNINGS);
        let reloaded = Reloaded {
            classes,
            added: classes - kept,
            removed: self.config.names.iter().len() - kept,
            warnings: warnings.map(ToString::to_string).collect(),
        };
        self.config = config;
        heap::trim();
        Ok(Ok(reloaded))
    }
}

fn read(path: &Path, running: &Config) -> Result<Config, String> {
    // A pipe has given all that it had, and opening a named one would wait for a writer.
    if path.metadata().is_ok_and(|file| !file.is_file()) {
        return Err("the configuration came from something that is not a file".into());
    }
    let config = Config::load(path).map_err(|error| error.to_string())?;
    match fixed_keys(running, &config)[..] {
        [] => Ok(config),
        ref keys => Err(format!("a change of {} needs a restart", keys.join(" or "))),
    }
}

/// What differs, of all that decides which ports, threads and sockets there are.
fn fixed_keys(old: &Config, new: &Config) -> Vec<&'static str> {
    let listen = |config: &Config| config.metrics.map(|metrics| metrics.listen);
    let (was, is) = (&old.link, &new.link);
    let keys = [
        ("`between`", was.between != is.between),
        ("`egress`", was.egress != is.egress),
        ("`io`", was.io != is.io),
        ("`eal`", was.eal != is.eal),
        ("`latency`", was.latency != is.latency),
        ("`wait`", was.wait != is.wait),
        ("`threads`", was.threads != is.threads),
        ("`cpus`", was.cpus != is.cpus),
        ("`inspectors`", was.inspectors != is.inspectors),
        ("`listen` in [metrics]", listen(old) != listen(new)),
    ];
    let changed = (keys.into_iter()).filter_map(|(key, differs)| differs.then_some(key));
    let mut changed = Vec::from_iter(changed);
    changed.extend((changed.is_empty() && was != is).then_some("the ports or threads in [link]"));
    changed
}
