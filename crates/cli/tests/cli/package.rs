//! The Debian package, unpacked and used far from the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use fairwire_testbed::{has_programs, take_turn};

use crate::sandbox::Sandbox;

/// What a script prints, run in the sandbox with the unpacked package first on the path.
#[track_caller]
fn bash(sandbox: &Sandbox, script: &str) -> String {
    let output = Command::new("bash")
        .args(["-euo", "pipefail", "-c"])
        .arg(format!("PATH=$PWD/usr/bin:$PATH\n{script}"))
        .current_dir(sandbox.path(""))
        .env(
            "CHECKOUT",
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."),
        )
        .env("BUILT", env!("CARGO_BIN_EXE_fairwire"))
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{script}: {log}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_package_is_whole_and_runs_the_demo() {
    if !has_programs(&["cargo", "dpkg-deb", "dpkg-shlibdeps", "strip"]) {
        return;
    }
    let _turn = take_turn();
    let sandbox = Sandbox::new();
    let bash = |script: &str| bash(&sandbox, script);
    let needs = bash(
        r#"export DPKG_DEB_COMPRESSOR_LEVEL=0
        package=$("$CHECKOUT/packaging/build-deb" --binary "$BUILT" --output .)
        dpkg-deb --extract "$package" .
        dpkg-deb --field "$package" Depends"#,
    );
    assert!(needs.contains("libc6"), "{needs}");

    let help = bash("fairwire --help");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = (listed.map_while(|line| line.split_whitespace().next()))
        .filter(|&command| command != "help")
        .collect();
    assert!(commands.contains(&"run"), "{help}");
    let offered = bash(
        r#"source usr/share/bash-completion/completions/fairwire
        COMP_WORDS=(fairwire '') COMP_CWORD=1
        _fairwire fairwire '' fairwire
        printf '%s\n' "${COMPREPLY[@]}""#,
    );
    for command in &commands {
        let page = bash(&format!("zcat usr/share/man/man1/fairwire-{command}.1.gz"));
        assert!(page.contains(".SH SYNOPSIS"), "{page}");
        assert!(offered.lines().any(|word| word == *command), "{offered}");
    }

    let unit = fs::read_to_string(sandbox.path("lib/systemd/system/fairwire.service")).unwrap();
    for line in unit.lines().filter(|line| line.starts_with("Exec")) {
        // With --help last, the arguments before it are checked, and nothing is done.
        let (_, command) = line.split_once("=/").unwrap();
        bash(&format!("MAINPID=1; {command} --help"));
    }

    bash("for file in usr/share/doc/fairwire/examples/*; do fairwire check $file; done");
    let rows = bash("PATH= usr/bin/fairwire demo --json");
    assert!(rows.contains("measured_share"), "{rows}");
}
