//! The ESP packet: index, sequence number, IV, then the padded payload, then the check value.

use rustix::rand::{GetRandomFlags, getrandom};

use super::cipher::{Cipher, Error, HEADER, ICV, Suite};
use super::window::Window;

/// The pad length and the next header.
const TRAILER: usize = 2;

/// The keys and counters of one direction of a tunnel.
pub struct Association {
    spi: u32,
    cipher: Cipher,
    sequence: u32,
    /// IVs count up from here. A random start keeps a restart with the same key from repeating one.
    first_iv: u64,
    window: Window,
}

impl Association {
    /// An association with the security parameter index `spi`. [`Suite`] says what `key` holds.
    pub fn new(spi: u32, suite: Suite, key: &[u8]) -> Result<Self, Error> {
        let mut first_iv = [0; 8];
        getrandom(&mut first_iv, GetRandomFlags::empty())
            .map_err(|errno| Error::Random(errno.into()))?;
        Ok(Self {
            spi,
            cipher: Cipher::new(suite, key)?,
            sequence: 0,
            first_iv: u64::from_ne_bytes(first_iv),
            window: Window::default(),
        })
    }

    /// The length of the ESP packet that carries `len` bytes.
    pub(super) fn sealed_len(&self, len: usize) -> usize {
        let padded = (len + TRAILER).next_multiple_of(self.cipher.alignment());
        HEADER + self.cipher.iv_len() + padded + ICV
    }

    /// Fills `esp`, which has the sealed length. `None` once the sequence numbers are used up.
    pub(super) fn seal(&mut self, packet: &[u8], next: u8, esp: &mut [u8]) -> Option<()> {
        self.sequence = self.sequence.checked_add(1)?;
        esp[..4].copy_from_slice(&self.spi.to_be_bytes());
        esp[4..HEADER].copy_from_slice(&self.sequence.to_be_bytes());
        let end = esp.len() - ICV;
        let (payload, tail) = esp[HEADER + self.cipher.iv_len()..end].split_at_mut(packet.len());
        payload.copy_from_slice(packet);
        let (padding, trailer) = tail.split_last_chunk_mut::<TRAILER>()?;
        padding
            .iter_mut()
            .zip(1..)
            .for_each(|(byte, count)| *byte = count);
        *trailer = [padding.len() as u8, next];
        self.cipher
            .seal(self.first_iv.wrapping_add(self.sequence.into()), esp)
    }

    /// Decrypts in place, and gives the payload and its protocol. `None` if forged or replayed.
    pub(super) fn open<'a>(&mut self, esp: &'a mut [u8]) -> Option<(&'a [u8], u8)> {
        let (spi, rest) = esp.split_first_chunk()?;
        let sequence = u32::from_be_bytes(*rest.first_chunk()?);
        if u32::from_be_bytes(*spi) != self.spi || !self.window.is_fresh(sequence) {
            return None;
        }
        let (padded, &[padding, next]) = self.cipher.open(esp)?.split_last_chunk()?;
        self.window.note(sequence);
        Some((&padded[..padded.len().checked_sub(padding.into())?], next))
    }
}
