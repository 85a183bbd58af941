//! The sender's side: it posts packets and collects outputs, and never waits.

use std::sync::Arc;

use rtrb::{Consumer, Producer, RingBuffer};

use crate::bell::Bell;
use crate::bundles::{Bundles, Crowding};
use crate::desk::Desk;
use crate::office::{Office, Room};
use crate::{Error, Options, Policy, Work, Worker};

/// Packets for one desk are posted unasked once there are this many.
const BURST: u64 = 256;
/// The default policy keeps one part in this many of the room for bundles that are not crowded.
const RESERVE: usize = 4;
/// A bundle is crowded while it holds more than one part in this many of the room.
const SHARE: usize = 16;

/// Makes a dispatcher and its workers, with no threads: for a [`Spreader`](crate::Spreader) to
/// run later, for threads of the caller's own, or for virtual time.
///
/// `work` is called with the number of each worker, and `state` with that of each bundle.
pub fn assemble<W: Work>(
    options: &Options,
    mut work: impl FnMut(usize) -> W,
    mut state: impl FnMut(usize) -> W::State,
) -> Result<(Dispatcher<W>, Vec<Worker<W>>), Error> {
    options.validate()?;
    let (policy, capacity) = (options.policy, options.capacity);
    let desks = if policy.shares_a_queue() {
        1
    } else {
        options.workers
    };
    let homes: Box<[u8]> = (0..options.bundles).map(|b| (b % desks) as u8).collect();
    let crowding = Crowding::new(options.bundles, capacity / SHARE);
    let furnish = |desk| {
        let (inbox, arrivals) = RingBuffer::new(capacity);
        let (departures, outbox) = RingBuffer::new(capacity);
        let states = (homes.iter().enumerate())
            .map(|(bundle, &home)| (usize::from(home) == desk).then(|| Box::new(state(bundle))));
        let bundles = Bundles::new(states.collect(), capacity, crowding.clone());
        let tray = Tray {
            inbox,
            outbox,
            staged: 0,
            posted: 0,
        };
        (tray, Room::new(Desk::new(bundles, arrivals, departures)))
    };
    let (trays, rooms): (Vec<_>, Vec<_>) = (0..desks).map(furnish).unzip();
    let bells = (0..options.workers).map(|_| Bell::new().map(Into::into));
    let office = Arc::new(Office {
        options: *options,
        rooms: rooms.into(),
        bells: bells.collect::<Result<_, _>>().map_err(Error::Bell)?,
    });
    let workers = (0..options.workers).map(|index| Worker::new(index, work(index), &office));
    let workers = workers.collect();
    let dispatcher = Dispatcher {
        office,
        trays: trays.into(),
        homes,
        crowding,
        room: capacity,
        reserve: match policy {
            Policy::BoundedBundle => capacity / RESERVE,
            _ => 0,
        },
        retired: 0,
    };
    Ok((dispatcher, workers))
}

/// The dispatcher's end of a desk.
struct Tray<W: Work> {
    inbox: Producer<W::Packet>,
    outbox: Consumer<W::Output>,
    /// The packets in the inbox that the workers have not been told of, and all that they have.
    staged: u64,
    posted: u64,
}

/// Sends packets to the workers, and collects their outputs. It takes no lock and never waits.
pub struct Dispatcher<W: Work> {
    office: Arc<Office<W>>,
    trays: Box<[Tray<W>]>,
    /// The desk of each bundle.
    homes: Box<[u8]>,
    crowding: Crowding,
    /// How many more packets are known to fit.
    room: usize,
    reserve: usize,
    /// The packets processed without an output that `room` has been credited with.
    retired: u64,
}

impl<W: Work> Dispatcher<W> {
    /// Sends a packet, or gives it back at once if there is no room. The workers may not see it
    /// until the next [`flush`](Self::flush).
    ///
    /// [`Policy::BoundedBundle`] keeps the last quarter of the room from the flows that fill the
    /// rest, so an overload sheds their packets and not those of the small flows.
    #[inline]
    pub fn try_send(&mut self, packet: W::Packet) -> Result<(), W::Packet> {
        if self.room <= self.reserve && !self.admits(W::flow(&packet)) {
            return Err(packet);
        }
        self.stage(packet);
        Ok(())
    }

    /// Posts the packets sent so far, and wakes workers for them. Call it after each burst.
    pub fn flush(&mut self) {
        for desk in 0..self.trays.len() {
            if self.trays[desk].staged > 0 {
                self.post(desk);
            }
        }
    }

    /// Hands over the outputs that are ready, and says how many there were. Those of one flow come
    /// in the order that they were made. An output takes up room until it is collected.
    pub fn collect(&mut self, mut output: impl FnMut(W::Output)) -> usize {
        let mut count = 0;
        for tray in &mut self.trays {
            let ready = tray.outbox.slots();
            if ready > 0
                && let Ok(outputs) = tray.outbox.read_chunk(ready)
            {
                outputs.into_iter().for_each(&mut output);
                count += ready;
            }
        }
        self.room += count;
        count
    }

    /// The packets that have been sent, and neither processed without an output nor collected.
    pub fn outstanding(&mut self) -> usize {
        self.recount();
        self.office.options.capacity - self.room
    }

    /// The packets ever posted.
    pub(crate) fn posted(&self) -> u64 {
        self.trays.iter().map(|tray| tray.posted).sum()
    }

    #[inline]
    pub(crate) fn has_room(&mut self) -> bool {
        if self.room == 0 {
            self.recount();
        }
        self.room > 0
    }

    /// Sends a packet for which there is room.
    #[inline]
    pub(crate) fn stage(&mut self, packet: W::Packet) {
        self.room -= 1;
        let desk = match self.trays.len() {
            1 => 0,
            _ => usize::from(self.homes[self.bundle(W::flow(&packet))]),
        };
        let tray = &mut self.trays[desk];
        let is_written = tray.inbox.push(packet).is_ok();
        assert!(is_written, "a ring holds all that can be outstanding");
        tray.staged += 1;
        if tray.staged == BURST {
            self.post(desk);
        }
    }

    /// The state of each bundle, once nothing is outstanding and the workers have stopped.
    pub(crate) fn into_states(self) -> Vec<W::State> {
        let state = |(bundle, &home)| {
            let mut desk = self.office.rooms[usize::from(home)].enter();
            desk.as_mut()?.bundles.remove_state(bundle)
        };
        let states: Option<_> = self.homes.iter().enumerate().map(state).collect();
        states.expect("a worker hands back a state with its last packet")
    }

    #[inline]
    fn bundle(&self, flow: u32) -> usize {
        flow as usize & (self.homes.len() - 1)
    }

    #[cold]
    fn admits(&mut self, flow: u32) -> bool {
        self.recount();
        self.room > self.reserve || (self.room > 0 && !self.crowding.is_crowded(self.bundle(flow)))
    }

    fn recount(&mut self) {
        let retired: u64 = self.office.rooms.iter().map(Room::retired).sum();
        self.room += (retired - self.retired) as usize;
        self.retired = retired;
    }

    #[inline(never)]
    fn post(&mut self, desk: usize) {
        let tray = &mut self.trays[desk];
        tray.posted += std::mem::take(&mut tray.staged);
        self.office.rooms[desk].post(tray.posted);
        self.office.wake_for(desk);
    }
}
