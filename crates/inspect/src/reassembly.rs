//! Pieces at any offset in, each byte once and in order out. TCP, IP fragments and the handshakes
//! of QUIC and DTLS all come through here.

use std::collections::VecDeque;

/// What a piece costs beyond its bytes. It also bounds how many tiny ones fit in a budget.
const PIECE_OVERHEAD: usize = 96;

/// Where pieces overlap, the bytes that came first stand. A piece that is in order is not copied.
#[derive(Default)]
pub struct Reassembly {
    next: u64,
    /// Sorted and disjoint, and all beyond `next`.
    ahead: VecDeque<Piece>,
    memory: usize,
}

struct Piece {
    at: u64,
    bytes: Box<[u8]>,
}

impl Piece {
    fn end(&self) -> u64 {
        self.at + self.bytes.len() as u64
    }
}

impl Reassembly {
    pub fn starting_at(next: u64) -> Self {
        Self {
            next,
            ..Self::default()
        }
    }

    /// The offset of the first byte that has not been delivered.
    pub fn next(&self) -> u64 {
        self.next
    }

    /// The offset at which the first hole ends.
    pub fn after_hole(&self) -> Option<u64> {
        self.ahead.front().map(|piece| piece.at)
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Returns how many of the bytes were new.
    pub fn push(&mut self, at: u64, bytes: &[u8], mut deliver: impl FnMut(&[u8])) -> usize {
        let (end, mut new) = (at + bytes.len() as u64, 0);
        let mut from = at.max(self.next);
        let mut index = self.ahead.partition_point(|piece| piece.end() <= from);
        while from < end {
            let following = self.ahead.get(index);
            if let Some(piece) = following.filter(|piece| piece.at <= from) {
                (from, index) = (piece.end(), index + 1);
                continue;
            }
            let to = following.map_or(end, |piece| piece.at.min(end));
            let fresh = &bytes[(from - at) as usize..(to - at) as usize];
            new += fresh.len();
            if from == self.next {
                self.next = to;
                deliver(fresh);
            } else {
                let (at, bytes) = (from, fresh.into());
                self.ahead.insert(index, Piece { at, bytes });
                self.memory += fresh.len() + PIECE_OVERHEAD;
                index += 1;
            }
            from = to;
        }
        self.skip_to(self.next, deliver);
        new
    }

    /// Goes back to `at`, and takes back the `delivered` bytes, which start later, at `first`.
    pub fn rewind(&mut self, at: u64, first: u64, delivered: &[u8]) {
        self.next = at;
        self.push(first, delivered, |_| {});
    }

    /// Gives up on what is missing before `at`, and delivers what then is in order.
    pub fn skip_to(&mut self, at: u64, mut deliver: impl FnMut(&[u8])) {
        self.next = self.next.max(at);
        while let Some(piece) = self.ahead.pop_front_if(|piece| piece.at <= self.next) {
            self.memory -= piece.bytes.len() + PIECE_OVERHEAD;
            self.next = self.next.max(piece.end());
            deliver(&piece.bytes);
            if self.ahead.is_empty() {
                self.ahead = VecDeque::new();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_an_array_in_which_the_first_write_wins() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut reassembly, mut delivered) = (Reassembly::default(), Vec::new());
            let mut model = [None; 120];
            for _ in 0..60 {
                let (at, len) = (random.usize(..100), random.usize(..20));
                let piece: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
                for (cell, &byte) in model[at..].iter_mut().zip(&piece) {
                    cell.get_or_insert(byte);
                }
                reassembly.push(at as u64, &piece, |bytes| {
                    delivered.extend_from_slice(bytes)
                });
                let expected: Vec<u8> = model.iter().map_while(|&cell| cell).collect();
                assert_eq!(delivered, expected, "seed {seed}");
            }
            while let Some(at) = reassembly.after_hole() {
                reassembly.skip_to(at, |bytes| delivered.extend_from_slice(bytes));
            }
            assert_eq!(delivered, model.into_iter().flatten().collect::<Vec<_>>());
            assert_eq!(reassembly.memory(), 0);
        }
    }
}
