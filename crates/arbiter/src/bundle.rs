//! Aggregation: several small packets that the scheduler sees as one.

use fairwire_sched::Packet;

use crate::ticket::Ticket;

/// The most packets in a bundle.
pub(crate) const MAX_MEMBERS: usize = 32;

/// The members of every bundle in the scheduler: a handle and a length each.
#[derive(Default)]
pub(crate) struct Bundles {
    members: Vec<Vec<(u32, u32)>>,
    vacant: Vec<u32>,
}

impl Bundles {
    pub fn is_empty(&self) -> bool {
        self.members.len() == self.vacant.len()
    }

    /// Merges each run of like packets that comes to `bytes` at most.
    pub fn merge(&mut self, packets: &mut Vec<Packet<Ticket>>, bytes: u32) {
        let (mut read, mut written) = (0, 0);
        while let Some(&first) = packets.get(read) {
            let kind = |packet: &Packet<Ticket>| (packet.class, packet.flow, packet.ecn);
            let (mut count, mut len) = (1, first.len);
            for next in packets[read + 1..].iter().take(MAX_MEMBERS - 1) {
                if kind(next) != kind(&first) || len + next.len > bytes {
                    break;
                }
                (count, len) = (count + 1, len + next.len);
            }
            let handle = match &packets[read..read + count] {
                [alone] => alone.handle,
                run => first.handle.for_bundle(self.store(run)),
            };
            packets[written] = Packet {
                handle,
                len,
                ..first
            };
            (read, written) = (read + count, written + 1);
        }
        packets.truncate(written);
    }

    fn store(&mut self, run: &[Packet<Ticket>]) -> u32 {
        let bundle = self.vacant.pop().unwrap_or_else(|| {
            self.members.push(Vec::new());
            self.members.len() as u32 - 1
        });
        let members = run.iter().map(|one| (one.handle.handle(), one.len));
        self.members[bundle as usize].extend(members);
        bundle
    }

    /// Passes on the ticket and length of each packet that `ticket` stands for.
    #[inline]
    pub fn open(&mut self, ticket: Ticket, len: u32, mut member: impl FnMut(Ticket, u32)) {
        if !ticket.is_bundle() {
            return member(ticket, len);
        }
        let blank = Ticket::blank(ticket.client(), ticket.is_grant());
        for (handle, len) in self.members[ticket.handle() as usize].drain(..) {
            member(blank.for_packet(handle), len);
        }
        self.vacant.push(ticket.handle());
    }
}
