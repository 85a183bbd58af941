//! The examples, and the tests that are written in C.

use std::fs;

use crate::installed::{Installed, SHARED, STATIC, figure, output};

#[test]
fn the_scheduler_from_c() {
    if let Some(installed) = Installed::new() {
        installed.run("tests/c/scheduler.c", SHARED);
    }
}

#[test]
fn the_runner_from_c() {
    if let Some(installed) = Installed::new() {
        installed.run("tests/c/runner.c", SHARED);
    }
}

#[test]
fn the_scheduler_example_shares_three_to_one_linked_either_way() {
    let Some(installed) = Installed::new() else {
        return;
    };
    for flags in [SHARED, STATIC] {
        let text = installed.run("examples/scheduler.c", flags);
        assert_eq!(figure(&text, "gold") + figure(&text, "bulk"), 800.0);
        assert!((figure(&text, "gold") - 600.0).abs() <= 4.0, "{text}");
    }
}

#[test]
fn the_pacer_example_never_outruns_its_link() {
    if let Some(installed) = Installed::new() {
        let text = installed.run("examples/pacer.c", STATIC);
        // Each lasts a millisecond. A busy machine can only make the whole take longer.
        assert_eq!(figure(&text, "datagrams"), 50.0);
        assert!(figure(&text, "milliseconds") >= 40.0, "{text}");
    }
}

#[test]
fn the_manuals_program_runs_with_only_this_library_static() {
    let Some(installed) = Installed::new() else {
        return;
    };
    let page = include_str!("../../../../docs/c.md");
    let program = page
        .split("```c\n")
        .nth(1)
        .and_then(|rest| rest.split("```").next());
    fs::write(installed.path("manual.c"), program.unwrap()).unwrap();
    let line = "cc -Wall -Wextra -Werror manual.c -Iinclude -Llib -l:libfairwire.a
                LD_LIBRARY_PATH= ./a.out";
    assert_eq!(output(&mut installed.shell(line)), "a call\na download\n");
}
