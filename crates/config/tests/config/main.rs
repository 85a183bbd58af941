//! Files as users write them, right and wrong.

mod clients;
mod documents;
mod endpoints;
mod forms;
mod import;
mod mistakes;
mod policies;
mod values;

use fairwire_config::{Config, Diagnostic, Direction, Error};
use fairwire_packet::build::Frame;
use fairwire_packet::{Framing, Summary};
use fairwire_sched::{Class, ClassId};

/// Takes the first two lines.
const LINK: &str = "[link]\nrate = \"100mbit\"\n";

fn load(text: &str) -> Config {
    Config::parse(text).unwrap_or_else(|error| panic!("{error}"))
}

/// Loads what follows [`LINK`].
fn with(rest: &str) -> Config {
    load(&format!("{LINK}{rest}"))
}

fn refusal(text: &str) -> Diagnostic {
    match Config::parse(text) {
        Err(Error::Invalid(diagnostic)) => diagnostic,
        other => panic!(
            "{text}\nwas not refused: {:?}",
            other.map(|config| config.names)
        ),
    }
}

fn class(config: &Config, name: &str, direction: Direction) -> Class {
    config.policy(direction).tree.classes[config.names.find(name).unwrap().index()]
}

fn udp(src: &str, dst: &str) -> Frame {
    Frame::udp(src.parse().unwrap(), dst.parse().unwrap())
}

fn leaf<'a>(config: &'a Config, direction: Direction, frame: &Frame) -> &'a str {
    let summary = Summary::parse(&frame.build(), Framing::Ethernet);
    config.names.get(ClassId(
        config.policy(direction).classifier.classify(&summary),
    ))
}
