//! What a worker holds between two visits to a desk.

use fairwire_metronome::Polled;

use crate::Work;
use crate::bundles::Claim;
use crate::desk::Desk;
use crate::office::Room;
use crate::pace::{Pace, STRIDE};

/// Either some bundles of one desk, or the worker's own desk whole.
pub(super) struct Hand<W: Work> {
    /// The room that the claims are from.
    pub room: usize,
    claims: Vec<Claim<W::State>>,
    /// The packets of each claim in turn.
    packets: Vec<W::Packet>,
    /// A desk at rest, and how many packets its inbox held.
    whole: Option<(Box<Desk<W>>, usize)>,
    /// The packets processed since the last report.
    done: usize,
    outputs: Vec<W::Output>,
}

impl<W: Work> Hand<W> {
    pub fn new() -> Self {
        Self {
            room: 0,
            claims: Vec::with_capacity(STRIDE + 1),
            packets: Vec::with_capacity(3 * STRIDE),
            whole: None,
            done: 0,
            outputs: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.whole.is_none()
    }

    /// Takes a desk that is at rest, to run the `mail` in its inbox in order of arrival.
    pub fn take_desk(&mut self, desk: &mut Option<Box<Desk<W>>>, mail: usize) {
        self.whole = desk.take().map(|desk| (desk, mail));
    }

    pub fn return_desk(&mut self, room: &Room<W>) {
        if let Some((mut desk, _)) = self.whole.take() {
            desk.report(std::mem::take(&mut self.done), &mut self.outputs);
            room.publish(&desk);
            *room.enter() = Some(desk);
        }
    }

    /// Reports the work done, and releases every bundle but the last, which it gives to the caller.
    pub fn settle(&mut self, desk: &mut Desk<W>) -> Option<Claim<W::State>> {
        desk.report(std::mem::take(&mut self.done), &mut self.outputs);
        let last = self.claims.pop();
        for claim in self.claims.drain(..) {
            desk.bundles.release(claim);
        }
        last
    }

    /// Adds up to `most` packets of a bundle, and says how many packets the hand then holds.
    pub fn add(&mut self, desk: &mut Desk<W>, mut claim: Claim<W::State>, most: usize) -> usize {
        desk.bundles.take(&mut claim, most, &mut self.packets);
        self.claims.push(claim);
        self.packets.len()
    }

    /// Processes the claims, or of a whole desk up to `most` packets and up to a turn's worth.
    pub fn run(
        &mut self,
        work: &mut W,
        pace: &mut Pace,
        most: usize,
        clock: impl Fn() -> u64,
    ) -> Polled {
        if self.is_empty() {
            return Polled::default();
        }
        let (start, outputs) = (clock(), &mut self.outputs);
        let mut process = |state: &mut W::State, packet| {
            if let Some(output) = work.process(state, packet) {
                outputs.push(output);
            }
        };
        let (mut spent, mut more) = (0, true);
        if let Some((desk, mail)) = &mut self.whole {
            let most = most.min(*mail);
            while self.done < most && spent < pace.turn {
                let count = pace.stride().min(most - self.done);
                desk.open(count, |bundles, packet| {
                    process(bundles.state(W::flow(&packet)), packet);
                });
                self.done += count;
                spent = clock() - start;
            }
            more = self.done < *mail;
        } else {
            self.done = self.packets.len();
            let mut packets = self.packets.drain(..);
            for claim in &mut self.claims {
                for packet in packets.by_ref().take(claim.packets) {
                    process(&mut claim.state, packet);
                }
            }
            spent = clock() - start;
        }
        pace.record(self.done, spent);
        Polled {
            packets: self.done,
            more,
        }
    }
}
