//! A worker: it claims packets as its policy says, and runs the user's work on them.

mod bounded;
mod hand;
mod paper;

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use fairwire_metronome::{Polled, Queue, clock};

use crate::office::Office;
use crate::pace::Pace;
use crate::{Policy, Work};
use hand::Hand;

/// One worker. It is a Metronome [`Queue`], and can also be [stepped](Self::step) by hand.
pub struct Worker<W: Work> {
    work: W,
    hand: Hand<W>,
    pace: Pace,
    seat: Seat<W>,
}

/// A worker's place among the others.
struct Seat<W: Work> {
    office: Arc<Office<W>>,
    index: usize,
    /// The room that its packets are posted to.
    home: usize,
}

impl<W: Work> Worker<W> {
    pub(crate) fn new(index: usize, work: W, office: &Arc<Office<W>>) -> Self {
        Self {
            work,
            hand: Hand::new(),
            pace: Pace::new(&office.options),
            seat: Seat {
                office: office.clone(),
                index,
                home: index % office.rooms.len(),
            },
        }
    }

    /// Hands back what the last step claimed, then claims and processes what the policy gives it.
    /// `clock` tells the time in nanoseconds.
    ///
    /// The claim lasts until the next step, so in virtual time it lasts as long as the work does.
    /// Only a step that processes nothing leaves the worker holding nothing.
    pub fn step(&mut self, clock: impl Fn() -> u64) -> Polled {
        let (seat, hand) = (&self.seat, &mut self.hand);
        let options = &seat.office.options;
        hand.return_desk(&seat.office.rooms[seat.home]);
        match options.policy {
            Policy::BoundedBundle => bounded::claim(seat, hand, &self.pace),
            Policy::DirectHash => paper::direct_hash(seat, hand),
            Policy::PacketHandoff => paper::packet_handoff(seat, hand),
            Policy::LastFlowBundle => paper::last_flow_bundle(seat, hand),
        }
        // Room comes back to the dispatcher in parts, so that it can fill one while we empty another.
        let most = options.capacity.div_ceil(8);
        hand.run(&mut self.work, &mut self.pace, most, clock)
    }

    /// The user's work.
    pub fn work(&mut self) -> &mut W {
        &mut self.work
    }

    pub(crate) fn into_work(self) -> W {
        self.work
    }
}

impl<W: Work> Seat<W> {
    /// The other rooms in which a bundle waits, nearest first.
    fn lenders(&self) -> impl Iterator<Item = usize> {
        let rooms = &self.office.rooms;
        (self.home + 1..rooms.len())
            .chain(0..self.home)
            .filter(|&room| rooms[room].has_ready())
    }
}

impl<W: Work> Queue for Worker<W> {
    fn poll(&mut self, _now: u64) -> Polled {
        self.seat.office.bells[self.seat.index].disarm();
        let mut polled = self.step(clock::now);
        if polled.packets > 0 && !polled.more {
            let seat = &self.seat;
            self.hand.return_desk(&seat.office.rooms[seat.home]);
            polled.more = seat.lenders().next().is_some();
        }
        polled
    }

    fn capacity(&self) -> Option<usize> {
        let options = &self.seat.office.options;
        Some(options.capacity.div_ceil(options.workers))
    }

    fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.seat.office.bells[self.seat.index].waker()]
    }

    fn arm(&mut self) -> bool {
        let seat = &self.seat;
        seat.office.bells[seat.index].arm();
        !seat.office.rooms[seat.home].has_work() && seat.lenders().next().is_none()
    }
}
