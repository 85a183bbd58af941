//! What a frame costs on the wire.

/// How the link below Ethernet packs its bytes.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Cells {
    /// A byte costs a byte.
    #[default]
    None,
    /// Whole cells of 53 bytes that carry 48 each, as on ADSL.
    Atm,
    /// 65 bytes for every 64, as on VDSL2.
    Ptm,
}

/// The rule that turns a frame's length into the bytes that it is charged.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Overhead {
    /// Added to each frame. It is negative where the link strips headers.
    pub bytes: i32,
    /// The least that a frame is charged, with `bytes` added and before `cells`.
    pub min_frame: u32,
    /// Applied last.
    pub cells: Cells,
}

impl Overhead {
    /// Counts as `tc` does: the frame without its checksum.
    pub const NONE: Self = Self {
        bytes: 0,
        min_frame: 0,
        cells: Cells::None,
    };
    /// Adds the checksum, the preamble and the gap between frames, and pads short frames.
    pub const ETHERNET: Self = Self {
        bytes: 24,
        min_frame: 84,
        cells: Cells::None,
    };

    /// The charge, at least 1, for a frame of `frame_len` bytes without its checksum.
    #[inline]
    pub fn charge(self, frame_len: u32) -> u32 {
        let len = frame_len
            .saturating_add_signed(self.bytes)
            .max(self.min_frame)
            .max(1);
        match self.cells {
            Cells::None => len,
            Cells::Atm => len.div_ceil(48).saturating_mul(53),
            Cells::Ptm => len.saturating_add(len.div_ceil(64)),
        }
    }
}
