//! A configuration file in, a [`Policy`] for each direction out.
//!
//! 1. `batches` cuts the text between classes, so that only a little of it is a `document` at once.
//! 2. `draft` reads each batch into compact declarations, through `link`, `class` and `rule`.
//! 3. `layout` orders the classes, and adds those that exist unasked.
//! 4. `policy` makes a scheduler's tree and a classifier of them, and `warnings` looks them over.
//!
//! ```
//! use fairwire_config::{Config, Direction};
//!
//! let config = Config::parse("[link]\nrate = { down = '1gbit', up = '50mbit' }")?;
//! assert_eq!(config.policy(Direction::Up).tree.rate.bits_per_second(), 50_000_000);
//! # Ok::<(), fairwire_config::Error>(())
//! ```

mod batches;
mod class;
mod clients;
mod document;
mod draft;
mod endpoint;
mod family;
pub mod fields;
pub mod import;
mod layout;
mod link;
mod metrics;
mod names;
mod overhead;
mod policy;
mod rule;
mod source;
mod spelling;
pub mod units;
mod value;
mod warnings;

use std::path::Path;

pub use clients::{Allow, Clients};
pub use endpoint::{Endpoint, Memif};
pub use fairwire_metronome::Wait;
pub use fairwire_packet::Direction;
pub use link::{Io, Link};
pub use metrics::Metrics;
pub use names::Names;
pub use policy::{Control, Policy};
pub use rule::RuleSite;
pub use source::{Diagnostic, Error, Place, Source, printable};

use draft::Draft;
use layout::Layout;
use source::Problem;

/// A valid configuration. Classes have the same ids and names in both directions.
#[derive(Clone, Debug)]
pub struct Config {
    /// The interfaces, and how to serve them.
    pub link: Link,
    /// Who may connect from other processes, if anyone.
    pub clients: Option<Clients>,
    /// Where Prometheus may scrape, if anywhere.
    pub metrics: Option<Metrics>,
    /// The name of each class.
    pub names: Names,
    /// Where each rule stands, by the index that a classifier's `explain` gives.
    pub rules: Vec<RuleSite>,
    /// What is valid but probably not meant, in the file's order.
    pub warnings: Vec<Diagnostic>,
    policies: [Policy; 2],
}

impl Config {
    /// Reads and compiles a file.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::compile(&Source::read(path)?)
    }

    /// Compiles the text of a file.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::compile(&Source::new("configuration", text.to_owned())?)
    }

    /// Compiles a source that the caller keeps, to quote from.
    pub fn compile(source: &Source) -> Result<Self, Error> {
        Self::build(source).map_err(|problem| source.refuse(problem))
    }

    /// How traffic that goes one way is shaped.
    pub fn policy(&self, direction: Direction) -> &Policy {
        &self.policies[direction as usize]
    }

    fn build(source: &Source) -> Result<Self, Problem> {
        let Draft {
            link,
            classes,
            clients,
            metrics,
            mut rules,
            mut warnings,
        } = Draft::read(source.text())?;
        let (link, wire) = link.finish()?;
        let layout = Layout::new(&classes, source)?;
        let clients = clients.finish(&layout)?;
        let trees = policy::trees(&wire, &classes, &layout)?;
        warnings.of_marks(rules.first_mark, &link);
        // A client names its class, and needs no rule.
        if clients.is_none() {
            warnings.of_unreachable(&classes, &layout);
        }
        warnings.of_minimums(&classes, &layout, &trees);
        // Each stage frees what it has used up, which keeps the peak of a large file low.
        drop(classes);

        let ruleset = rules.place(&layout);
        let Layout { names, control, .. } = layout;
        let classifiers = ruleset.compile().map_err(|it| rules.refuse(it))?;
        warnings.of_rules(ruleset.flaws(&classifiers), &rules.sites, &names, source);
        Ok(Self {
            link,
            clients,
            metrics,
            names,
            rules: rules.sites,
            warnings: warnings.finish(source),
            policies: policy::both(trees, classifiers, wire.overhead, control),
        })
    }
}
