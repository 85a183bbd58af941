//! `fairwire reload`: has the running daemon read its file again.

use crate::report::Report;
use crate::target::Target;

pub fn run(target: &Target, report: &mut Report) -> anyhow::Result<()> {
    let reloaded = target.connect()?.reload()?;
    for warning in &reloaded.warnings {
        tracing::warn!("{warning}");
    }
    Ok(report.row(&reloaded)?)
}
