//! A temporary folder to run the command in.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `fairwire` with the arguments in `line`, which spaces separate.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fairwire"));
        command.args(line.split_whitespace()).current_dir(&self.0);
        command
    }

    /// The rows of a command that must succeed.
    #[track_caller]
    pub fn json(&self, line: &str) -> Vec<Value> {
        let output = self.command(line).arg("--json").output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{line}: {log}");
        let text = String::from_utf8(output.stdout).unwrap();
        let row = |line| serde_json::from_str(line).unwrap();
        text.lines().map(row).collect()
    }

    /// The message of a command that must fail, and not by a panic.
    #[track_caller]
    pub fn failure(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}: {log}");
        log
    }
}
