//! What a client and the arbiter tell each other outside the mailboxes.

use std::sync::atomic::Ordering::Relaxed;

use fairwire_mailbox::{Fences, Memory, Parked, Word};

/// The cache line that a client reads at each send. It is written only when something changes.
#[derive(Clone)]
pub(crate) struct Status {
    pub parked: Parked,
    /// Zero once the arbiter takes no more.
    pub open: Word,
    pub drops: Word,
    /// Replies are waiting for room, so a parked client must ring when it has read some.
    pub backed_up: Word,
    /// Once the arbiter has closed: how many words it ever took from the mailbox.
    pub taken: Word,
    /// Zero, [`LEFT`](Self::LEFT) or [`EXPELLED`](Self::EXPELLED).
    pub gone: Word,
}

impl Status {
    pub const BYTES: usize = Memory::for_words(6);
    /// What the client's mailbox holds is still to be read.
    pub const LEFT: u64 = 1;
    /// Nothing more is to be read.
    pub const EXPELLED: u64 = 2;

    /// The status of a new client in this process.
    pub fn private() -> Self {
        let status = Self::cut(&mut Memory::private(Self::BYTES), Fences::among_threads());
        status.start();
        status
    }

    pub fn cut(memory: &mut Memory, fences: Fences) -> Self {
        let [parked, open, drops, backed_up, taken, gone] = memory.words();
        Self {
            parked: Parked::at(parked, fences),
            open,
            drops,
            backed_up,
            taken,
            gone,
        }
    }

    pub fn start(&self) {
        self.parked.set(true);
        self.open.store(1, Relaxed);
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.open.load(Relaxed) != 0
    }

    pub fn close(&self) {
        self.open.store(0, Relaxed);
    }
}
