//! Options that make no sense.

use std::collections::HashMap;
use std::time::Duration;

use fairwire_spread::{Options, Policy, assemble};

use crate::rig::Count;

fn complaint(change: impl FnOnce(&mut Options)) -> String {
    let mut options = Options::default();
    change(&mut options);
    let made = assemble(&options, |_| Count::default(), |_| HashMap::new());
    made.err().expect("the options were accepted").to_string()
}

#[test]
fn a_bad_option_is_named() {
    assert_eq!(
        complaint(|o| o.workers = 0),
        "workers must be from 1 to 256, not 0"
    );
    assert_eq!(
        complaint(|o| o.bundles = 1000),
        "bundles must be a power of two, not 1000"
    );
    assert!(complaint(|o| o.capacity = usize::MAX).starts_with("capacity must be"));
    assert_eq!(
        complaint(|o| o.turn = Duration::ZERO),
        "a turn must last from 1µs to 1s, not 0ns"
    );
}

#[test]
fn policies_are_read_as_people_type_them() {
    for policy in Policy::ALL {
        let typed = format!(" {} ", policy.name().to_uppercase());
        assert_eq!(typed.parse::<Policy>().unwrap(), policy);
    }
    let error = "lfb".parse::<Policy>().unwrap_err().to_string();
    assert!(error.contains("\"lfb\"") && error.contains("last-flow-bundle"));
}
