//! Skipping a test that the machine cannot run.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;

/// Says why the calling test cannot run. The test should then return.
///
/// # Panics
/// When `CI` is set, where everything must run.
#[track_caller]
pub fn skip(reason: impl Display) {
    assert!(
        env::var_os("CI").is_none_or(|value| value.is_empty()),
        "this test may not be skipped in CI: {reason}"
    );
    // The test harness hides what a passing test prints with `eprintln!`.
    let test = thread::current();
    let _ = writeln!(
        io::stderr(),
        "skipped {}: {reason}",
        test.name().unwrap_or("a test")
    );
}

/// Whether every one of `programs` is on the `PATH`. If not, the test is [skipped](skip).
#[track_caller]
pub fn has_programs(programs: &[&str]) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let missing = programs
        .iter()
        .find(|program| !env::split_paths(&path).any(|folder| folder.join(program).is_file()));
    if let Some(program) = missing {
        skip(format_args!("`{program}` is not installed"));
    }
    missing.is_none()
}

/// The file or folder `name` of the corpus, such as `captures`. Without it the test is
/// [skipped](skip).
///
/// `FAIRWIRE_CORPUS` names the corpus. A relative path starts at the root of the workspace.
#[track_caller]
pub fn corpus(name: &str) -> Option<PathBuf> {
    let Some(folder) = env::var_os("FAIRWIRE_CORPUS") else {
        skip(format_args!(
            "set FAIRWIRE_CORPUS to the folder that holds `{name}`"
        ));
        return None;
    };
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let path = workspace.join(folder).join(name);
    if !path.exists() {
        skip(format_args!("{} does not exist", path.display()));
        return None;
    }
    Some(path)
}
