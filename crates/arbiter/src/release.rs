//! The second half of a scan: what leaves the scheduler goes to the sink or back to its client.

use std::collections::VecDeque;

use fairwire_sched::{ClassId, Departure, Dropped, Nanos};

use crate::bundle::MAX_MEMBERS;
use crate::roster::Roster;
use crate::seat::Queues;
use crate::ticket::Ticket;
use crate::token::{Token, Tokens, departure};
use crate::{Grant, Scan, Sink};

/// The most departures between two flushes of the sink.
pub(crate) const BATCH: usize = 256;

/// Packets that have left the scheduler and not yet the arbiter.
#[derive(Default)]
pub(crate) struct Exits {
    /// Members of a bundle for which the sink had no room.
    pub spilled: VecDeque<Departure<u32>>,
    /// This batch's grants.
    grants: Vec<(Token, Grant)>,
}

/// Releases what is due, batch after batch.
pub(crate) struct Release<'a, S> {
    pub queues: &'a mut Queues,
    pub roster: &'a mut Roster,
    pub exits: &'a mut Exits,
    pub sink: &'a mut S,
}

impl<S: Sink> Release<'_, S> {
    pub fn run(&mut self, now: Nanos) -> Scan {
        let mut scan = Scan::default();
        loop {
            let room = self.sink.room().min(BATCH).min(self.roster.margin());
            let released = if self.queues.bundles.is_empty() && self.exits.spilled.is_empty() {
                self.packets(now, room)
            } else {
                self.bundles(now, room)
            };
            let dropped = self.drops();
            if released + dropped > 0 {
                self.roster.post_replies();
                self.sink.flush();
            }
            scan.released += released;
            scan.dropped += dropped;
            if room == 0 || released < room || self.roster.has_recalls() {
                return scan;
            }
        }
    }

    #[inline]
    fn packets(&mut self, now: Nanos, room: usize) -> usize {
        let (roster, sink) = (&mut *self.roster, &mut *self.sink);
        let (tokens, grants) = (&mut self.queues.tokens, &mut self.exits.grants);
        let mut run = Run::default();
        let released = self.queues.scheduler.dequeue(
            now,
            room,
            &mut self.queues.dropped,
            #[inline(always)]
            |packet| {
                let token = packet.handle;
                if token.is_plain() {
                    sink.depart(departure(packet, token.handle()));
                } else if token.is_owned_for_sink() {
                    if run.class != packet.class {
                        run.restart(packet.class, tokens, roster);
                    }
                    run.packets += 1;
                    sink.depart(departure(packet, token.handle()));
                } else if token.is_grant() {
                    grants.push((token, departure(packet, token.handle()).into()));
                } else {
                    let ticket = tokens.redeem(token, packet.class);
                    hand_over(ticket, departure(packet, ticket.handle()), roster, sink);
                }
            },
        );
        run.restart(ClassId(0), tokens, roster);
        for run in grants.chunk_by(|a, b| a.0.is_kin(b.0, a.1.class == b.1.class)) {
            let ticket = tokens.redeem(run[0].0, run[0].1.class);
            roster.count_out(ticket, run.len() as u64);
            run.iter().for_each(|&(_, grant)| sink.replied(Ok(grant)));
            if let Some(outbox) = roster.outbox(ticket) {
                run.iter().for_each(|&(_, grant)| outbox.depart(grant));
            }
        }
        grants.clear();
        released
    }

    /// Releases `room` packets, or all that are due, when one decision may yield many.
    fn bundles(&mut self, now: Nanos, room: usize) -> usize {
        let Self {
            queues,
            roster,
            exits: Exits { spilled, .. },
            sink,
        } = self;
        let mut released = room.min(spilled.len());
        (spilled.drain(..released)).for_each(|packet| sink.depart(packet));
        while released < room {
            let decisions = (room - released).div_ceil(MAX_MEMBERS);
            let open = |bundle: Departure<Token>| {
                let mut marked = bundle.marked;
                let ticket = queues.tokens.redeem(bundle.handle, bundle.class);
                queues.bundles.open(ticket, bundle.len, |ticket, len| {
                    let packet = Departure {
                        len,
                        marked: std::mem::take(&mut marked),
                        ..departure(bundle, ticket.handle())
                    };
                    if released < room || ticket.is_grant() {
                        hand_over(ticket, packet, roster, *sink);
                        released += 1;
                    } else {
                        roster.count_out(ticket, 1);
                        spilled.push_back(packet);
                    }
                });
            };
            let scheduler = &mut queues.scheduler;
            if scheduler.dequeue(now, decisions, &mut queues.dropped, open) < decisions {
                break;
            }
        }
        released
    }

    /// Hands back what the scheduler has dropped, and returns how many packets that was.
    pub fn drops(&mut self) -> usize {
        let Self {
            queues,
            roster,
            sink,
            ..
        } = self;
        let mut count = 0;
        for dropped in queues.dropped.drain(..) {
            let ticket = queues.tokens.redeem(dropped.handle, dropped.class);
            queues.bundles.open(ticket, dropped.len, |ticket, len| {
                let packet = Dropped {
                    handle: ticket.handle(),
                    class: dropped.class,
                    len,
                    cause: dropped.cause,
                };
                roster.count_out(ticket, 1);
                roster.report_drop(ticket);
                if !ticket.is_grant() {
                    sink.discard(packet);
                } else {
                    sink.replied(Err(packet));
                    if let Some(outbox) = roster.outbox(ticket) {
                        outbox.discard(packet);
                    }
                }
                count += 1;
            });
        }
        count
    }
}

#[inline(always)]
fn hand_over(ticket: Ticket, packet: Departure<u32>, roster: &mut Roster, sink: &mut impl Sink) {
    roster.count_out(ticket, 1);
    if !ticket.is_grant() {
        return sink.depart(packet);
    }
    sink.replied(Ok(packet.into()));
    if let Some(outbox) = roster.outbox(ticket) {
        outbox.depart(packet.into());
    }
}

/// Consecutive departures of one class's owner, which are counted out together.
#[derive(Default)]
struct Run {
    class: ClassId,
    packets: u64,
}

impl Run {
    #[inline(always)]
    fn restart(&mut self, class: ClassId, tokens: &Tokens, roster: &mut Roster) {
        if self.packets > 0 {
            roster.count_out(tokens.owner(self.class), self.packets);
        }
        *self = Self { class, packets: 0 };
    }
}
