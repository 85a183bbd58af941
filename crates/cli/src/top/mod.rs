//! `fairwire top`: the running daemon's tree, live.
//!
//! One thread turns each reading into a `tree`, and another waits for keys. The `view` decides which
//! classes are listed, and `draw` touches only those on the screen.

mod draw;
mod tree;
mod view;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::report::Report;
use crate::target::Target;
use tree::Tree;
use view::View;

const REFRESH: Duration = Duration::from_secs(1);

enum News {
    Reading(Arc<Tree>),
    /// Why there is none. The daemon may be back for the next.
    Trouble(String),
    Input(Event),
    End,
}

pub fn run(target: Target, report: &Report) -> anyhow::Result<()> {
    ensure!(
        io::stdout().is_terminal() && !report.is_json(),
        "`top` draws in a terminal: `fairwire status` gives the same figures as text or JSON"
    );
    let first = Arc::new(Tree::new(&target.connect()?.status()?, None));
    let (sender, news) = mpsc::channel();
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let (signalled, typed, view) = (sender.clone(), sender.clone(), View::new(first.clone()));
    thread::spawn(move || signals.forever().next().map(|_| signalled.send(News::End)));
    thread::spawn(move || read(&target, first, &sender));

    let mut terminal = ratatui::try_init()?;
    thread::spawn(move || {
        while typed
            .send(event::read().map_or(News::End, News::Input))
            .is_ok()
        {}
    });
    let outcome = show(&mut terminal, view, &news);
    drop(terminal);
    ratatui::try_restore()?;
    Ok(outcome?)
}

fn read(target: &Target, mut last: Arc<Tree>, news: &Sender<News>) {
    let mut asked = Instant::now();
    loop {
        thread::sleep(REFRESH.saturating_sub(asked.elapsed()));
        asked = Instant::now();
        let sent = news.send(match target.connect().and_then(|it| it.status()) {
            // A large tree's reading is kept for a while.
            Ok(status) if status.summary.uptime_seconds == last.summary.uptime_seconds => continue,
            Ok(status) => {
                last = Arc::new(Tree::new(&status, Some(&last)));
                News::Reading(last.clone())
            }
            Err(error) => News::Trouble(error.to_string()),
        });
        if sent.is_err() {
            return;
        }
    }
}

fn show(terminal: &mut DefaultTerminal, mut view: View, news: &Receiver<News>) -> io::Result<()> {
    loop {
        terminal.draw(|frame| draw::screen(frame, &mut view))?;
        let first = news.recv().unwrap_or(News::End);
        for news in std::iter::once(first).chain(news.try_iter()) {
            match news {
                News::Reading(tree) => view.update(tree),
                News::Trouble(trouble) => view.trouble = Some(trouble),
                News::Input(Event::Key(key)) if view.press(key).is_break() => return Ok(()),
                News::Input(_) => {}
                News::End => return Ok(()),
            }
        }
    }
}
