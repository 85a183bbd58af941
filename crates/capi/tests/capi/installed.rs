//! A temporary installation, and programs built against it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use fairwire_testbed::has_programs;
use tempfile::TempDir;

pub const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// The two ways to link, as docs/c.md gives them.
pub const SHARED: &str = "$(pkg-config --cflags --libs fairwire)";
pub const STATIC: &str = "-static $(pkg-config --static --cflags --libs fairwire)";

pub struct Installed(TempDir);

impl Installed {
    /// Installs the libraries that Cargo built beside this test.
    pub fn new() -> Option<Self> {
        has_programs(&["cc", "pkg-config"]).then_some(())?;
        let prefix = TempDir::new().unwrap();
        let mut install = Command::new(Path::new(CRATE).join("../../packaging/install-library"));
        install.arg("--prefix").arg(prefix.path()).arg("--built");
        output(install.arg(env::current_exe().unwrap().parent().unwrap()));
        Some(Self(prefix))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A line of shell that runs in the prefix and finds the library there.
    pub fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-ec", line]).current_dir(&self.0);
        shell.env("PKG_CONFIG_PATH", self.path("lib/pkgconfig"));
        shell.env("LD_LIBRARY_PATH", self.path("lib"));
        shell.env("CRATE", CRATE);
        shell
    }

    /// Builds a source file of this crate as `./program`. `.ci/sanitize` sets `SANITIZE`.
    pub fn build(&self, source: &str, flags: &str) {
        let line = format!(
            "cc $SANITIZE -O1 -Wall -Wextra -Werror -o program \"$CRATE/{source}\" {flags}"
        );
        output(&mut self.shell(&line));
    }

    /// Builds a program, runs it to its end, and returns what it printed.
    pub fn run(&self, source: &str, flags: &str) -> String {
        self.build(source, flags);
        output(&mut self.shell("timeout 120 ./program"))
    }
}

/// What a command that must succeed prints.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?}: {}: {log}",
        output.status
    );
    String::from_utf8(output.stdout).unwrap()
}

/// The number on the line of `text` that starts with `name`.
#[track_caller]
pub fn figure(text: &str, name: &str) -> f64 {
    let rest = text.lines().find_map(|line| line.strip_prefix(name));
    let figure = rest.and_then(|rest| rest.trim().parse().ok());
    figure.unwrap_or_else(|| panic!("no {name} in {text}"))
}
