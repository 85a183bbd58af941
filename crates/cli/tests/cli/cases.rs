//! Questions that other shapers leave an operator to work out.

use std::fs;

use crate::sandbox::Sandbox;

fn run(command: &str) -> (String, String) {
    let config = "[link]
        rate = '1gbit'
        [[class]]
        name = 'tower'
        max = '30mbit'
        [[class]]
        name = 'street'
        parent = 'tower'
        min = '25mbit'
        match = [{ address = '10.1.0.0/16' }]
        [[class]]
        name = 'house'
        parent = 'tower'
        min = '15mbit'
        match = [{ address = '10.1.2.0/24' }]";
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("c.toml"), config).unwrap();
    let output = sandbox.command(command).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (text(output.stdout), text(output.stderr))
}

#[test]
fn check_says_when_minimums_exceed_their_parents_maximum() {
    let (_, log) = run("check c.toml");
    assert!(log.contains("minimum") && log.contains("tower"), "{log}");
}

#[test]
fn one_command_names_an_addresss_class_and_the_rule_that_chose_it() {
    let (answer, _) = run("which c.toml 10.1.2.3");
    assert!(answer.contains("house") && answer.contains("10.1.2.0/24"));
    assert!(!answer.contains("street"), "{answer}");
}
