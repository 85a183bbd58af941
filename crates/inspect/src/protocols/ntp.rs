//! NTP has no magic number, so every field of its header has to be plausible (RFC 5905).

const HEADER: usize = 48;

pub fn is_message(bytes: &[u8], len: usize) -> bool {
    let Some(header) = bytes.first_chunk::<HEADER>() else {
        return false;
    };
    let [first, stratum, poll, precision, ..] = *header;
    let (version, mode) = (first >> 3 & 7, first & 7);
    // Only versions 3 and 4 add a signature or extensions.
    let fits = len == HEADER && version >= 1 || len.is_multiple_of(4) && version >= 3;
    // The root delay and dispersion are 16.16 seconds.
    let is_brief = |at: usize| header[at] == 0 && header[at + 1] <= 16;
    // The simplest clients leave all but the first byte zero.
    let is_stamped = header[40..] != [0; 8] || len == HEADER && header[1..] == [0; HEADER - 1];
    fits && version <= 4
        && (1..=5).contains(&mode)
        && stratum <= 16
        && (-7..=17).contains(&poll.cast_signed())
        && (-32..=32).contains(&precision.cast_signed())
        && is_brief(4)
        && is_brief(8)
        && is_stamped
}
