//! Undoes the compression of HTTP bodies as they stream past. Only the 32 KiB window is kept.

use flate2::{Decompress, FlushDecompress, Status};

use crate::session::Reading;

/// The window and the tables of one decompressor.
const INFLATER_MEMORY: usize = 48 << 10;
const OUTPUT: usize = 16 << 10;
/// A side's bodies may grow by this factor, and by the allowance besides. Text reaches about 10,
/// and a bomb 1,000.
const MAX_GROWTH: u64 = 100;
const ALLOWANCE: u64 = 16 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Coding {
    /// Also any that cannot be undone: the bytes are matched as they are.
    #[default]
    Identity,
    Gzip,
    Deflate,
}

impl Coding {
    /// `None` for any that cannot be undone.
    pub fn named(name: &[u8]) -> Option<Self> {
        let is = |other: &[u8]| name.eq_ignore_ascii_case(other);
        (is(b"gzip") || is(b"x-gzip"))
            .then_some(Self::Gzip)
            .or(is(b"deflate").then_some(Self::Deflate))
    }
}

/// The bodies that one side sends, one after another.
#[derive(Default)]
pub struct Bodies {
    pub coding: Coding,
    inflater: Option<Decompress>,
    compressed: u64,
    inflated: u64,
}

impl Bodies {
    /// Matches patterns against the next bytes of the current body.
    pub fn read(&mut self, mut bytes: &[u8], reading: &mut Reading) {
        if self.coding != Coding::Identity && reading.is_deep() {
            let mut output = std::mem::take(reading.scratch);
            output.resize(OUTPUT, 0);
            if self.inflate(&mut bytes, &mut output, reading).is_none() {
                self.end();
            }
            *reading.scratch = output;
        }
        reading.scan(bytes);
    }

    /// Consumes all of `bytes`, or gives `None` where the rest cannot or may not be inflated.
    fn inflate(
        &mut self,
        bytes: &mut &[u8],
        output: &mut [u8],
        reading: &mut Reading,
    ) -> Option<()> {
        self.compressed += bytes.len() as u64;
        let mut is_full = false;
        while is_full || !bytes.is_empty() {
            if self.inflated > ALLOWANCE + MAX_GROWTH * self.compressed {
                reading.inspector.ledger.shed_bodies.count();
                return None;
            }
            let inflater = self.inflater.get_or_insert_with(|| match self.coding {
                Coding::Gzip => Decompress::new_gzip(15),
                // Some servers leave out the zlib header, which starts with the method, 8.
                _ => Decompress::new(bytes[0] & 0x0f == 8),
            });
            let before = (inflater.total_in(), inflater.total_out());
            let status = inflater.decompress(bytes, output, FlushDecompress::None);
            let used = (inflater.total_in() - before.0) as usize;
            let made = (inflater.total_out() - before.1) as usize;
            reading.scan(&output[..made]);
            self.inflated += made as u64;
            is_full = made == output.len();
            match status.ok()? {
                // Another gzip member may follow.
                Status::StreamEnd => (self.inflater, is_full) = (None, false),
                _ if used + made == 0 && !bytes.is_empty() => return None,
                _ => {}
            }
            *bytes = &bytes[used..];
        }
        Some(())
    }

    pub fn end(&mut self) {
        (self.coding, self.inflater) = (Coding::Identity, None);
    }

    pub fn memory(&self) -> usize {
        self.inflater.as_ref().map_or(0, |_| INFLATER_MEMORY)
    }
}
