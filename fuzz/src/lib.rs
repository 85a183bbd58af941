//! What several targets share: cutting an input into records, an inspector, and assertions.

use std::fs;
use std::net::SocketAddr;

use fairwire_config::import::Imported;
use fairwire_config::{Config, Diagnostic, Error};
use fairwire_inspect::{Flow, Inspector, Options, Pattern, Shard, Tracker};

/// A client and a server.
pub fn ends() -> [SocketAddr; 2] {
    [([10, 0, 0, 1], 40_000), ([192, 0, 2, 1], 7777)].map(SocketAddr::from)
}

/// Records that each have `N` bytes of options, two of length, and then that many.
pub fn records<const N: usize>(mut input: &[u8]) -> impl Iterator<Item = ([u8; N], &[u8])> {
    std::iter::from_fn(move || {
        let (&options, rest) = input.split_first_chunk()?;
        let (&len, rest) = rest.split_first_chunk()?;
        let body;
        (body, input) = rest.split_at(rest.len().min(u16::from_le_bytes(len).into()));
        Some((options, body))
    })
}

/// Bounds so tight that an input can meet them.
const TOTAL_MEMORY: usize = 200_000;

/// Inspects frames, each at a time in nanoseconds, and returns their flows.
pub fn inspect<F: AsRef<[u8]>>(is_deep: bool, frames: impl Iterator<Item = (u64, F)>) -> Vec<Flow> {
    thread_local! {
        static INSPECTORS: [Inspector; 2] = [false, true].map(|deep| {
            let patterns = [Pattern::Literal("needle".into()), Pattern::Regex(r"card \d{2}-\d+$".into())];
            let options = Options {
                deep,
                patterns: patterns.into_iter().filter(|_| deep).collect(),
                max_flows: 8,
                flow_memory: TOTAL_MEMORY / 2,
                total_memory: TOTAL_MEMORY,
            };
            Inspector::new(options).unwrap()
        });
    }
    let inspector = INSPECTORS.with(|both| both[usize::from(is_deep)].clone());
    let (mut tracker, mut worker): (Tracker, _) = (inspector.tracker(), inspector.worker());
    let mut shard = Shard::default();
    for (now, frame) in frames {
        let frame = frame.as_ref();
        if let Some(job) = tracker
            .track(now, frame, frame.len() as u32)
            .and_then(|seen| seen.job)
        {
            worker.inspect(&mut shard, &job);
        }
        assert!(inspector.stats().memory <= TOTAL_MEMORY);
    }
    let mut flows: Vec<Flow> = tracker.end_all().collect();
    for flow in &mut flows {
        worker.finish(flow);
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !byte.is_ascii_uppercase();
        assert!(
            flow.host().unwrap_or_default().bytes().all(is_plain),
            "{:?}",
            flow.host()
        );
    }
    drop((tracker, worker, shard));
    assert_eq!(inspector.stats().memory, 0);
    flows
}

/// Nothing in a message may act on a terminal.
pub fn assert_printable(text: &str) {
    assert!(
        !text.contains(|c: char| c.is_control() && c != '\n'),
        "{text:?}"
    );
}

/// Checks the warnings about a file, or its refusal.
pub fn check_messages(outcome: Result<&[Diagnostic], &Error>) {
    assert_printable(&match outcome {
        Ok(messages) => messages.iter().map(Diagnostic::to_string).collect(),
        Err(error) => error.to_string(),
    });
}

/// Whatever is imported must load.
pub fn check_import(outcome: Result<Imported, Error>) {
    check_messages(outcome.as_ref().map(|imported| &imported.notes[..]));
    if let Ok(Imported { text, .. }) = outcome
        && let Err(error) = Config::parse(&text)
    {
        panic!("{error}\n{text}");
    }
}

/// The abstract names of the control sockets in this network namespace.
pub fn control_sockets() -> Vec<String> {
    let table = fs::read_to_string("/proc/net/unix").unwrap();
    let names = table
        .split_whitespace()
        .filter_map(|word| word.strip_prefix('@'));
    names
        .filter(|name| name.starts_with("fairwire/control/"))
        .map(String::from)
        .collect()
}

/// Refuses to run where a real daemon could be reached.
pub fn assert_alone() {
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(
        routes.lines().count() <= 1 && control_sockets().is_empty(),
        "this target needs a network namespace of its own, which fuzz/run makes"
    );
}
