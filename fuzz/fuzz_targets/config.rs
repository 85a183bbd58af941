//! Configuration files. One that loads must make a scheduler, and have bounds.
#![no_main]

use fairwire_config::{Config, Direction};
use fairwire_fuzz::check_messages;
use fairwire_sched::Scheduler;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let outcome = Config::parse(&String::from_utf8_lossy(input));
    check_messages(outcome.as_ref().map(|config| &config.warnings[..]));
    if let Ok(config) = outcome {
        let tree = &config.policy(Direction::Up).tree;
        assert_eq!(tree.bounds(1538).len(), config.names.iter().len());
        Scheduler::<u32>::new(tree).unwrap();
    }
});
