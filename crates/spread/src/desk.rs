//! Where the packets of some bundles arrive and wait, and where their outputs leave.
//!
//! A bundle stays with one desk whichever worker serves it, and that keeps a flow in order.

use rtrb::{Consumer, Producer};

use crate::Work;
use crate::bundles::Bundles;

pub(crate) struct Desk<W: Work> {
    pub bundles: Bundles<W::Packet, W::State>,
    inbox: Consumer<W::Packet>,
    outbox: Producer<W::Output>,
    /// The packets ever taken from the inbox.
    pub opened: u64,
    /// The packets ever processed without an output.
    pub retired: u64,
    /// The turns that a large bundle has had while others waited and no worker came for them.
    pub overtime: u32,
    /// Its worker is taken up with a dominant bundle, so even busy ones should come and borrow.
    pub is_neglected: bool,
    /// The turns since the last that went to the bundle that had waited longest.
    pub turns: u32,
}

impl<W: Work> Desk<W> {
    /// Both rings have room for all that can be outstanding.
    pub fn new(
        bundles: Bundles<W::Packet, W::State>,
        inbox: Consumer<W::Packet>,
        outbox: Producer<W::Output>,
    ) -> Self {
        Self {
            bundles,
            inbox,
            outbox,
            opened: 0,
            retired: 0,
            overtime: 0,
            is_neglected: false,
            turns: 0,
        }
    }

    /// Takes `count` packets, which have been posted, from the inbox.
    #[inline]
    pub fn open(
        &mut self,
        count: usize,
        mut each: impl FnMut(&mut Bundles<W::Packet, W::State>, W::Packet),
    ) {
        let packets = self.inbox.read_chunk(count);
        for packet in packets.expect("packets are written before they are posted") {
            each(&mut self.bundles, packet);
        }
        self.opened += count as u64;
    }

    /// Moves `count` packets from the inbox to the queues of their bundles.
    pub fn sort(&mut self, count: usize) {
        self.open(count, |bundles, packet| {
            bundles.push(bundles.of(W::flow(&packet)), packet);
        });
    }

    /// Accounts for `packets` that have been processed, and sends back their `outputs`.
    pub fn report(&mut self, packets: usize, outputs: &mut Vec<W::Output>) {
        self.retired += (packets - outputs.len()) as u64;
        if !outputs.is_empty() {
            (self.outbox.write_chunk_uninit(outputs.len()))
                .expect("a ring holds all that can be outstanding")
                .fill_from_iter(outputs.drain(..));
        }
    }
}
