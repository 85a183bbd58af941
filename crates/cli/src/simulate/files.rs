//! Opening a simulation's files, so that no output destroys an input or the other output.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};

/// The regular files in use, each with its role.
pub struct Files(Vec<(Metadata, &'static str)>);

impl Files {
    pub fn new(config: &Path) -> Self {
        let config = fs::metadata(config).map(|file| (file, "the configuration"));
        Self(config.into_iter().collect())
    }

    /// Opens the capture; `-` is standard input.
    pub fn capture(&mut self, path: &Path) -> io::Result<File> {
        let file = crate::input::open(path)?;
        self.0.push((file.metadata()?, "the capture"));
        Ok(file)
    }

    /// Opens an output, and leaves what it holds until [`emptied`] is called.
    pub fn output(&mut self, path: &Path, role: &'static str) -> anyhow::Result<File> {
        ensure!(
            path != "-",
            "standard output carries the report: name a file for {role}"
        );
        let cannot = || format!("cannot write {path:?}");
        if let Some(new) = fs::metadata(path).ok().filter(Metadata::is_file) {
            let is_new = |old: &Metadata| (old.dev(), old.ino()) == (new.dev(), new.ino());
            if let Some((_, other)) = self.0.iter().find(|(old, _)| is_new(old)) {
                bail!("{path:?} is {other}: name another file for {role}");
            }
        }
        let mut options = File::options();
        let file = options.write(true).create(true).truncate(false).open(path);
        let file = file.with_context(cannot)?;
        self.0.push((file.metadata().with_context(cannot)?, role));
        Ok(file)
    }
}

/// Discards what an output held before.
pub fn emptied(file: File) -> io::Result<File> {
    // Once a file has been truncated, ext4 writes it out when it is closed. A new one is spared that.
    let old = file.metadata()?;
    if old.is_file() && old.len() > 0 {
        file.set_len(0)?;
    }
    Ok(file)
}
