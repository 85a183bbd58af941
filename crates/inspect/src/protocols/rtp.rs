//! RTP: packets of one source whose sequence numbers rise (RFC 3550).

use crate::cursor::Cursor;

/// Sound, pictures and their repairs may take turns in one flow.
const SOURCES: usize = 4;
/// How many times a source must follow itself.
const CONVINCING: u8 = 2;

/// The sources that one side sent lately, the newest first.
#[derive(Default)]
pub struct Sources([Option<Source>; SOURCES]);

#[derive(Clone, Copy)]
struct Source {
    id: u32,
    sequence: u16,
    streak: u8,
}

impl Sources {
    pub fn follows(&mut self, bytes: &[u8]) -> bool {
        let Some(mut this) = header(bytes) else {
            return false;
        };
        let is_same = |source: &Option<Source>| source.is_some_and(|source| source.id == this.id);
        let known = self.0.iter().position(is_same);
        if let Some(last) = known.and_then(|index| self.0[index])
            && (1..=16).contains(&this.sequence.wrapping_sub(last.sequence))
        {
            this.streak = last.streak + 1;
        }
        self.0[..=known.unwrap_or(SOURCES - 1)].rotate_right(1);
        self.0[0] = Some(this);
        this.streak >= CONVINCING
    }
}

fn header(bytes: &[u8]) -> Option<Source> {
    let mut rest = Cursor(bytes);
    let (version, kind) = (rest.u8()? >> 6, rest.u8()? & 0x7f);
    let (sequence, _time, id) = (rest.u16()?, rest.u32()?, rest.u32()?);
    // RTCP shares the flow, and these payload types are left free for it.
    (version == 2 && !(64..96).contains(&kind)).then_some(Source {
        id,
        sequence,
        streak: 0,
    })
}
