//! A reading in Prometheus's text format.

use std::fmt::{self, Display, Write};

use fairwire_config::Names;

use super::{Class, PERCENTILES, Status, Summary, Traffic};
use crate::lane::CAUSES;

pub(super) fn write(out: &mut String, status: &Status) -> fmt::Result {
    let (summary, classes) = (&status.summary, metered(status));
    let mut out = Exposition(out);
    daemon(&mut out, summary, classes.len())?;

    let label = |direction| format!("direction=\"{direction}\"");
    let lanes = summary.lanes.iter();
    let links = Vec::from_iter(lanes.clone().map(|it| (label(it.direction()), &it.traffic)));
    let entered = lanes.map(|lane| (label(lane.direction()), lane.account.entered));
    out.family("link_received_packets_total", "Frames that came.", entered)?;
    traffic(&mut out, "link", &links)?;

    let (mut series, mut parents) = (Vec::new(), Vec::new());
    for class in &classes {
        let name = Escaped(class.name);
        for way in summary.lanes.iter().map(|lane| lane.direction()) {
            let labels = format!("{},class=\"{name}\"", label(way));
            series.push((labels, &class.traffic[way as usize]));
        }
        let parent = Escaped(class.parent.unwrap_or(""));
        parents.push((format!("class=\"{name}\",parent=\"{parent}\""), 1));
    }
    out.family("class_info", "A class's place in the tree.", parents)?;
    traffic(&mut out, "class", &series)
}

/// The classes that have series, in the tree's order: the built-in ones, and then those nearest the
/// top. Traffic has no say, so that series do not come and go.
fn metered(status: &Status) -> Vec<Class<'_>> {
    let ranked = (status.classes().zip(0_u32..)).map(|(class, place)| {
        let is_declared = ![Names::DEFAULT, Names::CONTROL].contains(&class.name);
        ((class.depth, is_declared, place), class)
    });
    let mut ranks = Vec::from_iter(ranked.clone().map(|(rank, _)| rank));
    let most = status.summary.metered_classes;
    let first_left_out = (most < ranks.len()).then(|| *ranks.select_nth_unstable(most).1);
    let chosen = ranked.filter(|(rank, _)| first_left_out.is_none_or(|first| *rank < first));
    chosen.map(|(_, class)| class).collect()
}

fn daemon(out: &mut Exposition, summary: &Summary, metered: usize) -> fmt::Result {
    let (done, refused) = (summary.reloads, summary.refused_reloads);
    let results = [("result=\"done\"", done), ("result=\"refused\"", refused)];
    out.family("reloads_total", "Reloads asked for.", results)?;
    let is_current = [("", u8::from(summary.refusal.is_none()))];
    out.family("last_reload_successful", "0 if it was refused.", is_current)?;
    let uptime = [("", summary.uptime_seconds)];
    out.family("uptime_seconds", "Time since the start.", uptime)?;
    let omitted = [("", summary.classes as usize - metered)];
    out.family("classes_omitted", "Classes beyond max_classes.", omitted)?;
    let clients = summary.clients.map(|count| ("", count));
    out.family("clients", "Clients in other processes.", clients)?;

    let losses = summary.ports.iter().flat_map(|port| {
        let labels = |side| format!("port=\"{}\",side=\"{side}\"", Escaped(&port.interface));
        let (receiving, sending) = (port.lost_receiving, port.lost_sending);
        [(labels("receive"), receiving), (labels("send"), sending)]
    });
    out.family(
        "port_lost_packets_total",
        "Frames lost outside the classes.",
        losses,
    )?;
    let threads = (summary.threads.iter()).map(|it| (format!("thread=\"{}\"", it.name), it));
    let cpu = threads.clone().map(|(labels, it)| (labels, it.cpu_seconds));
    out.family("thread_cpu_seconds_total", "CPU used.", cpu)?;
    let load = threads.filter_map(|(labels, thread)| Some((labels, thread.load?)));
    out.family(
        "thread_load_ratio",
        "The part of the last second spent serving queues.",
        load,
    )
}

fn traffic(out: &mut Exposition, scope: &str, all: &[(String, &Traffic)]) -> fmt::Result {
    type Read = fn(&Traffic) -> u64;
    let plain: [(&str, &str, Read); 5] = [
        ("sent_packets_total", "Frames sent.", |it| it.packets),
        ("sent_bytes_total", "Bytes sent, as charged.", |it| it.bytes),
        ("marked_packets_total", "Frames given an ECN mark.", |it| {
            it.marks
        }),
        ("backlog_packets", "Frames queued.", |it| it.backlog),
        ("ceiling_bytes_per_second", "The tightest maximum.", |it| {
            it.ceiling / 8
        }),
    ];
    for (name, help, read) in plain {
        let samples = all.iter().map(|(labels, it)| (labels, read(it)));
        out.family(&format!("{scope}_{name}"), help, samples)?;
    }

    let drops = all.iter().flat_map(|(labels, traffic)| {
        let label = move |cause| format!("{labels},cause=\"{cause}\"");
        CAUSES.into_iter().map(label).zip(traffic.drops)
    });
    out.family(
        &format!("{scope}_dropped_packets_total"),
        "Frames dropped.",
        drops,
    )?;
    let delays = all.iter().flat_map(|(labels, traffic)| {
        let label = move |percent| format!("{labels},percentile=\"{percent}\"");
        let micros = traffic.delays.into_iter().flatten();
        (PERCENTILES.into_iter().map(label)).zip(micros.map(|it| f64::from(it) / 1e6))
    });
    out.family(
        &format!("{scope}_delay_seconds"),
        "How long recent frames waited.",
        delays,
    )
}

struct Exposition<'a>(&'a mut String);

impl Exposition<'_> {
    /// Writes one metric, with the labels and the value of each of its series.
    fn family(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (impl AsRef<str>, impl Display)>,
    ) -> fmt::Result {
        let kind = ["gauge", "counter"][usize::from(name.ends_with("_total"))];
        writeln!(self.0, "# HELP fairwire_{name} {help}")?;
        writeln!(self.0, "# TYPE fairwire_{name} {kind}")?;
        (samples.into_iter()).try_for_each(|(labels, value)| match labels.as_ref() {
            "" => writeln!(self.0, "fairwire_{name} {value}"),
            labels => writeln!(self.0, "fairwire_{name}{{{labels}}} {value}"),
        })
    }
}

/// The value of a label.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\\' | '"' => write!(f, "\\{c}"),
            '\n' => f.write_str("\\n"),
            _ => f.write_char(c),
        })
    }
}
