//! Two ports joined by rings in memory.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};

use fairwire_buffer::{Cache, Frame};
use rtrb::chunks::ChunkError::TooFewSlots;
use rtrb::{Consumer, Producer, RingBuffer};

use crate::bell::Bell;
use crate::exclusive::Exclusive;
use crate::{Losses, Port};

/// One end of a cable in memory. Frames cross without a copy, and a full ring refuses them.
pub struct MemoryPort {
    incoming: Vec<Arc<Ring>>,
    outgoing: Vec<Arc<Ring>>,
    descriptors: usize,
}

struct Ring {
    producer: Exclusive<Producer<Frame>>,
    consumer: Exclusive<Consumer<Frame>>,
    /// Set by a receiver that is about to block on `bell`.
    armed: AtomicBool,
    bell: Bell,
}

impl Ring {
    fn new(descriptors: usize) -> io::Result<Arc<Self>> {
        let (producer, consumer) = RingBuffer::new(descriptors);
        Ok(Arc::new(Self {
            producer: Exclusive::new(producer),
            consumer: Exclusive::new(consumer),
            armed: AtomicBool::new(false),
            bell: Bell::new()?,
        }))
    }
}

impl MemoryPort {
    /// Both ends. What one sends on a queue, the other receives on the queue of the same number.
    pub fn pair(queues: usize, descriptors: usize) -> io::Result<(Self, Self)> {
        let rings = || {
            (0..queues)
                .map(|_| Ring::new(descriptors))
                .collect::<io::Result<Vec<_>>>()
        };
        let (there, back) = (rings()?, rings()?);
        let end = |incoming, outgoing| Self {
            incoming,
            outgoing,
            descriptors,
        };
        Ok((end(back.clone(), there.clone()), end(there, back)))
    }
}

impl Port for MemoryPort {
    fn queues(&self) -> usize {
        self.incoming.len()
    }

    fn descriptors(&self) -> usize {
        self.descriptors
    }

    fn receive(
        &self,
        queue: usize,
        _: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        let mut consumer = self.incoming[queue].consumer.enter();
        let count = match consumer.read_chunk(max) {
            Ok(_) => max,
            Err(TooFewSlots(0)) => return Ok(0),
            Err(TooFewSlots(waiting)) => waiting,
        };
        frames.extend(consumer.read_chunk(count).map_err(io::Error::other)?);
        Ok(count)
    }

    fn send(&self, queue: usize, _: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        let ring = &self.outgoing[queue];
        let mut producer = ring.producer.enter();
        let count = match producer.write_chunk_uninit(frames.len()) {
            Ok(_) => frames.len(),
            Err(TooFewSlots(room)) => room,
        };
        if count == 0 {
            return Ok(0);
        }
        let chunk = producer
            .write_chunk_uninit(count)
            .map_err(io::Error::other)?;
        chunk.fill_from_iter(frames.drain(..count));
        // Pairs with the fence in `arm`: the receiver sees the frames, or this sees the flag.
        fence(Ordering::SeqCst);
        if ring.armed.load(Ordering::Relaxed) && ring.armed.swap(false, Ordering::Relaxed) {
            ring.bell.ring();
        }
        Ok(count)
    }

    fn wake_fd(&self, queue: usize) -> Option<BorrowedFd<'_>> {
        Some(self.incoming[queue].bell.as_fd())
    }

    fn arm(&self, queue: usize) -> bool {
        let ring = &self.incoming[queue];
        ring.bell.clear();
        ring.armed.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        ring.consumer.enter().is_empty()
    }

    fn losses(&self) -> Losses {
        Losses::default()
    }
}
