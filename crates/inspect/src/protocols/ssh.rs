//! SSH: each side opens with its version (RFC 4253, section 4.2).

use super::Guess;

pub fn opens(bytes: &[u8]) -> Guess {
    Guess::starts(bytes, &[b"SSH-2.0-", b"SSH-1.99-", b"SSH-1.5-"])
}
