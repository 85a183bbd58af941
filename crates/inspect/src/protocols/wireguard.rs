//! WireGuard: a type, three zero bytes, and a fixed length or a rising counter.

/// The initiation, the response and the cookie reply.
pub fn is_handshake(bytes: &[u8], len: usize) -> bool {
    matches!(
        (bytes, len),
        ([1, 0, 0, 0, ..], 148) | ([2, 0, 0, 0, ..], 92) | ([3, 0, 0, 0, ..], 64)
    )
}

/// The receiver and the counter of one side's last data message.
#[derive(Default)]
pub struct Transport(Option<([u8; 4], u64)>);

impl Transport {
    /// Whether this message goes to the same receiver, and comes soon after.
    pub fn follows(&mut self, bytes: &[u8]) -> bool {
        let last = std::mem::replace(&mut self.0, data_header(bytes));
        last.zip(self.0).is_some_and(|(last, this)| {
            last.0 == this.0 && (1..=64).contains(&this.1.wrapping_sub(last.1))
        })
    }
}

fn data_header(bytes: &[u8]) -> Option<([u8; 4], u64)> {
    const TAG: usize = 16;
    let (receiver, rest) = bytes.strip_prefix(&[4, 0, 0, 0])?.split_first_chunk()?;
    let (counter, sealed) = rest.split_first_chunk()?;
    (sealed.len() >= TAG).then_some((*receiver, u64::from_le_bytes(*counter)))
}
