//! Keeps fragments with their datagram: only the first carries the ports.

use std::sync::LazyLock;

use crate::flow::FlowHasher;
use crate::parse::Framing;
use crate::summary::{Summary, flag};

const SETS: usize = 1024;
const WAYS: usize = 4;

/// All parsers have one key, so that each can learn from another.
static HASHER: LazyLock<FlowHasher> = LazyLock::new(FlowHasher::random);

/// Parses a stream of frames, and gives every fragment of a datagram the same protocol and ports.
///
/// Those are the first fragment's. When a later fragment overtakes it, the whole datagram goes
/// without ports, so that it still shares one class and one flow queue. About the last 4,000
/// fragmented datagrams are remembered.
#[derive(Clone, Debug)]
pub struct Parser {
    framing: Framing,
    /// In each set, the newest datagram first.
    sets: Box<[[Datagram; WAYS]]>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Datagram {
    key: u64,
    protocol: Option<u8>,
    ports: Option<(u16, u16)>,
    /// The first fragment has passed, so another one means that the identification is in new use.
    headed: bool,
}

impl Parser {
    /// A parser for frames that start with `framing`.
    pub fn new(framing: Framing) -> Self {
        Self {
            framing,
            sets: vec![[Datagram::default(); WAYS]; SETS].into(),
        }
    }

    /// Takes on the datagrams that `other` remembers, to go on with its frames.
    pub fn learn(&mut self, other: &Self) {
        for (set, known) in self.sets.iter_mut().zip(&other.sets) {
            for &datagram in known.iter().rev().filter(|it| it.key != 0) {
                set.rotate_right(1);
                set[0] = datagram;
            }
        }
    }

    /// Reads the next frame.
    #[inline]
    pub fn parse(&mut self, frame: &[u8]) -> Summary {
        let mut summary = Summary::default();
        self.parse_into(frame, &mut summary);
        summary
    }

    /// Writes the summary where it is wanted: copying one that was just written stalls.
    #[inline(always)]
    pub(crate) fn parse_into(&mut self, frame: &[u8], summary: &mut Summary) {
        *summary = Summary::parse(frame, self.framing);
        if summary.has(flag::FRAGMENT) {
            self.rejoin(summary);
        }
    }

    #[cold]
    fn rejoin(&mut self, fragment: &mut Summary) {
        let key = HASHER.datagram(fragment);
        let set = &mut self.sets[key as usize % SETS];
        let known = set.iter().position(|datagram| datagram.key == key);
        set[..=known.unwrap_or(WAYS - 1)].rotate_right(1);
        let datagram = &mut set[0];
        let first = fragment.has(flag::FIRST_FRAGMENT);
        if known.is_none() || first && datagram.headed {
            *datagram = Datagram {
                key,
                protocol: fragment.protocol(),
                ports: fragment.ports(),
                headed: first,
            };
        }
        datagram.headed |= first;
        fragment.replace_transport(datagram.protocol, datagram.ports);
    }
}
