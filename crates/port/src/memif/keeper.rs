//! The port's own thread: it finds a peer, watches it, and then finds the next.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use rustix::event::epoll;

use super::channel::{Channel, readable};
use super::handshake::{self, Tracks};
use super::message::Message;
use super::receive::Receiver;
use super::send::Sender;
use super::socket::{self, Listener};
use super::{MemifOptions, Shared};
use crate::bell::Bell;

/// The wait after a connection or an attempt at one, which bounds what a peer can make this do.
const PAUSE: Duration = Duration::from_millis(100);
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Keeper {
    pub name: String,
    pub options: MemifOptions,
    /// `None` for a client.
    pub listener: Option<Listener>,
    pub shared: Arc<Shared>,
}

impl Keeper {
    pub fn run(self) {
        let (name, stop) = (&self.name, self.shared.stop.as_fd());
        let mut logged = String::new();
        loop {
            let found = match &self.listener {
                Some(listener) if readable([listener.as_fd(), stop], Duration::MAX)[1] => return,
                Some(listener) => listener.accept(),
                None => socket::connect(&self.options.path),
            };
            let ended = found.and_then(|channel| {
                let channel = Arc::new(channel);
                let ended = self.attend(&channel, &mut logged);
                match &ended {
                    Ok(()) => channel.part("fairwire has stopped"),
                    Err(reason) => channel.part(&reason.to_string()),
                }
                ended
            });
            let Err(reason) = ended else { return };
            if readable([stop], Duration::ZERO) == [true] {
                return;
            }
            if reason.to_string() != logged {
                logged = reason.to_string();
                tracing::warn!("{name} has no peer: {logged}; forwarding resumes when it has one");
            }
            if readable([stop], PAUSE) == [true] {
                return;
            }
        }
    }

    /// One connection, until it fails or the port is dropped.
    fn attend(&self, channel: &Arc<Channel>, logged: &mut String) -> io::Result<()> {
        let shake = match self.listener {
            Some(_) => handshake::serve,
            None => handshake::call,
        };
        let tracks = shake(channel, &self.options, self.shared.stop.as_fd())?;
        let bell = Arc::clone(&tracks.outgoing.bell);
        let ended = self.attach(tracks, channel).and_then(|()| {
            logged.clear();
            tracing::info!("{} is connected", self.name);
            self.watch(channel, &bell)
        });
        self.detach(&bell);
        ended
    }

    fn attach(&self, tracks: Tracks, channel: &Arc<Channel>) -> io::Result<()> {
        for (queue, track) in self.shared.queues.iter().zip(tracks.incoming) {
            queue.listen_to(&track.bell)?;
            queue.side.enter().receiver = Some(Receiver::new(track, Arc::clone(channel)));
        }
        let sender = Sender::new(tracks.outgoing, Arc::clone(channel));
        self.shared.outgoing.enter().sender = Some(sender);
        if self.listener.is_some() {
            channel.send(&Message::Connected, None)?;
        }
        self.shared.is_connected.store(true, Ordering::Release);
        Ok(())
    }

    fn watch(&self, channel: &Channel, bell: &Bell) -> io::Result<()> {
        let stop = self.shared.stop.as_fd();
        let door = self.listener.as_ref().map_or(stop, AsFd::as_fd);
        loop {
            match readable([stop, channel.as_fd(), door], CHECK_EVERY) {
                [true, ..] => return Ok(()),
                [_, true, _] => return channel.receive().and(Err(handshake::unexpected())),
                [.., true] => {
                    if let Some(Ok(caller)) = self.listener.as_ref().map(Listener::accept) {
                        caller.part("another peer is connected");
                    }
                    readable([stop, channel.as_fd()], PAUSE);
                }
                _ => {}
            }
            if bell.is_jammed() {
                return Err(io::Error::other("an interrupt's counter is full"));
            }
            // DPDK has no fence between sending and reading the flag, so it can miss a wake-up.
            for queue in &self.shared.queues {
                if (queue.side.enter().receiver.as_ref()).is_some_and(Receiver::is_overdue) {
                    queue.nudge.ring();
                }
            }
        }
    }

    fn detach(&self, bell: &Bell) {
        self.shared.is_connected.store(false, Ordering::Release);
        // Each side is dropped outside its lock, since unmapping takes long.
        let _sender = loop {
            if let Some(mut outgoing) = self.shared.outgoing.try_enter() {
                break outgoing.sender.take();
            }
            if bell.is_jammed() {
                bell.clear();
            }
            thread::yield_now();
        };
        for queue in &self.shared.queues {
            let receiver = queue.side.enter().retire();
            if let Some(receiver) = receiver {
                let _ = epoll::delete(&queue.waker, &receiver.track.bell);
            }
        }
    }
}
