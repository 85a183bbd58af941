//! Opening a capture, and showing how much of it has been read.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// `-` is standard input.
pub fn open(path: &Path) -> io::Result<File> {
    match path.to_str() {
        Some("-") => Ok(io::stdin().as_fd().try_clone_to_owned()?.into()),
        _ => File::open(path),
    }
}

/// Shown only on a terminal, and not under `--quiet`.
pub fn progress_bar(input: &File) -> anyhow::Result<ProgressBar> {
    if !tracing::enabled!(tracing::Level::INFO) {
        return Ok(ProgressBar::hidden());
    }
    let (bar, template) = match input.metadata()?.len() {
        0 => (ProgressBar::no_length(), "{bytes} read, {bytes_per_sec}"),
        len => (
            ProgressBar::new(len),
            "{wide_bar} {bytes} of {total_bytes}, {eta} left",
        ),
    };
    let style = ProgressStyle::with_template(template)?;
    Ok(bar.with_style(style).with_finish(ProgressFinish::AndClear))
}
