//! One device, behind the trait.

use std::io;
use std::os::fd::BorrowedFd;

use fairwire_buffer::{Cache, Frame};

use super::shim::{Running, Rx, SEND_BURST, Tx};
use super::{DpdkOptions, environment};
use crate::exclusive::Exclusive;
use crate::finisher::Finisher;
use crate::port::SHORTEST_FRAME;
use crate::{Losses, Port};

/// The Ethernet header and two VLAN tags, which an MTU leaves out.
const HEADERS: usize = 22;

/// A card may take milliseconds to say whether it has a link, so it is asked only this seldom.
const REFUSALS_PER_CHECK: u32 = 1024;

pub(super) struct DpdkPort {
    /// Each with the count of frames that it has lost.
    receivers: Vec<Exclusive<(Rx, u64)>>,
    senders: Vec<Exclusive<(Finisher, Sender)>>,
    descriptors: usize,
    device: Running,
}

struct Sender {
    queue: Tx,
    longest_frame: usize,
    /// Calls in a row in which the device took nothing.
    refusals: u32,
    is_down: bool,
    lost: u64,
}

impl DpdkPort {
    pub fn open(text: &str, options: &DpdkOptions) -> io::Result<Self> {
        environment::with_device(text, options, |mbufs, request, device| {
            let (queues, mut slots) = (request.queues(device, options.queues), environment::SLOTS);
            let (device, receivers, senders) =
                mbufs.open(device, queues, request.mtu, &mut slots)?;
            let sender = |queue| Sender {
                queue,
                longest_frame: usize::from(request.mtu) + HEADERS,
                refusals: 0,
                is_down: false,
                lost: 0,
            };
            Ok(Self {
                receivers: (receivers.into_iter())
                    .map(|queue| Exclusive::new((queue, 0)))
                    .collect(),
                senders: (senders.into_iter())
                    .map(|queue| Exclusive::new((Finisher::default(), sender(queue))))
                    .collect(),
                descriptors: slots[0].into(),
                device,
            })
        })
    }

    fn sender(&self, queue: usize) -> &Exclusive<(Finisher, Sender)> {
        assert!(queue < self.queues());
        self.senders.get(queue).unwrap_or(&self.senders[0])
    }
}

impl Sender {
    fn send(&mut self, device: &Running, cache: &mut Cache, frames: &mut Vec<Frame>) {
        while !frames.is_empty() {
            // A driver that can never send a frame refuses it for ever, and all behind it.
            let fits =
                |frame: &&Frame| (SHORTEST_FRAME..=self.longest_frame).contains(&frame.len());
            let count = frames.iter().take(SEND_BURST).take_while(fits).count();
            if count == 0 {
                self.lose(cache, frames, 1);
                continue;
            }
            let sent = self.queue.send(device, cache, frames, count);
            if sent > 0 {
                (self.refusals, self.is_down) = (0, false);
            } else {
                self.refusals = self.refusals.wrapping_add(1);
                if self.refusals.is_multiple_of(REFUSALS_PER_CHECK) {
                    self.is_down = device.is_down();
                }
                if self.is_down {
                    self.lose(cache, frames, frames.len());
                }
            }
            if sent < count {
                return;
            }
        }
    }

    #[cold]
    fn lose(&mut self, cache: &mut Cache, frames: &mut Vec<Frame>, count: usize) {
        self.lost += count as u64;
        frames.drain(..count).for_each(|frame| cache.free(frame));
    }
}

impl Port for DpdkPort {
    fn queues(&self) -> usize {
        self.receivers.len()
    }

    fn descriptors(&self) -> usize {
        self.descriptors
    }

    fn receive(
        &self,
        queue: usize,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        let (queue, lost) = &mut *self.receivers[queue].enter();
        let before = frames.len();
        *lost += queue.receive(&self.device, cache, frames, max);
        Ok(frames.len() - before)
    }

    fn send(&self, queue: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        let (finisher, sender) = &mut *self.sender(queue).enter();
        finisher.send(cache, frames, |cache, frames| {
            sender.send(&self.device, cache, frames);
            Ok(())
        })
    }

    fn burst(&self) -> usize {
        512
    }

    fn is_flushed(&self, queue: usize) -> bool {
        self.sender(queue).enter().0.is_flushed()
    }

    fn wake_fd(&self, _queue: usize) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&self, _queue: usize) -> bool {
        false
    }

    fn losses(&self) -> Losses {
        let unbuffered: u64 = self.receivers.iter().map(|side| side.enter().1).sum();
        let senders = self.senders.iter().map(Exclusive::enter);
        Losses {
            receive: self.device.missed() + unbuffered,
            send: senders.map(|side| side.0.lost + side.1.lost).sum(),
        }
    }
}
