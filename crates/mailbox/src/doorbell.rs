//! A bitmap by which producers call for a consumer's attention.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::AtomicU64;

const BITS: usize = u64::BITS as usize;

/// Numbered bells that any thread may ring and one thread answers.
///
/// While nobody rings, answering costs one read of a cache line that nobody writes, however many
/// bells there are.
#[repr(align(128))]
pub struct Doorbell {
    /// A bit for each group of words that may have a bit set.
    summary: AtomicU64,
    words: Box<[AtomicU64]>,
    words_in_group: usize,
}

impl Doorbell {
    /// Bells numbered from 0 to `bells - 1`.
    pub fn new(bells: usize) -> Self {
        let words = bells.div_ceil(BITS);
        Self {
            summary: AtomicU64::new(0),
            words: (0..words).map(|_| AtomicU64::new(0)).collect(),
            words_in_group: words.div_ceil(BITS),
        }
    }

    /// Rings. Whoever answers sees everything that this thread wrote before.
    ///
    /// # Panics
    /// If there is no such bell.
    pub fn ring(&self, bell: usize) {
        let word = bell / BITS;
        self.words[word].fetch_or(1 << (bell % BITS), Release);
        self.summary
            .fetch_or(1 << (word / self.words_in_group), Release);
    }

    /// Whether a bell may be waiting for an answer.
    #[inline]
    pub fn is_ringing(&self) -> bool {
        self.summary.load(Relaxed) != 0
    }

    /// Calls `attend` once for each bell that has rung since it was last answered.
    #[inline]
    pub fn answer(&self, mut attend: impl FnMut(usize)) {
        if !self.is_ringing() {
            return;
        }
        for group in ones(self.summary.swap(0, Acquire)) {
            let words = self.words.iter().enumerate();
            let words = words.skip(group * self.words_in_group);
            for (index, word) in words.take(self.words_in_group) {
                if word.load(Relaxed) != 0 {
                    ones(word.swap(0, Acquire)).for_each(|bit| attend(index * BITS + bit));
                }
            }
        }
    }
}

fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then_some(word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}
