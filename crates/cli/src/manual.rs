//! `fairwire manual` and `fairwire completions`: the command's own description, for other programs.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap::{Command, CommandFactory};
use clap_complete::Shell;

use crate::Cli;
use crate::report::Report;

#[derive(clap::Args)]
pub struct Pages {
    /// Where to write them, such as ~/.local/share/man/man1
    folder: PathBuf,
}

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

const FILES: &str = "/etc/fairwire/fairwire.toml is the configuration of the systemd service. \
    /usr/share/doc/fairwire has example configurations and the whole manual, in which \
    docs/getting-started.md comes first and docs/configuration.md describes every key.";

pub fn pages(Pages { folder }: Pages) -> anyhow::Result<()> {
    fs::create_dir_all(&folder)
        .and_then(|()| {
            clap_mangen::generate_to(versioned(Cli::command()).after_help(FILES), &folder)
        })
        .with_context(|| format!("cannot write man pages in {}", folder.display()))
}

/// A page's footer names a version only if its own command has one.
fn versioned(command: Command) -> Command {
    command.mut_subcommands(|below| {
        versioned(below)
            .version(env!("CARGO_PKG_VERSION"))
            .disable_version_flag(true)
    })
}

pub fn completions(Completions { shell }: Completions, report: &mut Report) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "fairwire", &mut script);
    Ok(report.text(String::from_utf8(script)?.trim_end())?)
}
