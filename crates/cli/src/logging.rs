//! Logs, warnings and errors, on standard error.

use std::{fmt, io};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

#[derive(clap::Args)]
#[group(id = "logging")]
pub struct Args {
    /// Log details as well
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    verbose: bool,
    /// Log nothing but errors
    #[arg(short, long, global = true)]
    quiet: bool,
}

impl Args {
    pub fn start(&self) {
        let level = match (self.verbose, self.quiet) {
            (true, _) => Level::DEBUG,
            (_, true) => Level::ERROR,
            _ => Level::INFO,
        };
        tracing_subscriber::fmt()
            .with_max_level(level)
            .with_writer(io::stderr)
            .log_internal_errors(false)
            .event_format(Plain)
            .init();
    }
}

/// Lines as a compiler writes them. A service manager adds its own timestamps.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        writer.write_str(match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            Level::INFO => "",
            _ => "debug: ",
        })?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
