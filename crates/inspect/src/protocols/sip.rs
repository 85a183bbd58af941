//! SIP: a status line, or a method and a SIP address (RFC 3261, section 7).

use super::Guess;

/// The longest is SUBSCRIBE.
const LONGEST_METHOD: usize = 9;

pub fn opens(bytes: &[u8]) -> Guess {
    let letters = bytes.iter().take(LONGEST_METHOD);
    let request = match letters.take_while(|byte| byte.is_ascii_uppercase()).count() {
        len @ 3.. => Guess::starts(&bytes[len..], &[b" sip:", b" sips:", b" tel:"]),
        len if len == bytes.len() => Guess::Maybe,
        _ => Guess::No,
    };
    request.max(Guess::starts(bytes, &[b"SIP/2.0 "]))
}
