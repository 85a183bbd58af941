//! The screen: the link above, the classes in the middle, and the keys below.

use fairwire_config::Direction;
use fairwire_daemon::control::{Lane, Summary};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line as Text, Span};
use ratatui::widgets::{Paragraph, Row, Table};

use super::tree::{Measure, Node, used};
use super::view::{Line, View};
use crate::figures;

/// The least room for names. Columns that do not fit beside it are left out.
const NAMES: u16 = 22;
const BAR: u64 = 8;
const WAYS: [Color; 2] = [Color::Cyan, Color::Magenta];

const KEYS: [(&str, &str); 7] = [
    ("↑↓", "move"),
    ("←→", "fold"),
    ("/", "search"),
    ("s S", "sort"),
    ("r", "reverse"),
    ("f", "flat"),
    ("q", "quit"),
];

pub fn screen(frame: &mut Frame, view: &mut View) {
    let tree = view.tree.clone();
    let mut head = vec![title(&tree.summary)];
    head.extend(tree.summary.lanes.iter().map(link));
    let refusal = tree.summary.refusal.as_ref();
    let refusal = refusal.map(|reason| format!("the last reload was refused: {reason}"));
    let alarm = view.trouble.clone().or(refusal).unwrap_or_default();
    head.push(
        alarm
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned()
            .red()
            .into(),
    );

    let heights = [
        Constraint::Length(head.len() as u16),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [above, middle, below] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Paragraph::new(head), above);
    let count = classes(frame, middle, view);
    let place = format!(" {} of {count}", count.min(view.cursor + 1));
    let widths = [Constraint::Fill(1), Constraint::Length(place.len() as u16)];
    let [left, right] = Layout::horizontal(widths).areas(below);
    frame.render_widget(keys(view), left);
    frame.render_widget(place.dim(), right);
}

fn title(summary: &Summary) -> Text<'static> {
    let ports = match &summary.ports[..] {
        [] => format!("{} client(s)", summary.clients.unwrap_or(0)),
        ports => Vec::from_iter(ports.iter().map(|port| &*port.interface)).join(" – "),
    };
    let lost = summary.ports.iter();
    let lost = lost.map(|it| it.lost_receiving.saturating_add(it.lost_sending));
    let cpu = summary.threads.iter().map(|thread| thread.cpu).sum();
    let load = (summary.threads.iter().filter_map(|it| it.load)).fold(0.0, f64::max);
    let facts = format!(
        "  {ports}  CPU {}  load {}  lost {}  up {}  {} classes",
        figures::percent(cpu),
        figures::percent(load),
        lost.fold(0, u64::saturating_add),
        figures::uptime(summary.uptime_seconds),
        summary.classes,
    );
    Text::from_iter(["fairwire".bold(), facts.into()])
}

fn link(lane: &Lane) -> Text<'static> {
    let (traffic, colour) = (&lane.traffic, WAYS[lane.direction() as usize]);
    let facts = format!(
        " {:>11} of {:<11} p99 {:<7} queued {:<6} dropped {}",
        figures::rate(traffic.rate),
        figures::rate(traffic.ceiling),
        figures::delay(traffic.delays.map(|[.., high]| high)),
        lane.account.queued,
        lane.account.dropped,
    );
    let name = format!("{:<5}", lane.direction()).fg(colour).bold();
    let [full, empty] = bar(used(traffic), BAR, colour);
    Text::from_iter([name, full, empty, facts.into()])
}

/// Returns how many lines there are, on the screen and off it.
fn classes(frame: &mut Frame, area: Rect, view: &mut View) -> usize {
    let (lines, top, count) = view.window(area.height.saturating_sub(1).into());
    let shown = fitting(view, area.width);

    let heading = |text: &str, column: Option<usize>| match view.sorted_by == column {
        true if view.is_reversed == column.is_some() => format!("{text}▴").reversed(),
        true => format!("{text}▾").reversed(),
        false => text.to_owned().into(),
    };
    let headings = shown.iter().map(|&column| {
        let (measure, way) = view.columns[column];
        let text = match measure {
            Measure::Rate => Direction::BOTH[way].name(),
            Measure::Use => "of max",
            Measure::Backlog => "queue",
            Measure::Drops => "drop/s",
            Measure::Delay => "p99",
        };
        Text::from(heading(text, Some(column)).fg(WAYS[way])).right_aligned()
    });
    let header = Row::new([heading("class", None).into()].into_iter().chain(headings)).bold();

    let rows = (top..).zip(lines).map(|(place, line)| {
        let node = &view.tree.nodes[line.node];
        let cells = shown.iter().map(|&column| cell(node, view.columns[column]));
        let row = Row::new([name(node, line)].into_iter().chain(cells));
        match place == view.cursor {
            true => row.style(Style::new().bg(Color::Indexed(237)).fg(Color::White)),
            false => row,
        }
    });
    let widths = (shown.iter()).map(|&column| Constraint::Length(width(view.columns[column].0)));
    let widths = [Constraint::Fill(1)].into_iter().chain(widths);
    frame.render_widget(Table::new(rows, widths).header(header), area);
    count
}

fn width(measure: Measure) -> u16 {
    match measure {
        Measure::Rate => 12,
        Measure::Use => BAR as u16 + 5,
        Measure::Backlog => 6,
        Measure::Drops | Measure::Delay => 7,
    }
}

/// The columns that there is room for. The one that is sorted by always stays.
fn fitting(view: &View, room: u16) -> Vec<usize> {
    let mut shown = Vec::from_iter(0..view.columns.len());
    for spare in [
        Measure::Use,
        Measure::Backlog,
        Measure::Drops,
        Measure::Delay,
    ] {
        let widths = shown.iter().map(|&it| width(view.columns[it].0) + 1);
        if NAMES + widths.sum::<u16>() > room {
            shown.retain(|&it| view.columns[it].0 != spare || view.sorted_by == Some(it));
        }
    }
    shown
}

fn name(node: &Node, line: Line) -> Text<'_> {
    let stem = |level: u32| match (level == line.depth, line.goes_on.wrapping_shr(level) & 1) {
        (true, 1) => "├ ",
        (true, _) => "└ ",
        (false, 1) => "│ ",
        (false, _) => "  ",
    };
    let stems = String::from_iter((1..=line.depth).map(stem)).dark_gray();
    Text::from_iter(match (node.below.len(), line.is_open) {
        (0, _) => [stems, Span::raw(&*node.name), "".into()],
        (_, true) => [stems, node.name.bold(), "".into()],
        (hidden, false) => [stems, node.name.bold(), format!(" +{hidden}").dim()],
    })
}

fn cell(node: &Node, (measure, way): (Measure, usize)) -> Text<'static> {
    let value = measure.of(node, way);
    let text: Text = match measure {
        Measure::Use if Measure::Rate.of(node, way) > 0 => {
            let [full, empty] = bar(value, BAR, WAYS[way]);
            Text::from_iter([
                full,
                empty,
                format!("{:>4}%", value.saturating_add(5) / 10).into(),
            ])
        }
        _ if value == 0 => "·".dark_gray().into(),
        Measure::Rate => figures::rate(value).to_string().into(),
        Measure::Drops => value.to_string().yellow().into(),
        Measure::Delay => figures::delay(Some(value as u32)).to_string().into(),
        Measure::Backlog | Measure::Use => value.to_string().into(),
    };
    text.right_aligned()
}

/// The part of `width` that is used, given in thousandths, and the rest.
fn bar(used: u64, width: u64, colour: Color) -> [Span<'static>; 2] {
    let full = (used.min(1000) * width + 500) / 1000;
    let (full, empty) = (
        "━".repeat(full as usize),
        "─".repeat((width - full) as usize),
    );
    [full.fg(colour), empty.dark_gray()]
}

fn keys(view: &View) -> Text<'_> {
    if view.is_typing || !view.search.is_empty() {
        let (cursor, hint) = match view.is_typing {
            true => ("▏", "  Enter keeps it, Esc clears it"),
            false => ("", "  Esc clears it"),
        };
        return Text::from_iter([
            "/".bold(),
            Span::raw(&view.search),
            cursor.into(),
            hint.dim(),
        ]);
    }
    let keys = KEYS.into_iter();
    Text::from_iter(keys.flat_map(|(key, what)| [key.bold(), format!(" {what}  ").dim()]))
}
