//! Encryption and authentication of an ESP packet, in place.

use std::io;

use aes::Aes128;
use aes::cipher::{
    Array, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, InnerIvInit, KeyInit,
};
use aes_gcm::{AeadInOut, Aes128Gcm, Nonce};
use hmac::{Hmac, Mac};
use sha2::Sha256;

/// The index and the sequence number.
pub(super) const HEADER: usize = 8;
/// The integrity check value.
pub(super) const ICV: usize = 16;
const KEY: usize = 16;
const BLOCK: usize = 16;
const GCM_IV: usize = 8;

/// How packets are protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suite {
    /// AES-128-CBC with HMAC-SHA-256-128 (RFC 3602 and 4868): 16 bytes of AES key, then 32 of HMAC key.
    Cbc,
    /// AES-128-GCM with a 16-byte check value (RFC 4106): 16 bytes of key, then 4 of salt.
    Gcm,
}

impl Suite {
    /// How many bytes its key has.
    pub fn key_len(self) -> usize {
        match self {
            Self::Cbc => KEY + 32,
            Self::Gcm => KEY + 4,
        }
    }
}

/// Why an association could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The key has the wrong length for the suite.
    #[error("the key has {1} bytes, and this cipher needs {needed}", needed = .0.key_len())]
    KeyLength(Suite, usize),
    /// The system gave no randomness.
    #[error("can't draw a random IV: {0}")]
    Random(io::Error),
}

pub(super) enum Cipher {
    Cbc(Box<Aes128>, Hmac<Sha256>),
    Gcm(Box<Aes128Gcm>, [u8; 4]),
}

impl Cipher {
    pub fn new(suite: Suite, key: &[u8]) -> Result<Self, Error> {
        let build = || {
            let (aes, rest) = key
                .split_first_chunk::<KEY>()
                .filter(|_| key.len() == suite.key_len())?;
            Some(match suite {
                Suite::Cbc => Self::Cbc(
                    Aes128::new(aes.into()).into(),
                    Hmac::new_from_slice(rest).ok()?,
                ),
                Suite::Gcm => Self::Gcm(Aes128Gcm::new(aes.into()).into(), rest.try_into().ok()?),
            })
        };
        build().ok_or(Error::KeyLength(suite, key.len()))
    }

    pub fn iv_len(&self) -> usize {
        match self {
            Self::Cbc(..) => BLOCK,
            Self::Gcm(..) => GCM_IV,
        }
    }

    /// What the encrypted part's length must be a multiple of.
    pub fn alignment(&self) -> usize {
        match self {
            Self::Cbc(..) => BLOCK,
            Self::Gcm(..) => 4,
        }
    }

    /// Writes the IV, encrypts, and writes the check value. `unique` must never repeat under a key.
    pub fn seal(&self, unique: u64, esp: &mut [u8]) -> Option<()> {
        let (covered, icv) = esp.split_last_chunk_mut::<ICV>()?;
        let (head, body) = covered.split_at_mut(HEADER + self.iv_len());
        let (header, iv) = head.split_at_mut(HEADER);
        match self {
            Self::Cbc(aes, hmac) => {
                // CBC needs an IV that can't be foreseen: an encrypted counter (SP 800-38A, appendix C).
                let mut block = u128::from(unique).to_be_bytes().into();
                aes.encrypt_block(&mut block);
                iv.copy_from_slice(&block);
                let (blocks, _) = Array::slice_as_chunks_mut(body);
                cbc::Encryptor::inner_iv_init(&**aes, &block).encrypt_blocks(blocks);
                let tag = hmac.clone().chain_update(covered).finalize().into_bytes();
                icv.copy_from_slice(&tag[..ICV]);
            }
            Self::Gcm(gcm, salt) => {
                iv.copy_from_slice(&unique.to_be_bytes());
                let tag = gcm.encrypt_inout_detached(&nonce(salt, iv), header, body.into());
                *icv = tag.ok()?.into();
            }
        }
        Some(())
    }

    /// Checks the packet, and then gives its decrypted part.
    pub fn open<'a>(&self, esp: &'a mut [u8]) -> Option<&'a [u8]> {
        let (covered, icv) = esp.split_last_chunk_mut::<ICV>()?;
        let (head, body) = covered.split_at_mut_checked(HEADER + self.iv_len())?;
        let (header, iv) = head.split_at(HEADER);
        match self {
            Self::Cbc(aes, hmac) => {
                let hmac = hmac.clone().chain_update(&*head).chain_update(&*body);
                hmac.verify_truncated_left(icv).ok()?;
                let (blocks, []) = Array::slice_as_chunks_mut(body) else {
                    return None;
                };
                cbc::Decryptor::inner_iv_init(&**aes, iv.try_into().ok()?).decrypt_blocks(blocks);
            }
            Self::Gcm(gcm, salt) => {
                let (nonce, body) = (nonce(salt, iv), (&mut *body).into());
                gcm.decrypt_inout_detached(&nonce, header, body, (&*icv).into())
                    .ok()?;
            }
        }
        Some(body)
    }
}

fn nonce(salt: &[u8; 4], iv: &[u8]) -> Nonce<aes::cipher::consts::U12> {
    let mut nonce = Nonce::default();
    nonce[..4].copy_from_slice(salt);
    nonce[4..].copy_from_slice(iv);
    nonce
}
